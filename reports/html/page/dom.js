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

const digits = (x) =>
  Number.isInteger(x) || Math.abs(x) >= 1000 ? String(Math.round(x)) : String(+x.toPrecision(3));
const micros = (us) => `${digits(us)} µs`;
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

const least = (items, key) => items.reduce((a, b) => (key(b) < key(a) ? b : a));
const sorted = (items, key) => [...items].sort((a, b) => key(a) - key(b));

function grouped(items, key) {
  const groups = new Map();
  for (const item of items) (groups.get(key(item)) ?? groups.set(key(item), []).get(key(item))).push(item);
  return groups;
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
  const list = html(
    "select",
    { "aria-label": name },
    labels.map((label) => html("option", {}, label)),
  );
  list.selectedIndex = first;
  list.onchange = () => pick(list.selectedIndex);
  return list;
}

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
const csvButton = (title, rows) =>
  html(
    "button",
    {
      onclick: () =>
        save(
          title,
          "csv",
          rows()
            .map((row) => `${row.map(csvCell).join(",")}\n`)
            .join(""),
        ),
    },
    "CSV",
  );
