// The page for runs of `tune`.

const NO_RESULT = { finalists: [], baselines: [], pareto_front: [], objective_metrics: [], notes: [] };

function originText({ run, replayed, device, compiler }) {
  const origin = replayed
    ? `Replayed from a recording made on ${device}; nothing ran on a GPU`
    : `Tuned on ${device} with ${compiler}`;
  return run ? `${run}: ${origin}` : origin;
}

function runsPage(data) {
  const runs = distinct(data.problems.map((p) => p.run));
  const nameOf = runs.length === 1 ? () => "" : folderNamer(runs);
  const byName = grouped(data.problems, (p) => p.name).flatMap(([, own]) => own);
  const problems = byName.map((p) => ({
    ...NO_RESULT,
    ...p,
    run: nameOf(p.run),
    title: runs.length === 1 ? p.name : `${p.name} in ${nameOf(p.run)}`,
  }));
  const origins = distinct(problems.filter((p) => p.device).map(originText));

  const titles = problems.map((p) => p.title);
  const details = div(),
    list = chooser("Problem", titles, open);
  function open(place) {
    list.selectedIndex = place;
    details.replaceChildren(problemSection(problems[place]));
  }
  if (problems.length) open(0);
  return [
    html("h1", {}, "Tuning report"),
    origins.map((origin) => faint(origin)),
    networksSection(problems, open),
    winnersTable(problems, open),
    figures(speedUps(problems), roofline(problems), sweeps(problems)),
    html("h2", { id: "problem" }, "Problem ", list),
    details,
  ];
}
