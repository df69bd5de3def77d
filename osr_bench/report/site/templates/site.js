"use strict";

const metric = document.getElementById("metric");
const decision = document.getElementById("decision");

function showChosen() {
  decision.disabled = metric.selectedOptions[0].dataset.decided === "0";
  const wanted = decision.disabled ? "" : decision.value;
  for (const view of document.querySelectorAll("[data-metric]")) {
    view.hidden = view.dataset.metric !== metric.value || view.dataset.decision !== wanted;
  }
}

// Empty cells stay at the bottom in either direction.
function sortBy(header) {
  const table = header.closest("table");
  const now = header.getAttribute("aria-sort");
  const ascending = now ? now === "descending" : header.cellIndex < 2;
  for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[header.cellIndex].dataset);
    const sign = ascending ? 1 : -1;
    if ("text" in a) return sign * a.text.localeCompare(b.text, undefined, { numeric: true });
    if ("value" in a && "value" in b) return sign * (a.value - b.value);
    return ("value" in b) - ("value" in a);
  });
  table.tBodies[0].append(...rows);
}

metric.addEventListener("change", showChosen);
decision.addEventListener("change", showChosen);
window.addEventListener("pageshow", showChosen);
for (const button of document.querySelectorAll(".ranking th button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}
