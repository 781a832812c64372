const FRAME_MILLISECONDS = 200;

/** Return [stream, description] for the median stream, then the rest by their largest gap. */
function rankStreams(streams, models) {
  const entries = streams.map((stream) => {
    const scores = models
      .map(({ label }) => ({ label, score: stream.predictions.get(label)?.score }))
      .filter(({ score }) => Number.isFinite(score))
      .sort((a, b) => b.score - a.score);
    const mean = scores.reduce((sum, { score }) => sum + score / scores.length, 0);
    const [best, worst] = [scores[0], scores.at(-1)];
    return { stream, mean, best, worst, gap: best ? best.score - worst.score : 0 };
  });
  const median = entries.toSorted((a, b) => a.mean - b.mean)[entries.length >> 1];
  const byGap = entries.toSorted((a, b) => b.gap - a.gap);
  return [median, ...byGap.filter((entry) => entry !== median)].map((entry) => {
    const { stream, best, worst, gap } = entry;
    const roles = [entry === median && "median", gap && entry === byGap[0] && "largest gap"];
    const prefix = roles.filter(Boolean).join(", ");
    const suffix = gap ? ` (${best.label} ${gap.toFixed(1)} above ${worst.label})` : "";
    return [stream, `${prefix && `${prefix}: `}${stream.footage.clip}${suffix}`];
  });
}

/** Return the series of Dice, of the effective rank and of each diagnostic, by title. */
function groupTimeSeries(stream, models) {
  const series = models.flatMap(({ label }) => {
    const { dice, effective_rank: rank, diagnostics } = stream.predictions.get(label);
    return [["Dice", dice], ["Effective rank", rank], ...Object.entries(diagnostics)]
      .filter(([, y]) => y.some((value) => value !== null))
      .map(([title, y]) => ({ title, model: label, x: y.map((_, step) => step + 1), y }));
  });
  return Map.groupBy(series, ({ title }) => title);
}

class Viewer {
  constructor(root, streams) {
    for (const stream of streams) stream.predictions = new Map(Object.entries(stream.predictions));
    this.streamsByTrack = Map.groupBy(streams, ({ footage }) => footage.track);
    this.find = (selector) => root.querySelector(selector);
    [this.trackSelect, this.streamSelect, this.playButton, this.slider] = root.querySelectorAll("[name]");
    this.trackSelect.append(...this.streamsByTrack.keys().map((track) => new Option(track, track)));

    this.trackSelect.addEventListener("change", () => this.setModels(this.models));
    this.streamSelect.addEventListener("change", () => this.showStream());
    this.playButton.addEventListener("click", () => this.setPlaying(!this.timer));
    this.slider.addEventListener("input", () => this.seek(this.slider.valueAsNumber));
    // Plotly covers a plot between pointerdown and pointerup, so no click arrives.
    this.find(".timeline").addEventListener("pointerdown", ({ clientX }) => {
      const { left, width } = this.find(".steps").getBoundingClientRect();
      this.seek(Math.floor(((clientX - left) / width) * this.frameCount));
    });
  }

  get frameCount() {
    return this.stream.footage.outlines.length;
  }

  setModels(models) {
    this.models = models;
    this.choices = rankStreams(this.streamsByTrack.get(this.trackSelect.value), models);
    this.streamSelect.replaceChildren(
      ...this.choices.map(([stream, text]) => new Option(text, text, false, stream === this.stream)),
    );
    this.showStream();
  }

  showStream() {
    [this.stream] = this.choices[this.streamSelect.selectedIndex];
    const { footage, predictions } = this.stream;
    const models = this.models.filter(({ label }) => predictions.has(label));
    this.tiles = models.map((model) => [this.createTile(model), predictions.get(model.label)]);
    this.find(".tiles").replaceChildren(...this.tiles.map(([tile]) => tile));

    const marks = { shadowed: footage.shadowed_steps, scored: footage.scored_steps, "view-change": footage.view_changes };
    this.stepMarks = footage.outlines.map((_, step) => Object.keys(marks).filter((name) => marks[name].includes(step)));
    this.find(".steps").replaceChildren(...this.stepMarks.map((names) => createElement("div", { className: names.join(" ") })));

    const plots = this.find(".plots");
    for (const plot of plots.querySelectorAll(".plot")) window.Plotly?.purge(plot);
    plots.replaceChildren();
    for (const [title, series] of groupTimeSeries(this.stream, models)) {
      const plot = createElement("div", { className: "plot", role: "img", ariaLabel: `${title} by frame` });
      plots.append(createElement("h4", { textContent: title }), plot);
      schedulePanel(plot, { series, y_label: "" }, models, { range: [0.5, this.frameCount + 0.5], showgrid: false });
    }
    this.slider.max = this.frameCount - 1;
    this.slider.style.setProperty("--frame-count", this.frameCount);
    this.showFrame(this.slider.valueAsNumber);
  }

  createTile(model) {
    const { image, aspect_ratio: aspectRatio } = this.stream.footage;
    const tile = document.importNode(this.find("template").content.firstElementChild, true);
    tile.querySelector("svg").style.aspectRatio = aspectRatio;
    tile.querySelector("image").setAttribute("href", `data:image/jpeg;base64,${image}`);
    tile.querySelector("image").setAttribute("height", `${100 * this.frameCount}%`);
    tile.querySelector(".prediction").classList.add(`color-${model.color}`);
    tile.querySelector("figcaption").prepend(model.swatch.cloneNode(), model.label);
    return tile;
  }

  showFrame(requestedStep) {
    this.slider.value = requestedStep;
    const step = this.slider.valueAsNumber;
    for (const [tile, { outlines, dice }] of this.tiles) {
      tile.querySelector("image").setAttribute("y", `${-100 * step}%`);
      tile.querySelector(".truth").setAttribute("d", this.stream.footage.outlines[step]);
      tile.querySelector(".prediction").setAttribute("d", outlines[step] ?? "");
      tile.querySelector("output").value = `Dice ${dice[step]?.toFixed(1) ?? "–"}`;
    }
    [...this.find(".steps").children].forEach((cell, index) => cell.classList.toggle("current", index === step));
    const status = [`Frame ${step + 1} of ${this.frameCount}`, ...this.stepMarks[step]].join(", ").replace("-", " ");
    this.find(".transport output").value = this.slider.ariaValueText = status;
  }

  seek(step) {
    this.setPlaying(false);
    this.showFrame(step);
  }

  setPlaying(isPlaying) {
    const advance = () => this.showFrame((this.slider.valueAsNumber + 1) % this.frameCount);
    clearInterval(this.timer);
    this.timer = isPlaying && setInterval(advance, FRAME_MILLISECONDS);
    this.playButton.textContent = isPlaying ? "Pause" : "Play";
  }
}
