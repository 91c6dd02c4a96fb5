// The page for `compare-strategies`.

function curvesPage({ curves }) {
  const strategies = [...new Set(curves.map((point) => point.strategy))];
  const chart = (points, axisName) => {
    const series = [
      ...grouped(
        points.filter((point) => point.axis === axisName),
        (point) => point.strategy,
      ),
    ].map(([name, own]) => ({
      name,
      colour: colourOf(strategies.indexOf(name)),
      line: true,
      points: own.map((point) => ({ x: point.after, y: point.mean })),
    }));
    return plot(
      `By ${axisName}`,
      { name: axisName, log: true },
      { name: "Mean share of the optimum" },
      series,
    );
  };
  return [
    html("h1", {}, "Strategies compared"),
    html("p", { class: "faint" }, "Replayed from recordings; nothing ran on a GPU"),
    [...grouped(curves, (point) => point.space)].map(([space, points]) => [
      html("h2", {}, space),
      html("p", { class: "faint" }, `The optimum is ${micros(points[0].optimum_us)}.`),
      html("div", { class: "figures" }, chart(points, "trials"), chart(points, "seconds")),
    ]),
  ];
}
