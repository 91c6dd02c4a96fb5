// Figures in SVG. They carry their own colours, which read on light and on dark, so a saved one stands alone.

const COLOURS = [
  "#2f7fd1",
  "#e07b24",
  "#2fa36b",
  "#c9508f",
  "#8a6fd6",
  "#b59a1f",
  "#27a3b0",
  "#d1503f",
  "#7f8b99",
];
const GREY = "#8b949e";
const WIDTH = 540,
  MOST_DOTS = 2000;
const colourOf = (i) => COLOURS[i % COLOURS.length];

const label = (x, y, text, anchor = "start", more = {}) =>
  svg("text", { x, y, "text-anchor": anchor, ...more }, text);
const tip = (text) => text && svg("title", {}, text);

function drawingOf(title, width, height, ...shapes) {
  const look = { fill: "currentColor", "font-family": "system-ui, sans-serif", "font-size": 12 };
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title, ...look }, shapes);
}

/** `rows` is its data with a heading. */
function figure(title, height, shapes, rows, controls, width = WIDTH) {
  const drawing = drawingOf(title, width, height, shapes);
  const buttons = [svgButton(title, drawing), csvButton(title, () => rows)];
  return html("figure", {}, html("figcaption", { class: "bar" }, bold(title), controls, buttons), drawing);
}

