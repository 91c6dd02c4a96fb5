// The page for runs of `tune`.

const NO_RESULT = { finalists: [], baselines: [], pareto_front: [], objective_metrics: [], notes: [] };

function runsPage(data) {
  const runs = [...new Set(data.problems.map((p) => p.run))];
  const nameOf = runs.length === 1 ? () => "" : folderNamer(runs);
  const problems = [...grouped(data.problems, (p) => p.name).values()].flat().map((p) => ({
    ...NO_RESULT,
    ...p,
    run: nameOf(p.run),
    title: runs.length === 1 ? p.name : `${p.name} in ${nameOf(p.run)}`,
  }));
  const origins = new Set(
    problems
      .filter((p) => p.device)
      .map(
        (p) =>
          (p.run && `${p.run}: `) +
          (p.replayed
            ? `Replayed from a recording made on ${p.device}; nothing ran on a GPU`
            : `Tuned on ${p.device} with ${p.compiler}`),
      ),
  );

  const details = html("div", {}),
    list = chooser(
      "Problem",
      problems.map((p) => p.title),
      open,
    );
  function open(place) {
    list.selectedIndex = place;
    details.replaceChildren(problemSection(problems[place]));
  }
  if (problems.length) open(0);
  return [
    html("h1", {}, "Tuning report"),
    [...origins].map((origin) => html("p", { class: "faint" }, origin)),
    winnersTable(problems, open),
    html("div", { class: "figures" }, speedUps(problems), roofline(problems), sweeps(problems)),
    html("h2", { id: "problem" }, "Problem ", list),
    details,
  ];
}
