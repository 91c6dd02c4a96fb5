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
    const waiting = grouped(edges, (edge) => `${edge[near]} ${edge.object}`);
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
  return sorted(
    edges.filter((edge) => edge.bytes >= share * largest),
    (edge) => -edge.bytes,
  );
}

/** Operations go down in the order of their first calls. Reads arch to the left, and writes to the right. */
function flowDrawing(values, edges, slice, change) {
  const [ROW, LEFT, RIGHT, ARCH] = [22, 210, 910, 200];
  const ids = new Set(slice.node == null ? [] : [slice.node]);
  const drawn = edges.filter((edge) => ids.size < MOST_NODES && ids.add(edge.from).add(edge.to));
  const nodes = values.nodes.filter((node) => ids.has(node.id));
  const heights = new Map(nodes.map((node, row) => [node.id, ROW * (row + 1)]));
  const findings = grouped(values.findings, (finding) => finding.node);
  const objects = new Map(values.objects.map((object) => [object.id, object]));

  const arch = (edge) => {
    const [from, to] = [heights.get(edge.from), heights.get(edge.to)];
    const [x, side] = edge.kind === "read" ? [LEFT, -1] : [RIGHT, 1];
    const bend = x + side * Math.min(ARCH, 24 + 7 * Math.sqrt(Math.abs(to - from)));
    const same = edge.redundant_share;
    const colour = same == null ? "#8c959f" : `hsl(${145 - 135 * same} 60% 45%)`;
    const tip = `${edge.kind} of object ${edge.object} (${objects.get(edge.object).name}): ${byteText(edge.bytes)}`;
    return svg(
      "g",
      {
        opacity: 0.75,
        cursor: "pointer",
        onclick: () => change({ share: slice.share, object: edge.object }),
      },
      svg("title", {}, tip, same != null && `, ${wholePercent(same, 1)} redundant`),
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
      found = [...new Set((findings.get(node.id) ?? []).map(patternText))].join(", ");
    const frameText = (frame) =>
      `${frame.function || frame.module} ${frame.line ? `${frame.file}:${frame.line}` : ""}`;
    return svg(
      "g",
      {
        cursor: "pointer",
        "font-weight": node.id === slice.node ? 700 : 400,
        onclick: () => change({ share: slice.share, node: node.id }),
      },
      svg(
        "title",
        {},
        [`${node.name}: ${node.calls} calls`, found, ...node.path.map(frameText)].filter(Boolean).join("\n"),
      ),
      svg("path", { d: `M${LEFT} ${y + 7}H${RIGHT}`, stroke: "#8c959f", opacity: 0.3 }),
      svg("text", { x: LEFT + 6, y }, shortened(`${node.id}: ${node.label}`, 28)),
      svg("text", { x: LEFT + 200, y, opacity: 0.65 }, shortened(placeText(node), 46)),
      svg("text", { x: RIGHT - 6, y, "text-anchor": "end", fill: "#d9553c" }, shortened(found, 28)),
    );
  };
  const look = { fill: "currentColor", "font-family": "system-ui, sans-serif", "font-size": 12 };
  return [
    drawn.length < edges.length &&
      html("p", { class: "bad" }, `Only the ${drawn.length} largest of ${edges.length} edges are drawn.`),
    svg(
      "svg",
      {
        viewBox: `0 0 ${RIGHT + ARCH} ${ROW * (nodes.length + 1)}`,
        role: "img",
        "aria-label": "Value flow",
        ...look,
      },
      drawn.map(arch),
      nodes.map(row),
    ),
  ];
}

function flowGraph(values) {
  const shares = [0, 0.001, 0.01, 0.1, 0.5];
  return changeable(
    (change, slice) => {
      const edges = slicedEdges(values, slice),
        keys = ["from", "to", "object", "kind", "bytes", "redundant_share", "inferred"];
      const [remark, drawing] = flowDrawing(values, edges, slice, change);
      const part =
        slice.node != null
          ? ` around node ${slice.node}`
          : slice.object != null
            ? ` of object ${slice.object}`
            : "";
      return html(
        "figure",
        {},
        html(
          "h3",
          { class: "bar" },
          html("b", {}, `Value flow${part}`),
          part !== "" && html("button", { onclick: () => change({ share: slice.share }) }, "Show all"),
          chooser(
            "Prune",
            shares.map((share) => (share ? `Edges over ${100 * share}% of the largest` : "All edges")),
            (place) => change({ ...slice, share: shares[place] }),
            shares.indexOf(slice.share),
          ),
          html(
            "button",
            { onclick: () => save("Value flow", "svg", new XMLSerializer().serializeToString(drawing)) },
            "SVG",
          ),
          csvButton("Value flow", () => [keys, ...edges.map((edge) => keys.map((key) => edge[key]))]),
        ),
        html(
          "p",
          { class: "faint" },
          "Reads are on the left and overwrites on the right, from green for new values to red for the same. Dashed edges are inferred. Click a node or an edge to slice.",
        ),
        remark,
        drawing,
      );
    },
    { share: 0 },
  );
}

function valuesSection(values) {
  const wrapped = (name, value) => ({
    name,
    value,
    show: (finding) => html("div", { class: "wraps" }, value(finding)),
  });
  const columns = [
    { name: "Pattern", value: patternText },
    { name: "Node", value: (finding) => finding.node },
    wrapped("Operation", (finding) => `${finding.operation} at ${placeText(finding)}`),
    {
      name: "Time at stake",
      value: (finding) => finding.time_us,
      show: (finding) => duration(finding.time_us),
    },
    { name: "Bytes", value: (finding) => finding.bytes, show: (finding) => byteText(finding.bytes) },
    wrapped(
      "Evidence",
      (finding) =>
        finding.evidence + (finding.known ? "" : `. Inferred: it assumes that ${finding.assumption}`),
    ),
    wrapped("Usual fix", (finding) => finding.fix),
  ];
  return [
    values.notes.map((note) => html("p", { class: "bad" }, `Note: ${note}`)),
    values.findings.length > 0
      ? table("Value patterns", columns, values.findings)
      : html("p", { class: "good" }, "No value pattern was found."),
    values.edges.length > 0 && flowGraph(values),
  ];
}

/** For `profile --values`. */
const bufferValues = ({ buffers, verdict }) => [
  html("h3", {}, "Values"),
  html(
    "ul",
    {},
    buffers.map(({ name, findings }) =>
      findings.map((f) =>
        html("li", {}, html("code", {}, name), `: ${patternText(f)}: ${f.evidence}. Fix: ${f.fix}.`),
      ),
    ),
  ),
  html("p", {}, verdict),
];
