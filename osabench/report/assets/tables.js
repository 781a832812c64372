"use strict";

const collator = new Intl.Collator("en", { numeric: true });

/** Sort by the unrounded values. Numbers start descending, and missing values are always last. */
function sortTable(table, header) {
  const isText = header.classList.contains("text");
  const isAscending = header.ariaSort ? header.ariaSort === "descending" : isText;
  const compare = isText ? collator.compare : (a, b) => a - b;
  const rows = [...table.tBodies[0].rows].sort((...pair) => {
    const [a, b] = pair.map((row) => row.cells[header.cellIndex].dataset.value);
    return (a === undefined) - (b === undefined) || (isAscending ? compare(a, b) : compare(b, a));
  });
  table.tBodies[0].append(...rows);
  for (const cell of header.parentElement.cells) cell.ariaSort = null;
  header.ariaSort = isAscending ? "ascending" : "descending";
}

function initializeTables(article) {
  for (const header of article.querySelectorAll(".sortable thead th")) {
    header.addEventListener("click", () => sortTable(header.closest("table"), header));
  }
  article.querySelector(".verdicts select")?.addEventListener("change", ({ target }) => {
    article.querySelectorAll(".verdicts .scroll").forEach((grid, index) => {
      grid.hidden = index !== target.selectedIndex;
    });
  });
}
