// What the report says of one network: its steps in time, each against its floor.

const WIDE = 1132,
  WORST_STEPS = 5;
const [FLOOR_COLOUR, GAP_COLOUR, WORST_COLOUR] = [COLOURS[0], COLOURS[1], COLOURS[7]];

/** Adds each step's start, its time above its floor, and its `rank` if that gap is among the worst. */
function stepsOf(network) {
  let end = 0;
  const steps = network.steps.map((step, i) => {
    const start = end;
    end += step.time_us;
    return { ...step, number: i + 1, start, gap: Math.max(step.time_us - (step.floor_us ?? 0), 0) };
  });
  const behind = steps.filter((step) => step.gap > 0);
  const worst = sorted(behind, (step) => -step.gap).slice(0, WORST_STEPS);
  for (const [i, step] of worst.entries()) step.rank = i + 1;
  return steps;
}

const stepText = (step) =>
  `Step ${step.number}, ${step.layer} on ${step.family}, writes ${step.output}: ` +
  `${micros(step.time_us)}${step.floor_us == null ? "" : ` against a floor of ${micros(step.floor_us)}`}`;

/** A step is as wide as its time, and its floor takes its share of the height. So a gap's area is its time. */
function timeline(steps, pick) {
  const total = sum(steps, (step) => step.time_us);
  if (!(total > 0)) return null;
  const [left, right, top, bottom] = [44, WIDE - 14, 24, 174];
  const at = (time) => left + ((right - left) * time) / total;
  const blocks = steps.map((step) => {
    const x = at(step.start),
      width = at(step.start + step.time_us) - x;
    const edge = top + ((bottom - top) * step.gap) / (step.time_us || 1);
    const part = (y, height, paint) =>
      svg("rect", { x, y, width: width - Math.min(1, width / 3), height, ...paint });
    return svg(
      "g",
      { onclick: () => pick(step), cursor: "pointer" },
      tip(stepText(step)),
      part(top, edge - top, step.rank ? { fill: WORST_COLOUR } : { fill: GAP_COLOUR, "fill-opacity": 0.4 }),
      part(edge, bottom - edge, { fill: FLOOR_COLOUR }),
      step.rank && label(x + width / 2, top - 6, step.rank, "middle", { "font-weight": 600 }),
    );
  });
  const axes = [
    roundTicks(0, total).map((time) => [
      svg("path", { d: `M${at(time)} ${bottom}v4`, stroke: GREY }),
      label(at(time), bottom + 17, String(+time.toPrecision(6)), "middle"),
    ]),
    [0, 0.5, 1].map((share) =>
      label(left - 5, bottom + (top - bottom) * share + 4, wholePercent(share), "end"),
    ),
    label((left + right) / 2, bottom + 33, "Time, µs", "middle"),
  ];
  const key = legend(
    [
      { name: "The step's floor", colour: FLOOR_COLOUR },
      { name: "Time above it", colour: GAP_COLOUR },
      { name: "The largest gaps", colour: WORST_COLOUR },
    ],
    bottom + 33,
  );
  const rows = steps.map((s) => [s.number, s.layer, s.output, s.start, s.time_us, s.floor_us]);
  const heading = ["step", "layer", "output", "start_us", "time_us", "floor_us"];
  return figure("Timeline", key.bottom, [blocks, axes, key.shapes], [heading, ...rows], null, WIDE);
}

function gapBars(title, gaps) {
  const items = sorted(gaps, (gap) => -gap.value).slice(0, WORST_STEPS);
  return bars(
    title,
    "gap_us",
    items.filter((item) => item.value > 0),
  );
}

function gapFigures(steps) {
  const worst = steps.filter((step) => step.rank);
  const ofStep = (step) => ({
    name: `${step.rank}. ${step.layer}`,
    detail: stepText(step),
    value: step.gap,
    text: `+${micros(step.gap)}, step ${step.number}`,
    colour: WORST_COLOUR,
  });
  const ofLayer = ([name, own]) => {
    const value = sum(own, (step) => step.gap);
    const count = counted(own.length, "step");
    return { name, value, text: `+${micros(value)}, ${count}`, colour: GAP_COLOUR };
  };
  const layers = grouped(steps, (step) => step.layer);
  return figures(
    gapBars("The largest gaps", worst.map(ofStep)),
    layers.length < steps.length && gapBars("Summed over the steps of each layer", layers.map(ofLayer)),
  );
}

function stepsTable(steps, pick) {
  const link = (layer, step) =>
    html("a", { href: "#problem", onclick: () => pick(step) }, shortened(layer, 48));
  const columns = [
    { name: "Step", value: (step) => step.number },
    { name: "Layer", value: (step) => step.layer, show: link },
    { name: "Writes", value: (step) => step.output, show: (name) => shortened(name, 40) },
    { name: "Kernel", value: (step) => step.family },
    { name: "Launches", value: (step) => step.launches },
    { name: "Time, µs", value: (step) => step.time_us },
    { name: "Alone, µs", value: (step) => step.alone_us },
    { name: "Floor, µs", value: (step) => step.floor_us },
    { name: "Gap, µs", value: (step) => step.gap },
  ];
  return table("Steps", columns, steps);
}

/** `open` shows the problem of a name. */
function networkSection({ network, notes }, open) {
  const steps = stepsOf(network);
  const facts = [
    `${counted(steps.length, "step")} in ${counted(network.launches, "launch", "launches")}`,
    network.floor_us != null && `their floors add up to ${micros(network.floor_us)}`,
    `${micros(network.unfused_us)} unfused and with each layer's own winner`,
    `relative error ${network.error.toExponential(1)}`,
  ];
  const jump = (step) => {
    open(step.problem);
    document.getElementById("problem").scrollIntoView();
  };
  return [
    paragraph(
      bold(micros(network.time_us)),
      " · ",
      html("span", { class: "faint" }, facts.filter(Boolean).join(" · ")),
    ),
    notes.map((note) => paragraph(`Note: ${note}`)),
    timeline(steps, jump),
    gapFigures(steps),
    stepsTable(steps, jump),
  ];
}

function networksSection(problems, open) {
  const networks = problems.filter((p) => p.network?.steps.length);
  if (!networks.length) return null;
  const titles = networks.map((p) => p.title);
  return chosenBy("Network", titles, (place, list) => {
    const shown = networks[place];
    const openNamed = (name) => open(problems.findIndex((p) => p.name === name && p.run === shown.run));
    return div(html("h2", {}, "Network ", list), networkSection(shown, openNamed));
  });
}
