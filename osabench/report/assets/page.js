function initializeChapter(article) {
  const { models, panels, streams } = JSON.parse(article.querySelector("script").textContent);
  const chooser = article.querySelector(".chooser");
  chooser.querySelectorAll("label").forEach((label, index) => {
    Object.assign(models[index], { checkbox: label.control, swatch: label.querySelector(".swatch") });
  });
  const viewer = streams.length ? new Viewer(article.querySelector(".viewer"), streams) : null;

  function showChosenModels() {
    const chosen = models.filter(({ checkbox }) => checkbox.checked);
    viewer?.setModels(chosen);
    article.querySelectorAll(".panels .plot").forEach((plot, index) => schedulePanel(plot, panels[index], chosen));
  }

  for (const button of chooser.querySelectorAll("button")) {
    button.addEventListener("click", () => {
      for (const { checkbox } of models) checkbox.checked = button.name === "all";
      showChosenModels();
    });
  }
  chooser.addEventListener("change", showChosenModels);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", showChosenModels);
  initializeTables(article);
  showChosenModels();
}

document.querySelectorAll("article").forEach(initializeChapter);
