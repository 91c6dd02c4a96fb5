// Elements, numbers and files. Text only ever enters the page as text nodes.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child != null && child !== false) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const bold = (...children) => html("b", {}, children);
const code = (...children) => html("code", {}, children);
const div = (...children) => html("div", {}, children);
const paragraph = (...children) => html("p", {}, children);
const faint = (...children) => html("p", { class: "faint" }, children);
const warning = (...children) => html("p", { class: "bad" }, children);
const figures = (...children) => html("div", { class: "figures" }, children);
const button = (onclick, ...children) => html("button", { onclick }, children);

const digits = (x) =>
  Number.isInteger(x) || Math.abs(x) >= 1000 ? String(Math.round(x)) : String(+x.toPrecision(3));
const plural = (count, one, many = `${one}s`) => (count === 1 ? one : many);
const counted = (count, one, many) => `${count} ${plural(count, one, many)}`;
const micros = (us) => `${digits(us)} µs`;
const wholePercent = (part, whole = 1) => `${Math.round((100 * part) / (whole || 1))}%`;
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

const least = (items, key = Number) => items.reduce((a, b) => (key(b) < key(a) ? b : a));
const greatest = (items, key = Number) => least(items, (item) => -key(item));
const sum = (items, key) => items.reduce((total, item) => total + key(item), 0);
const distinct = (items) => [...new Set(items)];
const sorted = (items, key) => [...items].sort((a, b) => key(a) - key(b));

/** A list of [key, the items that have it]. */
function grouped(items, key) {
  const groups = new Map();
  for (const item of items) (groups.get(key(item)) ?? groups.set(key(item), []).get(key(item))).push(item);
  return [...groups];
}

/** Names each of some folders by its last part, if that tells them apart. */
function folderNamer(folders) {
  const lastPart = (folder) => folder.replace(/\/+$/, "").split("/").at(-1);
  return new Set(folders.map(lastPart)).size === folders.length ? lastPart : (folder) => folder;
}

/** Numbers go in order, before any text. What is missing goes last. */
function compareCells(a, b) {
  const kind = (x) => (x == null ? 2 : typeof x === "number" ? 0 : 1);
  return kind(a) - kind(b) || (a < b ? -1 : a > b ? 1 : 0);
}

/** A drop-down list, which calls `pick` with a place in `labels`. */
function chooser(name, labels, pick, first = 0) {
  const options = labels.map((label) => html("option", {}, label));
  const list = html("select", { "aria-label": name }, options);
  list.selectedIndex = first;
  list.onchange = () => pick(list.selectedIndex);
  return list;
}

/** An element that draws itself anew: `draw` is given a function to call with its next state. */
function changeable(state, draw) {
  const node = draw((next) => node.replaceWith(changeable(next, draw)), state);
  return node;
}

/** One that follows a drop-down list: `draw` is given a place in `labels`, and the list to show. */
const chosenBy = (name, labels, draw, first = 0) =>
  changeable(first, (change, place) => draw(place, chooser(name, labels, change, place)));

/** An apostrophe keeps a spreadsheet from running text as a formula. */
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = /^[ \n]*[=+\-@\t\r]/.test(value) ? `'${value}` : value;
  return /[,;"\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function save(title, extension, text) {
  const href = URL.createObjectURL(new Blob([text]));
  html("a", { href, download: `${title.toLowerCase().replace(/\W+/g, "-")}.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

/** `rows` gives the heading and the cells. */
function csvButton(title, rows) {
  const line = (row) => `${row.map(csvCell).join(",")}\n`;
  return button(() => save(title, "csv", rows().map(line).join("")), "CSV");
}

const svgButton = (title, drawing) =>
  button(() => save(title, "svg", new XMLSerializer().serializeToString(drawing)), "SVG");
