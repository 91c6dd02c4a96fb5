// The page for traces, which sets several side by side.

const gpuSum = (trace, key) =>
  sumOf(
    trace.processes.flatMap((process) => process.gpus),
    key,
  );
const TRACE_TOTALS = [
  ["Wall", (trace) => trace.wall_us],
  ["Computing", (trace) => gpuSum(trace, "compute_us")],
  ["Copying", (trace) => gpuSum(trace, "copy_us")],
  ["GPU idle", (trace) => gpuSum(trace, "idle_us")],
  ["In API calls", (trace) => sumOf(trace.calls, "total_us")],
];

/** The one number that sets the traces' commands apart, such as a problem's size. */
function varyingNumber(traces) {
  const numbers = traces.map(({ command }) => (command.match(/\d+(\.\d+)?(e\d+)?/g) ?? []).map(Number));
  if (numbers.some((own) => own.length !== numbers[0].length)) return null;
  const columns = numbers[0]
    .map((_, i) => numbers.map((own) => own[i]))
    .filter((column) => new Set(column).size > 1);
  return columns.length === 1 ? columns[0] : null;
}

function tracesCompared(traces, nameOf) {
  const sizes = varyingNumber(traces);
  const over = (title, lines) =>
    plot(
      title,
      { name: sizes ? "The number that varies in the command" : "Trace", log: !!sizes, whole: !sizes },
      { name: "Time, ms", log: true },
      lines.map(([name, timeOf], i) => {
        const point = (trace, place) => ({
          x: sizes?.[place] ?? place + 1,
          y: timeOf(trace) / 1e3,
          tip: () => nameOf(trace),
        });
        const points = sorted(
          traces.map(point).filter(({ y }) => y > 0),
          ({ x }) => x,
        );
        return { name, colour: colourOf(i), line: true, dots: true, points };
      }),
    );
  /** For each name in a table, its total in each trace. The longest come first. */
  const totalsOf = (key) => {
    const rows = traces.flatMap((trace) => trace[key].map((row) => ({ ...row, trace })));
    return sorted(
      grouped(rows, (row) => row.name),
      ([, own]) => -sumOf(own, "total_us"),
    ).map(([name, own]) => [name, (trace) => own.find((row) => row.trace === trace)?.total_us]);
  };
  const totalsTable = (key) =>
    totalsOf(key).length > 0 &&
    table(
      `${TRACE_TABLES[key]}: total µs in each trace`,
      [
        {
          name: "Name",
          value: ([name]) => name,
          show: ([name]) => html("span", { title: name }, shortened(name, 100)),
        },
        ...traces.map((trace) => ({ name: nameOf(trace), value: ([, timeOf]) => timeOf(trace) })),
      ],
      totalsOf(key),
    );
  return [
    table(
      "Traces",
      [
        { name: "Trace", value: nameOf },
        { name: "Command", value: (trace) => trace.command, show: (trace) => shortened(trace.command, 40) },
        ...TRACE_TOTALS.map(([name, timeOf]) => ({
          name: `${name}, ms`,
          value: (trace) => timeOf(trace) / 1e3,
        })),
        { name: "Energy, J", value: (trace) => trace.energy_j },
      ],
      traces,
    ),
    html(
      "div",
      { class: "figures" },
      over("Where the time goes", TRACE_TOTALS),
      over(
        "The longest kernels",
        totalsOf("kernels")
          .slice(0, 6)
          .map(([name, timeOf]) => [bareName(name), timeOf]),
      ),
    ),
    ["kernels", "copies"].map(totalsTable),
  ];
}

function tracesPage(traces) {
  if (traces.length === 1) return [html("h1", {}, "Trace"), traceSection(traces[0])];
  const shortName = folderNamer(traces.map(({ trace }) => trace)),
    nameOf = ({ trace }) => shortName(trace);
  return [
    html("h1", {}, "Traces compared"),
    tracesCompared(traces, nameOf),
    changeable(
      (change, place) =>
        html(
          "div",
          {},
          html("h2", {}, "Trace ", chooser("Trace", traces.map(nameOf), change, place)),
          traceSection(traces[place]),
        ),
      0,
    ),
  ];
}
