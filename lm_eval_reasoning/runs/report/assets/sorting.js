const byName = new Intl.Collator("en", { numeric: true }).compare;

function sortBy(heading) {
  const current = heading.getAttribute("aria-sort");
  const order = { ascending: "descending", descending: "ascending" }[current] ?? heading.dataset.first;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", order);

  const body = heading.closest("table").tBodies[0];
  const sign = order === "ascending" ? 1 : -1;
  const rows = [...body.rows].sort((...pair) => {
    const [one, other] = pair.map((row) => row.cells[heading.cellIndex].dataset);
    if ("text" in one) return sign * byName(one.text, other.text);
    // A missing score goes last in either order.
    return ("value" in other) - ("value" in one) || sign * (one.value - other.value) || 0;
  });
  body.append(...rows);
}

document.addEventListener("click", (event) => {
  const heading = event.target.closest(".sortable thead th");
  if (heading) sortBy(heading);
});
