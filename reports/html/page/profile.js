// What `profile` found: counters side by side, findings in words, and the source with its counts.

const percent = (share) => (share == null ? "" : `${+(100 * share).toFixed(share < 0.1 ? 1 : 2)}%`);

function countersTable(candidates, nameOf) {
  const isShare = (name) => !["registers", "spill_bytes", "shared_memory"].includes(name);
  const rows = [
    { name: "time_us", value: (c) => c.time_us, text: micros },
    ...Object.keys(candidates[0].metrics).map((name) => ({
      name,
      value: (c) => c.metrics[name],
      text: isShare(name) ? percent : digits,
    })),
  ];
  const column = (candidate) => ({
    name: nameOf(candidate),
    value: (row) => row.value(candidate),
    show: (value, row) =>
      value == null
        ? html("span", { class: "faint", title: candidate.missing[row.name] }, "none")
        : row.text(value),
  });
  return table("Counters", [{ name: "Metric", value: (row) => row.name }, ...candidates.map(column)], rows);
}

function stallBars(candidates, nameOf) {
  const reasons = distinct(
    candidates.flatMap((c) => Object.keys(c.stalls).filter((key) => c.stalls[key] >= 0.04)),
  );
  const items = reasons.flatMap((reason) =>
    candidates.map((c, i) => ({
      name: candidates.length > 1 ? `${reason}, ${nameOf(c)}` : reason,
      value: c.stalls[reason] ?? 0,
      text: wholePercent(c.stalls[reason] ?? 0),
      colour: colourOf(i),
    })),
  );
  return bars("What warps spend their cycles on", "share", items);
}

const findingText = ({ what, next }) => [what, next && html("span", { class: "faint" }, ` Try: ${next}`)];

/** Each column has the limit past which it is marked. */
const LINE_COLUMNS = [
  { name: "Instructions", value: (line) => line.share },
  { name: "Lane use", value: (line) => line.lane_use, isBad: (x) => x < 0.9 },
  { name: "Diverged", value: (line) => line.branch?.divergence, isBad: (x) => x > 0.03 },
  { name: "Loads", value: (line) => line.loads?.efficiency, isBad: (x) => x < 0.9 },
  { name: "Stores", value: (line) => line.stores?.efficiency, isBad: (x) => x < 0.9 },
  {
    name: "Shared",
    value: (line) => line.wavefronts_over_ideal,
    isBad: (x) => x > 1.1,
    text: (x) => `${digits(x)}x`,
  },
];

const shareOf = (lines) => sum(lines, (line) => line.share);

/** The lines that ran, with two of context around each. */
function listing(candidate, file, lines) {
  const source = Object.hasOwn(candidate.sources, file) ? candidate.sources[file] : [];
  const byNumber = new Map(lines.map((line) => [line.line, line]));
  const near = lines.flatMap(({ line }) => [-2, -1, 0, 1, 2].map((step) => line + step));
  const numbers = sorted(new Set(near.filter((n) => byNumber.has(n) || source[n - 1] != null)), Number);
  const cell =
    (line) =>
    ({ value, isBad, text = percent }) => {
      const x = line && value(line);
      return html("td", { class: x != null && isBad?.(x) ? "number bad" : "number" }, x != null && text(x));
    };
  const rows = numbers.map((number, i) => {
    const findings = candidate.findings.filter(({ where }) => where === `${file}:${number}`);
    const remarks = findings.map((f) => paragraph(findingText(f)));
    const classes = [i > 0 && numbers[i - 1] + 1 < number && "gap", findings.length && "named"];
    return html(
      "tr",
      { class: classes.filter(Boolean).join(" ") },
      LINE_COLUMNS.map(cell(byNumber.get(number))),
      html("td", { class: "number faint" }, String(number)),
      html("td", {}, code(source[number - 1] ?? ""), remarks),
    );
  });
  const names = LINE_COLUMNS.map(({ name }) => name),
    title = file || "Code without a line";
  const csvRow = (line) => [
    line.line,
    ...LINE_COLUMNS.map(({ value }) => value(line)),
    source[line.line - 1],
  ];
  const csv = csvButton(title, () => [["Line", ...names, "Source"], ...lines.map(csvRow)]);
  const headings = [...names, "Line"].map((name) => html("th", { class: "number" }, name));
  const body = html("table", { class: "listing" }, html("tr", {}, headings, html("th", {})), rows);
  const isNotable = shareOf(lines) >= 0.2 || rows.some((row) => row.classList.contains("named"));
  return html(
    "details",
    isNotable ? { open: "" } : {},
    html("summary", {}, bold(title), ` ${percent(shareOf(lines))} of the instructions `, csv),
    html("div", { class: "scrolls" }, body),
  );
}

function profileSection({ candidates, contrast, error }) {
  if (error) return html("pre", { class: "bad" }, error);
  const nameOf = (candidate) =>
    candidates.length > 1 ? "AB"[candidates.indexOf(candidate)] : candidate.family;
  const titleOf = (c) => html("h3", {}, candidates.length > 1 && `${nameOf(c)}: `, c.label);
  const findings = (c) =>
    c.findings.map((f) => html("li", {}, f.where && code(`${f.where} `), findingText(f)));
  const listings = (c) => {
    const files = grouped(c.lines, (line) => line.file);
    return sorted(files, ([, lines]) => -shareOf(lines)).map(([file, lines]) => listing(c, file, lines));
  };
  return [
    contrast && paragraph(bold(contrast)),
    candidates.map((c) => [titleOf(c), html("ul", {}, findings(c))]),
    figures(countersTable(candidates, nameOf), stallBars(candidates, nameOf)),
    candidates.map((c) => c.values && bufferValues(c.values)),
    candidates.filter((c) => c.lines.length).map((c) => [candidates.length > 1 && titleOf(c), listings(c)]),
  ];
}

const profilesPage = ({ device, problems }) => [
  html("h1", {}, "Profile"),
  faint(`Profiled on ${device}`),
  problems.map((problem) => [html("h2", {}, problem.name), profileSection(problem)]),
];
