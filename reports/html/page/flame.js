// What the report says of the host: its sampled stacks, and what it did while the GPU was idle.

const FLAME_WIDTH = 1130,
  FLAME_ROW = 17;

/** Gives each frame its `start`. A frame's callees follow it in the list. */
function placedFrames(frames) {
  const next = [0];
  return frames.map((frame) => {
    const start = next[frame.depth];
    next[frame.depth] += frame.total_us;
    next[frame.depth + 1] = start;
    return { ...frame, start };
  });
}

/** Warm for a function that mostly ran, and blue for one that mostly waited. Each file has its own shade. */
function flameColour({ file, total_us, waiting_us }) {
  const shade = [...file].reduce((hash, letter) => (31 * hash + letter.charCodeAt(0)) % 41, 0);
  return 2 * waiting_us > total_us ? `hsl(${190 + shade} 60% 76%)` : `hsl(${10 + shade} 85% 70%)`;
}

function flameGraph(graph, controls) {
  const frames = placedFrames(graph.frames),
    whole = { start: 0, total_us: graph.total_us };
  const rows = frames.map((frame) => [frame.depth, frame.function, frame.total_us, frame.waiting_us]);
  return changeable(whole, (zoom, view) => {
    const xOf = (us) => FLAME_WIDTH * Math.min(1, Math.max(0, (us - view.start) / view.total_us));
    const widthOf = (frame) => xOf(frame.start + frame.total_us) - xOf(frame.start);
    const shown = frames.filter((frame) => widthOf(frame) >= 1);
    const boxes = shown.map((frame) => {
      const x = xOf(frame.start),
        y = FLAME_ROW * frame.depth,
        width = widthOf(frame);
      const time = `${duration(frame.total_us)}, ${wholePercent(frame.total_us, graph.total_us)}`;
      const name = /^[<[]/.test(frame.function) ? frame.function : bareName(frame.function);
      return svg(
        "g",
        { cursor: "pointer", onclick: () => zoom(frame) },
        tip(`${frame.function}\n${frame.file}\n${time}`),
        svg("rect", { x, y, width: width - 0.5, height: FLAME_ROW - 1, fill: flameColour(frame) }),
        width > 30 &&
          label(x + 3, y + 12, shortened(name, Math.floor(width / 7.5)), "start", { fill: "#1f2328" }),
      );
    });
    const height = FLAME_ROW * (1 + shown.reduce((depth, frame) => Math.max(depth, frame.depth), 0));
    const reset = view !== whole && button(() => zoom(whole), "Show all");
    const heading = ["depth", "function", "total_us", "waiting_us"];
    return figure(
      "Flame graph of the host",
      height,
      boxes,
      [heading, ...rows],
      [controls, reset],
      FLAME_WIDTH,
    );
  });
}

function flameGraphs(graphs = []) {
  const labels = graphs.map(
    ({ process, language }) => `${process}: ${language === "python" ? "Python" : "native"}`,
  );
  return (
    graphs.length > 0 &&
    div(
      html("h3", {}, "Where the host's time goes"),
      faint("Callers stand above what they call. Blue functions mostly wait. Click one to widen it."),
      chosenBy("Stacks", labels, (place, list) =>
        html("div", { class: "tall" }, flameGraph(graphs[place], list)),
      ),
    )
  );
}

function gapsTable(gpu) {
  const named = (name) => name && html("span", { title: name }, shortened(name, 40));
  const columns = [
    { name: "Idle, µs", value: (gap) => gap.duration_us },
    { name: "From, s", value: (gap) => gap.start_us / 1e6 },
    { name: "Host function", value: (gap) => gap.function ?? "(no sample)", show: named },
    { name: "Place", value: (gap) => gap.place },
    { name: "Share", value: (gap) => gap.share, show: (share) => share != null && wholePercent(share) },
    {
      name: "Called from",
      value: (gap) => gap.callers?.map((caller) => caller.function).join(" < "),
      show: named,
    },
    { name: "Inside", value: (gap) => gap.inside, show: named },
  ];
  const gaps = gpu.longest_gaps ?? [];
  return gaps.length > 0 && table(`The longest idle gaps of ${gpu.name} ${gpu.device}`, columns, gaps);
}
