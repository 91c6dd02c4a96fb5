// The findings and the value-flow graph of `trace --values`.

const MOST_NODES = 400;
const byteText = (bytes) => {
  const power = Math.min(4, Math.max(0, Math.floor(Math.log10(bytes) / 3)));
  return `${digits(bytes / 1000 ** power)} ${["bytes", "kB", "MB", "GB", "TB"][power]}`;
};
const placeText = ({ place, caller }) => (caller ? `${place} from ${caller}` : place);
const patternText = ({ pattern, resembles }) => (resembles ? `${pattern} (${resembles})` : pattern);

/** As in slice.cpp: the edges that lead to a node or away from it, each way along one object at a time. */
function edgesAround(edges, node) {
  const kept = new Set();
  for (const [near, far] of [
    ["to", "from"],
    ["from", "to"],
  ]) {
    const waiting = new Map(grouped(edges, (edge) => `${edge[near]} ${edge.object}`));
    const pending = edges.filter((edge) => edge[near] === node);
    for (const edge of pending) {
      const next = `${edge[far]} ${edge.object}`;
      kept.add(edge);
      pending.push(...(waiting.get(next) ?? []));
      waiting.delete(next);
    }
  }
  return [...kept];
}

function slicedEdges(values, { node, object, share }) {
  let edges = values.edges.filter((edge) => object == null || edge.object === object);
  if (node != null) edges = edgesAround(edges, node);
  const largest = edges.reduce((most, edge) => Math.max(most, edge.bytes), 0);
  return sorted(edges, (edge) => -edge.bytes).filter((edge) => edge.bytes >= share * largest);
}

/** Operations go down in the order of their first calls. Reads arch to the left, and writes to the right. */
function flowDrawing(values, edges, slice, change) {
  const [ROW, LEFT, RIGHT, ARCH] = [22, 210, 910, 200];
  const ids = new Set(slice.node == null ? [] : [slice.node]);
  const drawn = edges.filter((edge) => ids.size < MOST_NODES && ids.add(edge.from).add(edge.to));
  const nodes = values.nodes.filter((node) => ids.has(node.id));
  const heights = new Map(nodes.map((node, row) => [node.id, ROW * (row + 1)]));
  const findings = new Map(grouped(values.findings, (finding) => finding.node));
  const objects = new Map(values.objects.map((object) => [object.id, object]));
  const slicesTo = (part) => ({ cursor: "pointer", onclick: () => change({ share: slice.share, ...part }) });

  const arch = (edge) => {
    const [from, to] = [heights.get(edge.from), heights.get(edge.to)];
    const [x, side] = edge.kind === "read" ? [LEFT, -1] : [RIGHT, 1];
    const bend = x + side * Math.min(ARCH, 24 + 7 * Math.sqrt(Math.abs(to - from)));
    const same = edge.redundant_share;
    const colour = same == null ? "#8c959f" : `hsl(${145 - 135 * same} 60% 45%)`;
    const tip = `${edge.kind} of object ${edge.object} (${objects.get(edge.object).name}): ${byteText(edge.bytes)}`;
    return svg(
      "g",
      { opacity: 0.75, ...slicesTo({ object: edge.object }) },
      svg("title", {}, tip, same != null && `, ${wholePercent(same)} redundant`),
      svg("path", {
        d: `M${x} ${from + 4}C${bend} ${from + 4} ${bend} ${to - 4} ${x + 8 * side} ${to - 4}`,
        fill: "none",
        stroke: colour,
        "stroke-width": 1 + 4 * Math.sqrt(edge.bytes / edges[0].bytes),
        "stroke-dasharray": edge.inferred ? "6 3" : "none",
      }),
      svg("path", { d: `M${x} ${to - 4}l${9 * side} -5v10z`, fill: colour }),
    );
  };
  const row = (node) => {
    const y = heights.get(node.id) + 4,
      found = distinct((findings.get(node.id) ?? []).map(patternText)).join(", ");
    const frameText = (frame) =>
      `${frame.function || frame.module} ${frame.line ? `${frame.file}:${frame.line}` : ""}`;
    const details = [`${node.name}: ${counted(node.calls, "call")}`, found, ...node.path.map(frameText)];
    return svg(
      "g",
      { ...slicesTo({ node: node.id }), "font-weight": node.id === slice.node ? 700 : 400 },
      tip(details.filter(Boolean).join("\n")),
      svg("path", { d: `M${LEFT} ${y + 7}H${RIGHT}`, stroke: "#8c959f", opacity: 0.3 }),
      svg("text", { x: LEFT + 6, y }, shortened(`${node.id}: ${node.label}`, 28)),
      svg("text", { x: LEFT + 200, y, opacity: 0.65 }, shortened(placeText(node), 46)),
      svg("text", { x: RIGHT - 6, y, "text-anchor": "end", fill: "#d9553c" }, shortened(found, 28)),
    );
  };
  return [
    drawn.length < edges.length &&
      warning(`Only the ${drawn.length} largest of ${edges.length} edges are drawn.`),
    drawingOf("Value flow", RIGHT + ARCH, ROW * (nodes.length + 1), drawn.map(arch), nodes.map(row)),
  ];
}

