// The table of columns. Only one page of rows is ever in the document, and names enter it only as text.
"use strict";

const PAGE = 25;
const LONGEST_NAME = 100;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const everyRow = data.names.map((_, row) => row);
const state = { column: null, ascending: true, sorted: everyRow, shown: everyRow, start: 0 };

const whole = (value) => value.toLocaleString("en-US");
const share = (value) => `${Math.round(100 * value)}%`;
const chance = (value) => (value < 1e-300 ? "< 1e−300" : real(value));
const FORMATS = { whole, real, share, chance };

function real(value) {
  const size = Math.abs(value);
  if (size === 0) return "0";
  if (size >= 1000 && size < 1e9) return whole(value).replace("-", "−");
  const text = size < 1e-4 || size >= 1e9 ? value.toExponential(2) : value.toPrecision(4);
  return text.replace("Infinity", "∞").replaceAll("-", "−");
}

function lazily(make) {
  let made;
  return () => (made ??= make());
}

function numbers(text) {
  return lazily(() => Float64Array.from(text.split(","), (each) => (each ? Number(each) : NaN)));
}

function figureColumn(figure) {
  const format = FORMATS[figure.format];
  const [keys, upper] = [numbers(figure.values), figure.upper && numbers(figure.upper)];
  const text = (row) => {
    if (Number.isNaN(keys()[row])) return "–";
    const isRange = upper && upper()[row] !== keys()[row];
    return format(keys()[row]) + (isRange ? ` to ${format(upper()[row])}` : "");
  };
  return { heading: figure.heading, method: figure.method, ascending: figure.ascending, keys, text };
}

// Sorts by each text's place among the texts, so that x2 comes before x10.
function textColumn(heading, className, texts, codeOf) {
  const keys = lazily(() => {
    const { compare } = new Intl.Collator("en", { numeric: true });
    const places = new Float64Array(texts.length);
    [...texts.keys()].sort((a, b) => compare(texts[a], texts[b])).forEach((code, at) => (places[code] = at));
    return everyRow.map((row) => places[codeOf(row)]);
  });
  const lowered = lazily(() => texts.map((text) => text.toLowerCase()));
  return {
    heading,
    className: `text ${className}`,
    ascending: true,
    keys,
    text: (row) => texts[codeOf(row)],
    holds: (row, query) => lowered()[codeOf(row)].includes(query),
  };
}

const names = textColumn("Column", "name", data.names, (row) => row);
const reasonOf = (row) => data.reasons.codes[row];
const reasons = textColumn(data.kept ? "Outcome" : "Why no score", "reason", data.reasons.texts, reasonOf);
const figures = data.figures.map(figureColumn);
const columns = data.kept
  ? [names, reasons, ...figures]
  : [names, ...figures, ...(data.reasons.texts.some(Boolean) ? [reasons] : [])];

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function drawHead() {
  const head = byId("table").tHead;
  if (figures.some((column) => column.method)) {
    const groups = head.insertRow();
    columns.forEach(({ method }, at) => {
      if (method && method === columns[at - 1].method) groups.lastChild.colSpan += 1;
      else groups.append(element("th", { className: method ? "method" : "blank" }, method ?? ""));
    });
  }
  for (const column of columns) {
    const button = element("button", { type: "button", onclick: () => sortBy(column) }, column.heading);
    column.cell = element("th", { scope: "col", className: column.className ?? "" }, button);
  }
  head.insertRow().append(...columns.map((column) => column.cell));
}

function drawCell(column, row) {
  const letters = [...column.text(row)];
  const isLong = column === names && letters.length > LONGEST_NAME;
  if (isLong) letters.splice(LONGEST_NAME / 2, letters.length - LONGEST_NAME, "…");
  const content = element("span", isLong ? { title: column.text(row) } : {}, letters.join(""));
  return element("td", { className: column.className ?? "" }, content);
}

function drawPage(start) {
  const rows = state.shown.slice(start, start + PAGE);
  const drawRow = (row) =>
    element("tr", { className: data.kept?.[row] ? "kept" : "" }, ...columns.map((each) => drawCell(each, row)));
  state.start = start;
  byId("table").tBodies[0].replaceChildren(...rows.map(drawRow));
  byId("count").textContent = rows.length
    ? `${whole(start + 1)}–${whole(start + rows.length)} of ${whole(state.shown.length)}`
    : "No column matches";
  byId("previous").disabled = start === 0;
  byId("next").disabled = start + PAGE >= state.shown.length;
}

function filter() {
  const [query, kept] = [byId("search").value.trim().toLowerCase(), byId("show").value];
  state.shown = state.sorted.filter(
    (row) =>
      (!kept || data.kept[row] === Number(kept)) &&
      (!query || names.holds(row, query) || reasons.holds(row, query)),
  );
  drawPage(0);
}

function sortBy(column) {
  state.ascending = column === state.column ? !state.ascending : column.ascending;
  state.column?.cell.removeAttribute("aria-sort");
  state.column = column;
  column.cell.setAttribute("aria-sort", state.ascending ? "ascending" : "descending");
  const [keys, sign] = [column.keys(), state.ascending ? 1 : -1];
  // Scores are rounded here, so ties go by the method's rank. Rows without a value come last either way.
  const ranks = (figures.find((each) => each.method === column.method) ?? figures[0]).keys();
  state.sorted = [...everyRow].sort(
    (a, b) => Number.isNaN(keys[a]) - Number.isNaN(keys[b]) || sign * (keys[a] - keys[b]) || ranks[a] - ranks[b],
  );
  filter();
}

byId("show").hidden = !data.kept;
byId("show").onchange = byId("search").oninput = filter;
byId("previous").onclick = () => drawPage(state.start - PAGE);
byId("next").onclick = () => drawPage(state.start + PAGE);
drawHead();
sortBy(figures[0]);