function roundTicks(low, high) {
  const rough = (high - low) / 5,
    power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

function logTicks(low, high) {
  const first = Math.floor(Math.log10(low)),
    decades = Math.ceil(Math.log10(high)) - first;
  const powers = Array.from({ length: decades + 1 }, (_, i) => 10 ** (first + i)).filter(
    (_, i) => i % Math.ceil(decades / 7) === 0,
  );
  return powers
    .flatMap((power) => (high / low < 500 ? [1, 2, 5] : [1]).map((factor) => factor * power))
    .filter((x) => x >= low && x <= high);
}

/** Maps the points' `key` onto pixels, by logarithm if that is allowed and they span over a factor of 8. */
function axis(points, key, mayBeLog, from, to) {
  const values = points.map((point) => point[key]);
  const low = least(values),
    high = greatest(values),
    isLog = mayBeLog && low > 0 && high > 8 * low;
  const [bend, unbend] = isLog ? [Math.log, Math.exp] : [(x) => x, (x) => x];
  const margin = (bend(high) - bend(low) || Math.abs(low) || 1) / 20,
    start = bend(low) - margin,
    end = bend(high) + margin;
  return {
    at: (x) => +(from + ((to - from) * (bend(x) - start)) / (end - start)).toFixed(1),
    ticks: (isLog ? logTicks : roundTicks)(unbend(start), unbend(end)),
  };
}

function legend(series, top) {
  let x = 56,
    y = top;
  const shapes = series.map(({ name, colour }) => {
    const text = shortened(name, 32),
      width = 26 + 7.2 * text.length;
    if (x + width > WIDTH) [x, y] = [56, y + 16];
    x += width;
    return [
      svg("circle", { cx: x - width + 4, cy: y - 4, r: 4, fill: colour }),
      label(x - width + 12, y, text),
    ];
  });
  return { shapes, bottom: y + 8 };
}

/** Of too many points, the lowest and an even sample of the rest. */
function thinned(points, most, heightOf = (point) => point.y) {
  if (points.length <= most) return points;
  const stride = Math.ceil((2 * points.length) / most);
  return sorted(points, heightOf).filter((_, i) => i < most / 2 || i % stride === 0);
}

/** Puts each spot's `text` on a side of it where it covers no other spot or text. One that fits nowhere is left out. */
function spotLabels(spots, left, right) {
  const taken = spots.map(({ x, y }) => ({ x: x - 4, y, width: 8 }));
  const isFree = (a) =>
    a.x >= left &&
    a.x + a.width <= right &&
    taken.every((b) => Math.abs(a.y - b.y) >= 12 || a.x >= b.x + b.width || b.x >= a.x + a.width);
  return spots.map(({ x, y, text }) => {
    const width = 7 * text.length;
    const box = [0, 13, -13]
      .flatMap((down) => [x + 7, x - 7 - width].map((start) => ({ x: start, y: y + down, width })))
      .find(isFree);
    if (!box) return null;
    taken.push(box);
    const [end, anchor] = box.x > x ? [box.x, "start"] : [box.x + width, "end"];
    return label(end, box.y + 4, text, anchor, { "font-size": 11 });
  });
}

// The kinds of series. `points` are {x, y, tip}. A point's `text`, if any, stands beside it.
const curve = (name, colour, points) => ({ name, colour, points, line: true });
const scatter = (name, colour, points) => ({ name, colour, points, dots: true });
const dottedCurve = (name, colour, points) => ({ name, colour, points, line: true, dots: true });

/** An axis has a `name`, and is perhaps `log`, or across in `whole` numbers. */
function plot(title, xAxis, yAxis, allSeries, controls) {
  const series = allSeries.filter(({ points }) => points.length),
    points = series.flatMap((each) => each.points);
  if (!points.length) return null;
  const [left, right, top, bottom] = [56, WIDTH - 14, 10, 240];
  const x = axis(points, "x", xAxis.log, left, right),
    y = axis(points, "y", yAxis.log, bottom, top);
  const rule = (d) => svg("path", { d, stroke: GREY, "stroke-opacity": 0.25 }),
    tick = (value) => String(+value.toPrecision(6));
  const frame = [
    x.ticks
      .filter((value) => !xAxis.whole || Number.isInteger(value))
      .map((value) => [
        rule(`M${x.at(value)} ${top}V${bottom}`),
        label(x.at(value), bottom + 15, tick(value), "middle"),
      ]),
    y.ticks.map((value) => [
      rule(`M${left} ${y.at(value)}H${right}`),
      label(left - 5, y.at(value) + 4, tick(value), "end"),
    ]),
    label((left + right) / 2, bottom + 31, xAxis.name, "middle"),
    label(-(top + bottom) / 2, 10, yAxis.name, "middle", { transform: "rotate(-90)" }),
  ];
  const marks = series.map(({ points: own, colour, line, dots }) => {
    const corners = line && own.map((p) => `${x.at(p.x)},${y.at(p.y)}`).join(" ");
    const look = { r: own.length > 50 ? 2.5 : 4, fill: colour, "fill-opacity": 0.75 };
    const dot = (p) => svg("circle", { cx: x.at(p.x), cy: y.at(p.y), ...look }, tip(p.tip?.()));
    return [
      line && svg("polyline", { points: corners, fill: "none", stroke: colour, "stroke-width": 2 }),
      dots && thinned(own, MOST_DOTS / series.length).map(dot),
    ];
  });
  const named = points.filter((p) => p.text);
  const spot = (p) => ({ x: x.at(p.x), y: y.at(p.y), text: shortened(p.text, 20) });
  const names = spotLabels(thinned(named, MOST_DOTS).map(spot), left, WIDTH);
  const key = legend(series.slice(0, 12), bottom + 50);
  const rows = series.flatMap((each) => each.points.map((p) => [each.name, p.x, p.y, p.tip?.()]));
  const heading = ["series", xAxis.name, yAxis.name, "point"];
  return figure(title, key.bottom, [frame, marks, names, key.shapes], [heading, ...rows], controls);
}

/**
 * An item has a `name`, a `value` of 0 or more, its `text`, a `colour`, and perhaps a longer name as its `detail`.
 * A dashed line stands at any `mark`.
 */
function bars(title, quantity, items, mark = null, controls = null) {
  if (!items.length) return null;
  const left = 180,
    pitch = 22,
    height = pitch * items.length + 12;
  const scale =
    (WIDTH - left - 130) / (Math.max(mark ?? 0, greatest(items, (item) => item.value).value) || 1);
  const shapes = items.map(({ name, detail, value, text, colour }, i) => [
    label(left - 8, pitch * i + 20, [shortened(name, 22), tip(detail ?? name)], "end"),
    svg("rect", {
      x: left,
      y: pitch * i + 8,
      width: Math.max(scale * value, 1),
      height: 15,
      rx: 2,
      fill: colour,
    }),
    label(left + scale * Math.max(value, mark ?? 0) + 6, pitch * i + 20, text),
  ]);
  const line =
    mark != null &&
    svg("path", { d: `M${left + scale * mark} 4V${height}`, stroke: "currentColor", "stroke-dasharray": 3 });
  const rows = items.map((item) => [item.detail ?? item.name, item.value, item.text]);
  return figure(title, height, [shapes, line], [["name", quantity, "label"], ...rows], controls);
}

/** `cells` are {x, y, time}. The stronger a cell's colour, the nearer it is to the fastest. */
function heatMap(title, xName, yName, cells, controls) {
  const valuesOf = (key) => distinct(cells.map((cell) => cell[key])).sort(compareCells);
  const xs = valuesOf("x"),
    ys = valuesOf("y"),
    fastest = least(cells, (cell) => cell.time).time;
  const left = 84,
    top = 8,
    width = (WIDTH - left - 4) / xs.length,
    height = Math.min(32, 260 / ys.length),
    bottom = top + height * ys.length;
  const [columnOf, rowOf] = [xs, ys].map((values) => new Map(values.map((value, i) => [value, i])));
  const every = (values, most) => values.filter((_, i) => i % Math.ceil(values.length / most) === 0);
  const size = { width: Math.max(width - 1, 1), height: Math.max(height - 1, 1) };
  const shapes = thinned(cells, MOST_DOTS, (cell) => cell.time).map(({ x, y, time }) => {
    const corner = { x: left + width * columnOf.get(x), y: top + height * rowOf.get(y) };
    const paint = { fill: COLOURS[0], "fill-opacity": 0.06 + 0.74 * (fastest / time || 1) ** 3 };
    return [
      svg("rect", { ...corner, ...size, ...paint }, tip(`${xName}=${x} ${yName}=${y}: ${micros(time)}`)),
      width > 32 &&
        height > 14 &&
        label(corner.x + width / 2, corner.y + height / 2 + 4, digits(time), "middle", { "font-size": 11 }),
    ];
  });
  const names = [
    every(xs, 12).map((x) =>
      label(left + width * (columnOf.get(x) + 0.5), bottom + 14, shortened(String(x), 10), "middle"),
    ),
    every(ys, 16).map((y) =>
      label(left - 6, top + height * (rowOf.get(y) + 0.5) + 4, shortened(String(y), 9), "end"),
    ),
    label(left, bottom + 32, `${xName} across, ${yName} down; the best time in µs`, "start", { fill: GREY }),
  ];
  const rows = cells.map(({ x, y, time }) => [x, y, time]);
  return figure(title, bottom + 40, [shapes, names], [[xName, yName, "time_us"], ...rows], controls);
}
