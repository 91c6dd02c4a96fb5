// What the report says of all problems together.

const MOST_BARS = 40;
const TIME_AXIS = { name: "Time, µs", log: true };

function winnersTable(problems, open) {
  const verdict = (speedup, { baselines }) =>
    speedup == null
      ? ""
      : baselines[0].ties_with_best
        ? "tie"
        : html("span", { class: speedup > 1 ? "good" : "bad" }, `${speedup.toFixed(2)}x`);
  const link = (title, p) => html("a", { href: "#problem", onclick: () => open(problems.indexOf(p)) }, title);
  const share = (part) => (part == null ? "" : wholePercent(part));
  const columns = [
    { name: "Problem", value: (p) => p.title, show: link },
    { name: "Winner", value: (p) => p.best?.family ?? (p.finished ? "none" : "unfinished") },
    { name: "Time, µs", value: (p) => p.best?.time_us },
    { name: "Baseline", value: (p) => p.baselines[0]?.name },
    { name: "Its time, µs", value: (p) => p.baselines[0]?.time_us },
    { name: "Speed-up", value: (p) => p.speedup, show: verdict },
    { name: "Of the roofline", value: (p) => p.roofline_share, show: share },
    { name: "Limited by", value: (p) => p.best?.bottleneck },
  ];
  return table("Winners", columns, problems);
}

function speedUps(problems) {
  const raced = problems.filter((p) => p.speedup != null),
    isCut = raced.length > MOST_BARS;
  const shown = isCut ? sorted(raced, (p) => -p.best.time_us).slice(0, MOST_BARS) : raced;
  const colour = (p) => (p.baselines[0].ties_with_best ? GREY : p.speedup > 1 ? COLOURS[2] : COLOURS[7]);
  const items = shown.map((p) => ({
    name: p.title,
    value: p.speedup,
    text: `${p.speedup.toFixed(2)}x ${shortened(p.baselines[0].name, 12)}`,
    colour: colour(p),
  }));
  const title = isCut ? `Speed-up of the ${MOST_BARS} longest` : "Speed-up over the fastest baseline";
  return bars(title, "speedup", items, 1);
}

function roofline(problems) {
  const placed = problems.filter((p) => p.best && p.flops > 0 && p.bytes > 0 && p.peak_flops && p.peak_bytes);
  if (!placed.length) return null;
  const intensity = (p) => p.flops / p.bytes,
    ridge = (p) => p.peak_flops / p.peak_bytes;
  const span = placed.flatMap((p) => [intensity(p), ridge(p)]),
    low = least(span) / 2,
    high = greatest(span) * 2;
  const series = grouped(placed, (p) => `${p.peak_flops} ${p.peak_bytes}`).flatMap(([, own], i) => {
    const [first] = own,
      colour = colourOf(i),
      roof = digits(+(first.peak_flops / 1e12).toPrecision(3));
    const limit = (x) => ({ x, y: Math.min(first.peak_flops, x * first.peak_bytes) / 1e12 });
    const winner = (p) => ({
      x: intensity(p),
      y: p.flops / p.best.time_us / 1e6,
      tip: () => p.title,
      text: p.title,
    });
    return [
      curve(`Roof of ${roof} TFLOP/s`, colour, [low, ridge(first), high].map(limit)),
      scatter(`Winners under ${roof} TFLOP/s`, colour, own.map(winner)),
    ];
  });
  const xAxis = { name: "Arithmetic intensity, FLOP/byte", log: true };
  return plot("Roofline", xAxis, { name: "Performance, TFLOP/s", log: true }, series);
}

/** The times of a layer's problems against the size `key`. A line joins those whose other `varied` sizes agree. */
function sweep(layer, problems, key, varied) {
  const others = varied.filter((other) => other !== key);
  const rest = (p) => others.map((other) => `${other}=${p.sizes[other]}`).join(" ");
  const bySize = sorted(problems, (p) => p.sizes[key]);
  const linesBy = (nameOf) =>
    grouped(bySize, nameOf).filter(([, line]) => line[0].sizes[key] < line.at(-1).sizes[key]);
  const withinRuns = linesBy((p) => `${p.run} ${rest(p)}`.trim());
  const series = (withinRuns.length ? withinRuns : linesBy(rest)).flatMap(([name, line], i) => {
    const timed = (placing) =>
      line.filter(placing).map((p) => ({ x: p.sizes[key], y: placing(p).time_us, tip: () => p.title }));
    const winners = timed((p) => p.best),
      baselines = timed((p) => p.baselines[0]);
    return [
      dottedCurve(name || "Winner", colourOf(i), winners),
      dottedCurve(`${line[0].baselines[0]?.name} ${name}`.trim(), GREY, baselines),
    ];
  });
  return plot(`${layer} by ${key}`, { name: key, log: true }, TIME_AXIS, series);
}

/** A figure for each number that alone sets some of a layer's problems apart: within a run, or else from run to run. */
function sweeps(problems) {
  const won = problems.filter((p) => p.best && !p.in_network);
  const layers = grouped(won, (p) => p.name.replace(/\/\w+=.*/s, "")).filter(([, own]) => own.length > 1);
  return layers.slice(0, MOST_BARS).map(([layer, own]) => {
    const differs = (key) => new Set(own.map((p) => JSON.stringify(p.sizes[key]))).size > 1;
    const isNumber = (key) => own.every((p) => typeof p.sizes[key] === "number");
    const varied = Object.keys(own[0].sizes).filter(differs);
    return varied.filter(isNumber).map((key) => sweep(layer, own, key, varied));
  });
}
