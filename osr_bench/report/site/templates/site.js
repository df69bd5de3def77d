"use strict";

// A table's view lives in the address, as #metric=…&decision=…&accept=…&sort=…&order=….
// The controls only change the address, and `show` follows it.
const controls = ["metric", "decision", "accept"].map((id) => document.getElementById(id));
const [metric, decision, accept] = controls;

function addressParams() {
  return new URLSearchParams(location.hash.slice(1));
}

function chosenView() {
  const view = new URLSearchParams({ metric: metric.value });
  if (metric.selectedOptions[0].dataset.decided === "1") view.set("decision", decision.value);
  if (view.get("decision") === "calibrated") view.set("accept", accept.value);
  return view.toString();
}

function show() {
  const params = addressParams();
  for (const control of controls) {
    const options = [...control.options];
    const named = options.find((option) => option.value === params.get(control.id));
    (named ?? options.find((option) => option.defaultSelected) ?? options[0]).selected = true;
  }
  decision.disabled = metric.selectedOptions[0].dataset.decided === "0";
  accept.disabled = decision.disabled || decision.value === "native";
  for (const view of document.querySelectorAll("[data-view]")) {
    view.hidden = view.dataset.view !== chosenView();
    if (!view.hidden) sort(view.querySelector("table"), params.get("sort"), params.get("order"));
  }
}

// Sort the rows by the column with this key. Empty cells stay at the bottom in either direction.
function sort(table, key, order) {
  const headers = [...table.tHead.rows[0].cells];
  const header = headers.find((cell) => cell.dataset.key === key) ?? headers[1];
  const reversed = order === "reversed" && header.dataset.key === key;
  const sign = (header.dataset.rising === "1") !== reversed ? 1 : -1;
  for (const other of headers) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = (first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[header.cellIndex].dataset);
    if ("text" in a) return sign * a.text.localeCompare(b.text, undefined, { numeric: true });
    if ("value" in a && "value" in b) return sign * (a.value - b.value);
    return ("value" in b) - ("value" in a);
  };
  const rows = [...table.tBodies[0].rows];
  table.tBodies[0].append(...rows.sort((a, b) => compare(a, b) || a.dataset.place - b.dataset.place));
}

function changeAddress(changes) {
  const next = addressParams();
  for (const [name, value] of Object.entries(changes)) {
    if (value) next.set(name, value);
    else next.delete(name);
  }
  location.hash = next.toString();
  show();
}

// The first click on a heading puts the best value first, and the next click reverses the order.
function sortBy(header) {
  const reverse = header.hasAttribute("aria-sort") && addressParams().get("order") !== "reversed";
  changeAddress({ sort: header.dataset.key, order: reverse ? "reversed" : "" });
}

async function copy(button) {
  const command = document.getElementById("command");
  getSelection().selectAllChildren(command);
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected: now copy it";
  }
}

if (metric) {
  for (const control of controls) {
    control.addEventListener("change", () => changeAddress({ [control.id]: control.value }));
  }
  for (const button of document.querySelectorAll(".ranking th button")) {
    button.addEventListener("click", () => sortBy(button.parentElement));
  }
  window.addEventListener("hashchange", show);
  window.addEventListener("pageshow", show);
  show();
}
document.getElementById("copy")?.addEventListener("click", (event) => copy(event.target));