function sliceText({ node, object }) {
  if (node != null) return ` around node ${node}`;
  return object != null ? ` of object ${object}` : "";
}

function flowGraph(values) {
  const shares = [0, 0.001, 0.01, 0.1, 0.5];
  const labels = shares.map((share) => (share ? `Edges over ${100 * share}% of the largest` : "All edges"));
  const keys = ["from", "to", "object", "kind", "bytes", "redundant_share", "inferred"];
  const help =
    "Reads are on the left and overwrites on the right, from green for new values to red for the same. Dashed edges are inferred. Click a node or an edge to slice.";
  return changeable({ share: 0 }, (change, slice) => {
    const edges = slicedEdges(values, slice);
    const [remark, drawing] = flowDrawing(values, edges, slice, change);
    const prune = (place) => change({ ...slice, share: shares[place] });
    const bar = [
      bold(`Value flow${sliceText(slice)}`),
      sliceText(slice) !== "" && button(() => change({ share: slice.share }), "Show all"),
      chooser("Prune", labels, prune, shares.indexOf(slice.share)),
      svgButton("Value flow", drawing),
      csvButton("Value flow", () => [keys, ...edges.map((edge) => keys.map((key) => edge[key]))]),
    ];
    return html("figure", {}, html("h3", { class: "bar" }, bar), faint(help), remark, drawing);
  });
}

function valuesSection(values) {
  const wrapped = (text) => html("div", { class: "wraps" }, text);
  const evidenceText = ({ evidence, known, assumption }) =>
    known ? evidence : `${evidence}. Inferred: it assumes that ${assumption}`;
  const columns = [
    { name: "Pattern", value: patternText },
    { name: "Node", value: (finding) => finding.node },
    { name: "Operation", value: (finding) => `${finding.operation} at ${placeText(finding)}`, show: wrapped },
    { name: "Time at stake", value: (finding) => finding.time_us, show: duration },
    { name: "Bytes", value: (finding) => finding.bytes, show: byteText },
    { name: "Evidence", value: evidenceText, show: wrapped },
    { name: "Usual fix", value: (finding) => finding.fix, show: wrapped },
  ];
  return [
    warnings(values.notes),
    values.findings.length > 0
      ? table("Value patterns", columns, values.findings)
      : html("p", { class: "good" }, "No value pattern was found."),
    values.edges.length > 0 && flowGraph(values),
  ];
}

/** For `profile --values`. */
function bufferValues({ buffers, verdict }) {
  const item = (name, f) => html("li", {}, code(name), `: ${patternText(f)}: ${f.evidence}. Fix: ${f.fix}.`);
  const items = buffers.map(({ name, findings }) => findings.map((finding) => item(name, finding)));
  return [html("h3", {}, "Values"), html("ul", {}, items), paragraph(verdict)];
}
