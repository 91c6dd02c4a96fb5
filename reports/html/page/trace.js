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
const warnings = (notes) => notes.map((note) => warning(`Note: ${note}`));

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
    bold(`idle for ${wholePercent(gpu.idle_us, gpu.span_us)}`),
    ` of the ${duration(gpu.span_us)} from its first work to its last. `,
    gpu.copy_us > 0 && [
      `The GPU computes for ${duration(gpu.compute_us)} and copies for ${duration(gpu.copy_us)}, `,
      `${wholePercent(gpu.overlap_us, gpu.copy_us)} of that while computing. Hiding the copies could gain `,
      bold(`at most ${duration(gain)}`),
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
    text: `${duration(row.total_us)}, ${wholePercent(row.share)}`,
    colour: row.in_top_90 ? COLOURS[0] : GREY,
  }));
  return bars(`90% of the time is in ${top.length} of ${rows.length} ${noun}`, "total_us", items);
}

function activity(gpu) {
  const { step_us, compute, copy } = gpu.over_time;
  const point = (share, i) => ({ x: (gpu.start_us + (i + 0.5) * step_us) / 1e6, y: 100 * share });
  return plot(`What ${gpu.name} ${gpu.device} does`, { name: "Seconds" }, { name: "% of the time" }, [
    curve("Computing", COLOURS[0], compute.map(point)),
    curve("Copying", COLOURS[1], copy.map(point)),
  ]);
}

function sensorPlot(gpus, [key, title, unit, scale]) {
  const points = (gpu) => (gpu[key]?.samples ?? []).map(([x, y]) => ({ x, y: y * scale }));
  const series = gpus.map((gpu, i) => curve(gpu.gpu, colourOf(i), points(gpu)));
  return plot(title, { name: "Seconds" }, { name: unit }, series);
}

/** A table has those that its rows have a value for. */
const EVENT_COLUMNS = [
  ["name", "Name", (name) => html("span", { title: name }, shortened(name.replace(/^void /, ""), 56))],
  ["share", "Share", (share) => `${(100 * share).toFixed(1)}%`],
  ["total_us", "Total, µs"],
  ["count", "Count"],
  ["mean_us", "Mean, µs"],
  ["median_us", "Median, µs"],
  ["min_us", "Min, µs"],
  ["max_us", "Max, µs"],
  ["stddev_us", "Std dev, µs"],
  ["bytes", "Bytes"],
  ["gb_per_s", "GB/s"],
  ["faults", "Faults"],
].map(([key, name, show]) => ({ key, name, show, value: (row) => row[key] }));

function eventsTable(title, rows) {
  const columns = EVENT_COLUMNS.filter(({ key }) => rows.length > 0 && key in rows[0]);
  return columns.length > 0 && table(title, columns, rows);
}

function libraryTable(rows) {
  const detailed = (text, title) => html("span", { title }, shortened(text, 90));
  const facts = (row) => Object.entries(row.arguments).map(([key, value]) => `${key} = ${value}`);
  const kernels = (row) => row.kernels.map(({ name, count }) => `${count} × ${name}`).join("\n");
  const columns = [
    { name: "Call", value: (row) => row.name, show: (name, row) => detailed(name, facts(row).join("\n")) },
    { name: "Share", value: (row) => row.share, show: (share) => `${(100 * share).toFixed(1)}%` },
    { name: "On the GPU, µs", value: (row) => row.total_us },
    { name: "Count", value: (row) => row.count },
    { name: "On the host, µs", value: (row) => row.host_us },
    {
      name: "Kernels",
      value: kernels,
      show: (all, row) => detailed(row.kernels.map(({ name }) => bareName(name)).join(", "), all),
    },
  ];
  return rows.length > 0 && table("Library calls", columns, rows);
}

function cpuTable({ cpu_counters, missing_cpu_counters }) {
  const columns = [
    { name: "Counter", value: (name) => name },
    { name: "Count", value: (name) => cpu_counters[name] },
    { name: "Why there is none", value: (name) => missing_cpu_counters[name] },
  ];
  const names = Object.keys(cpu_counters);
  return names.length > 0 && table("The CPU, in user space", columns, names);
}

function traceSection(trace) {
  const energy = trace.energy_j == null ? "" : `, while its GPUs drew ${digits(trace.energy_j)} J`;
  return chosenBy("Process", ["All processes", ...trace.processes.map((p) => p.label)], (place, list) => {
    const part = place ? trace.processes[place - 1] : trace,
      processes = (place ? [part] : trace.processes).slice(0, MOST_PROCESSES);
    const verdicts = processes.map((process) => process.gpus.map((gpu) => gpuVerdict(gpu, process)));
    const isCut = !place && trace.processes.length > MOST_PROCESSES;
    return div(
      paragraph(code(shortened(trace.command, 200)), ` ran for ${duration(trace.wall_us)}${energy}.`),
      warnings(trace.notes),
      trace.values && valuesSection(trace.values),
      trace.processes.length > 1 && list,
      html("ul", {}, verdicts, isCut && html("li", {}, "Choose one of the other processes above to see it.")),
      figures(
        leaders(part.kernels, "kernels"),
        leaders(part.calls, "API calls"),
        processes.map((process) => process.gpus.map(activity)),
        SENSORS.map((sensor) => sensorPlot(trace.sensors, sensor)),
      ),
      processes.map((process) => process.gpus.map(gapsTable)),
      flameGraphs(trace.flame_graphs?.filter((graph) => !place || graph.process === part.label)),
      libraryTable(part.library_calls),
      Object.entries(TRACE_TABLES).map(([key, title]) => eventsTable(title, part[key])),
      cpuTable(trace),
    );
  });
}
