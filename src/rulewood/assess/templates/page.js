"use strict";

// A tree is a flat list of rows, since browsers limit how deeply elements may nest.
function showUnfolded(body) {
  let foldedAt = Infinity;
  for (const row of body.rows) {
    const depth = Number(row.dataset.depth);
    row.hidden = depth > foldedAt;
    if (!row.hidden) foldedAt = row.querySelector('[aria-expanded="false"]') ? depth : Infinity;
  }
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const words = new Intl.Collator(undefined, { numeric: true });
  const keyed = Array.from(body.rows, (row) => {
    const text = row.cells[heading.cellIndex].textContent;
    return { row, text, number: parseFloat(text.replaceAll(",", "")) };
  });
  // Figures come before words, such as the dash of a missing figure, in both directions.
  keyed.sort((a, b) => isNaN(a.number) - isNaN(b.number) || sign * (a.number - b.number || words.compare(a.text, b.text)));
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  for (const { row } of keyed) body.append(row);
}

document.addEventListener("click", (event) => {
  // In a notebook's frame, following a link would load the notebook's own address.
  const link = event.target.closest("nav a");
  if (link) {
    event.preventDefault();
    document.querySelector(link.getAttribute("href")).scrollIntoView();
  }
  const button = event.target.closest("button");
  if (!button) return;
  if (button.closest(".sortable")) return sortBy(button.closest("th"));
  const body = document.querySelector("#tree tbody");
  if (button.dataset.unfold) {
    body.querySelectorAll("button").forEach((each, place) => each.setAttribute("aria-expanded", place ? button.dataset.unfold : true));
  } else {
    button.setAttribute("aria-expanded", button.getAttribute("aria-expanded") === "false");
  }
  showUnfolded(body);
});

// Paper cannot be clicked.
let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = Array.from(document.querySelectorAll("details:not([open])"));
  for (const details of openedForPrint) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of openedForPrint) details.open = false;
});
