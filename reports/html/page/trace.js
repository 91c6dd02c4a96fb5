// What the report says of one trace.

const TRACE_TABLES = {
  kernels: "Kernels",
  calls: "API calls",
  copies: "Copies",
  memsets: "Memsets",
  ranges: "NVTX ranges",
  migrations: "Unified-memory migrations",
  faults: "Unified-memory faults",
};
const MOST_PROCESSES = 8;
const SENSORS = [
  ["power_w", "Power", "W", 1],
  ["sm_clock_mhz", "SM clock", "MHz", 1],
  ["memory_bytes", "GPU memory in use", "GB", 1e-9],
];

const duration = (us) =>
  us < 1e3 ? micros(us) : us < 1e6 ? `${digits(us / 1e3)} ms` : `${digits(us / 1e6)} s`;
const sumOf = (items, key) => items.reduce((sum, item) => sum + item[key], 0);
const wholePercent = (part, whole) => `${Math.round((100 * part) / (whole || 1))}%`;

/** "gemm" for "void lib::gemm<float, 4>(float*)". */
const bareName = (name) =>
  name
    .replace(/^void /, "")
    .replaceAll("(anonymous namespace)", "")
    .split(/[<(]/)[0]
    .split("::")
    .at(-1) || name;

function gpuVerdict(gpu, process) {
  const gain = gpu.most_gain_from_hiding_copies_us;
  return html(
    "li",
    {},
    `${process.label} leaves ${gpu.name} ${gpu.device} `,
    html("b", {}, `idle for ${wholePercent(gpu.idle_us, gpu.span_us)}`),
    ` of the ${duration(gpu.span_us)} from its first work to its last. `,
    gpu.copy_us > 0 && [
      `The GPU computes for ${duration(gpu.compute_us)} and copies for ${duration(gpu.copy_us)}, `,
      `${wholePercent(gpu.overlap_us, gpu.copy_us)} of that while computing. Hiding the copies could gain `,
      html("b", {}, `at most ${duration(gain)}`),
      ". ",
    ],
  );
}

function leaders(rows, noun) {
  const top = rows.filter((row) => row.in_top_90);
  const items = rows.slice(0, Math.min(12, Math.max(top.length, 5))).map((row) => ({
    name: bareName(row.name),
    detail: row.name,
    value: row.total_us,
    text: `${duration(row.total_us)}, ${wholePercent(row.share, 1)}`,
    colour: row.in_top_90 ? COLOURS[0] : GREY,
  }));
  return bars(`90% of the time is in ${top.length} of ${rows.length} ${noun}`, "total_us", items);
}

function activity(gpu) {
  const { step_us, compute, copy } = gpu.over_time;
  const series = (name, shares, colour) => ({
    name,
    colour,
    line: true,
    points: shares.map((share, i) => ({ x: (gpu.start_us + (i + 0.5) * step_us) / 1e6, y: 100 * share })),
  });
  return plot(`What ${gpu.name} ${gpu.device} does`, { name: "Seconds" }, { name: "% of the time" }, [
    series("Computing", compute, COLOURS[0]),
    series("Copying", copy, COLOURS[1]),
  ]);
}

const sensorPlots = (sensors) =>
  SENSORS.map(([key, title, unit, scale]) =>
    plot(
      title,
      { name: "Seconds" },
      { name: unit },
      sensors.map((gpu, i) => ({
        name: gpu.gpu,
        colour: colourOf(i),
        line: true,
        points: (gpu[key]?.samples ?? []).map(([x, y]) => ({ x, y: y * scale })),
      })),
    ),
  );

function eventsTable(title, rows) {
  const time = (name, key) => ({ name: `${name}, µs`, value: (row) => row[key] });
  const amounts = [
    ["Bytes", "bytes"],
    ["GB/s", "gb_per_s"],
    ["Faults", "faults"],
  ].filter(([, key]) => key in rows[0]);
  const shortName = ({ name }) => html("span", { title: name }, shortened(name.replace(/^void /, ""), 56));
  return table(
    title,
    [
      { name: "Name", value: (row) => row.name, show: shortName },
      { name: "Share", value: (row) => row.share, show: (row) => `${(100 * row.share).toFixed(1)}%` },
      time("Total", "total_us"),
      { name: "Count", value: (row) => row.count },
      time("Mean", "mean_us"),
      time("Median", "median_us"),
      time("Min", "min_us"),
      time("Max", "max_us"),
      time("Std dev", "stddev_us"),
      ...amounts.map(([name, key]) => ({ name, value: (row) => row[key] })),
    ],
    rows,
  );
}

function cpuTable({ cpu_counters, missing_cpu_counters }) {
  const columns = [
    { name: "Counter", value: (name) => name },
    { name: "Count", value: (name) => cpu_counters[name] },
    { name: "Why there is none", value: (name) => missing_cpu_counters[name] },
  ];
  return (
    Object.keys(cpu_counters).length > 0 &&
    table("The CPU, in user space", columns, Object.keys(cpu_counters))
  );
}

function traceSection(trace) {
  const isShared = trace.processes.length > 1;
  return changeable((change, place) => {
    const part = place ? trace.processes[place - 1] : trace,
      processes = (place ? [part] : trace.processes).slice(0, MOST_PROCESSES);
    const energy = trace.energy_j == null ? "" : `, while its GPUs drew ${digits(trace.energy_j)} J`;
    return html(
      "div",
      {},
      html(
        "p",
        {},
        html("code", {}, shortened(trace.command, 200)),
        ` ran for ${duration(trace.wall_us)}${energy}.`,
      ),
      trace.notes.map((note) => html("p", { class: "bad" }, `Note: ${note}`)),
      trace.values && valuesSection(trace.values),
      isShared &&
        chooser("Process", ["All processes", ...trace.processes.map((p) => p.label)], change, place),
      html(
        "ul",
        {},
        processes.map((process) => process.gpus.map((gpu) => gpuVerdict(gpu, process))),
        !place &&
          trace.processes.length > MOST_PROCESSES &&
          html("li", {}, "Choose one of the other processes above to see it."),
      ),
      html(
        "div",
        { class: "figures" },
        leaders(part.kernels, "kernels"),
        leaders(part.calls, "API calls"),
        processes.map((process) => process.gpus.map(activity)),
        sensorPlots(trace.sensors),
      ),
      Object.entries(TRACE_TABLES).map(
        ([key, title]) => part[key].length > 0 && eventsTable(title, part[key]),
      ),
      cpuTable(trace),
    );
  }, 0);
}
