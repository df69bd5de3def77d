"use strict";

// A page's view lives in the address, as #metric=…&decision=…&accept=…&sort=…&order=….
// The menus only change the address, and `show` follows it. A part of the page lists in
// `data-view` the views that show it. On a run's page, `figure` and `set` mark one figure.
const menus = [...document.querySelectorAll("main select")];
const parts = [...document.querySelectorAll("[data-view]")];
const viewsOf = (part) => part.dataset.view.split(" ");

function addressParams() {
  return new URLSearchParams(location.hash.slice(1));
}

// Set each menu to the address's value, or else to one that has a view, and return that view.
function chooseView(params) {
  let views = parts.flatMap(viewsOf).map((view) => new URLSearchParams(view));
  for (const menu of menus) {
    const options = [...menu.options];
    menu.disabled = !views.some((view) => view.has(menu.id));
    for (const option of options) {
      option.disabled = !menu.disabled && !views.some((view) => view.get(menu.id) === option.value);
    }
    const usable = options.filter((option) => !option.disabled);
    const named = usable.find((option) => option.value === params.get(menu.id));
    (named ?? usable.find((option) => option.defaultSelected) ?? usable[0]).selected = true;
    if (!menu.disabled) views = views.filter((view) => view.get(menu.id) === menu.value);
  }
  return views[0].toString();
}

function show() {
  const params = addressParams();
  const view = chooseView(params);
  for (const part of parts) part.toggleAttribute("hidden", !viewsOf(part).includes(view));
  for (const menu of menus) params.set(menu.id, menu.value);
  for (const link of document.querySelectorAll("a.keeps-view")) setAddress(link, params);
  const ranking = document.querySelector("section:not([hidden]) .ranking");
  if (ranking) {
    sort(ranking, params.get("sort"), params.get("order"));
    linkToRuns(ranking, params);
  } else {
    markFigure(params.get("figure"), params.get("set"));
  }
}

function setAddress(link, params) {
  link.setAttribute("href", `${link.getAttribute("href").split("#")[0]}#${params}`);
}

// Give each link of a ranking the view, and the metric and the unknown set of its column.
function linkToRuns(table, params) {
  for (const link of table.tBodies[0].querySelectorAll("a")) {
    const { figure, set } = table.tHead.rows[0].cells[link.closest("td, th").cellIndex].dataset;
    setAddress(link, withChanges(params, { figure, set }));
  }
}

function markFigure(metric, set) {
  for (const row of document.querySelectorAll(".metrics tbody tr")) {
    const headers = row.closest("table").tHead.rows[0].cells;
    for (const cell of row.querySelectorAll("td")) {
      const isInSet = !set || headers[cell.cellIndex].textContent === set;
      cell.classList.toggle("chosen", row.dataset.metric === metric && isInSet);
    }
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

function withChanges(params, changes) {
  const changed = new URLSearchParams(params);
  for (const [name, value] of Object.entries(changes)) {
    if (value) changed.set(name, value);
    else changed.delete(name);
  }
  return changed;
}

// Each arrow key changes a menu, so a change replaces the history's entry and adds none.
function choose(menu) {
  history.replaceState(null, "", `#${withChanges(addressParams(), { [menu.id]: menu.value })}`);
  show();
}

// The first click on a heading puts the best value first, and the next click reverses the order.
function sortBy(header) {
  const reverse = header.hasAttribute("aria-sort") && addressParams().get("order") !== "reversed";
  const changes = { sort: header.dataset.key, order: reverse ? "reversed" : "" };
  location.hash = withChanges(addressParams(), changes);
  show();
}

// Name the methods behind a rank's marks. A row has one letter for its verdict on each place.
function showRivals(row) {
  const dialog = document.getElementById("rivals");
  const named = (other) => `${other.cells[0].dataset.text} (rank ${other.cells[1].dataset.value})`;
  const others = [...row.parentElement.rows].filter((other) => other !== row);
  others.sort((a, b) => a.dataset.place - b.dataset.place);
  dialog.querySelector("h2").textContent = named(row);
  for (const list of dialog.querySelectorAll("dd")) {
    const rivals = others.filter((other) => row.dataset.verdicts[other.dataset.place] === list.dataset.letter);
    list.textContent = rivals.map(named).join(", ");
    list.hidden = list.previousElementSibling.hidden = !rivals.length;
  }
  dialog.showModal();
}

// A browser takes what lies under the pinned column for visible, and would leave the focus there.
function uncover(focused) {
  const box = focused.parentElement?.closest(".scroll");
  const pinned = box?.querySelector(".pinned");
  if (!pinned || focused.closest(".pinned") || !focused.matches(":focus-visible")) return;
  box.style.scrollPaddingLeft = `${pinned.offsetWidth}px`;
  focused.closest("td, th").scrollIntoView({ block: "nearest", inline: "nearest" });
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

if (menus.length) {
  for (const menu of menus) menu.addEventListener("change", () => choose(menu));
  for (const button of document.querySelectorAll(".ranking th button")) {
    button.addEventListener("click", () => sortBy(button.parentElement));
  }
  for (const button of document.querySelectorAll(".rank button")) {
    button.addEventListener("click", () => showRivals(button.closest("tr")));
  }
  window.addEventListener("hashchange", show);
  window.addEventListener("pageshow", show);
  show();
}
document.addEventListener("focusin", (event) => uncover(event.target));
document.getElementById("copy")?.addEventListener("click", (event) => copy(event.target));
