// What the report says of one problem.

const TIME_AXIS = { name: "Time, µs", log: true };

/** Unpacks the rows of report_data.cpp. */
function trialsOf(problem) {
  return problem.rows.map(([place, status, time, values, readings, message], i) => ({
    number: i + 1,
    family: problem.families[place],
    status,
    time,
    values,
    readings,
    message,
  }));
}
const settingsText = (names, values) => names.map((name, i) => `${name}=${values[i]}`).join(" ");
const trialText = (trial) => `${trial.family.name} ${settingsText(trial.family.params, trial.values)}`;
const placingText = ({ family, params }) =>
  `${family} ${settingsText(Object.keys(params), Object.values(params))}`;
const trialPoint = (trial, x) => ({
  x,
  y: trial.time,
  tip: () => `${trialText(trial)}: ${micros(trial.time)}`,
});

/** Dots in each family's colour, for the trials that have an x. */
function familySeries(problem, families, xOf) {
  return [...families].map(([family, own]) => ({
    name: family.name,
    colour: colourOf(problem.families.indexOf(family)),
    dots: true,
    points: own.filter((trial) => xOf(trial) != null).map((trial) => trialPoint(trial, xOf(trial))),
  }));
}

function ladder(problem, families) {
  // The race counts, where there was one: a trial's few laps may have been lucky.
  const timeOf = (family, own) =>
    problem.finalists.find((each) => each.family === family.name)?.time_us ??
    least(own, (trial) => trial.time).time;
  const rungs = [
    ...[...families].map(([family, own]) => ({
      name: family.name,
      time: timeOf(family, own),
      colour: colourOf(problem.families.indexOf(family)),
    })),
    ...problem.baselines.map(({ name, time_us }) => ({ name, time: time_us, colour: GREY })),
  ];
  if (rungs.length < 2) return null;
  const slowest = least(rungs, (rung) => -rung.time).time;
  const item = (rung) => ({
    ...rung,
    value: slowest / rung.time,
    text: `${micros(rung.time)}, ${digits(slowest / rung.time)}x`,
  });
  return bars(
    "The best of each family, against the slowest",
    "times as fast as the slowest",
    sorted(rungs, (rung) => -rung.time).map(item),
  );
}

function bestSoFar(problem, families, passed) {
  const steps = [];
  for (const trial of passed) {
    const best = steps.at(-1)?.y ?? Infinity;
    if (trial.time >= best) continue;
    if (steps.length) steps.push({ x: trial.number, y: best });
    steps.push({ x: trial.number, y: trial.time });
  }
  if (steps.length) steps.push({ x: problem.rows.length, y: steps.at(-1).y });
  const line = { name: "Best so far", colour: "currentColor", line: true, points: steps };
  return plot("The search", { name: "Trial" }, TIME_AXIS, [
    ...familySeries(problem, families, (trial) => trial.number),
    line,
  ]);
}

/** Only the finalists have counters, unless the config asked for more. */
function timeAgainst(problem, families, first, title = "Time against", more = () => []) {
  if (!problem.metrics.includes(first)) return null;
  return changeable((change, place) => {
    const name = problem.metrics[place],
      series = familySeries(problem, families, (trial) => trial.readings[place]);
    return plot(
      title,
      { name },
      TIME_AXIS,
      [...series, ...more(name)],
      chooser("Metric", problem.metrics, change, place),
    );
  }, problem.metrics.indexOf(first));
}

function paretoFront(problem, families) {
  if (!problem.pareto_front.length) return null;
  const front = (name) => [
    {
      name: "Pareto front",
      colour: "currentColor",
      line: true,
      dots: true,
      points: problem.pareto_front
        .filter((member) => member.metrics[name] != null)
        .map((member) => ({ x: member.metrics[name], y: member.time_us, tip: () => placingText(member) })),
    },
  ];
  const first = [...problem.objective_metrics, "energy_j", "registers"].find((name) =>
    problem.metrics.includes(name),
  );
  return timeAgainst(problem, families, first, "The Pareto front: time against", front);
}

/** For each parameter that varies, the share of the variance of log time that its value explains beyond chance. */
function importances(family, own) {
  const mean = (trials) => trials.reduce((sum, trial) => sum + Math.log(trial.time), 0) / trials.length;
  const squares = (trials, centre) =>
    trials.reduce((sum, trial) => sum + (Math.log(trial.time) - centre) ** 2, 0);
  const variance = squares(own, mean(own)) / (own.length - 1);
  return family.params
    .flatMap((name, place) => {
      const groups = [...grouped(own, (trial) => trial.values[place]).values()];
      if (groups.length < 2 || groups.length === own.length || !(variance > 1e-12)) return [];
      const left =
        groups.reduce((sum, group) => sum + squares(group, mean(group)), 0) / (own.length - groups.length);
      return [{ name, place, value: Math.max(0, 1 - left / variance) }];
    })
    .sort((a, b) => b.value - a.value);
}

function parameterMap(own, ranked) {
  if (ranked.length < 2) return null;
  return changeable(
    (change, [across, down]) => {
      const x = ranked[across],
        y = ranked[down],
        names = ranked.map(({ name }) => name);
      const cells = [
        ...grouped(own, ({ values }) => JSON.stringify([values[x.place], values[y.place]])).values(),
      ].map((group) => {
        const { values, time } = least(group, (trial) => trial.time);
        return { x: values[x.place], y: values[y.place], time };
      });
      return heatMap(
        "Heat map",
        x.name,
        y.name,
        cells,
        chooser("Across", names, (next) => change([next, down]), across),
        chooser("Down", names, (next) => change([across, next]), down),
      );
    },
    [0, 1],
  );
}

function parameterFigures(families) {
  const fastestFirst = sorted([...families], ([, own]) => least(own, (trial) => trial.time).time);
  const choices = fastestFirst
    .map(([family, own]) => ({ family, own, ranked: importances(family, own) }))
    .filter(({ ranked }) => ranked.length);
  if (!choices.length) return null;
  return changeable((change, place) => {
    const { own, ranked } = choices[place];
    const items = ranked.map((item) => ({
      ...item,
      text: `${Math.round(100 * item.value)}%`,
      colour: COLOURS[0],
    }));
    const list = chooser(
      "Family",
      choices.map(({ family }) => family.name),
      change,
      place,
    );
    return html(
      "div",
      { class: "figures" },
      bars("What each parameter explains of the times", "share", items, null, list),
      parameterMap(own, ranked),
    );
  }, 0);
}

function rejections(trials) {
  const groups = [
    ...grouped(
      trials.filter((trial) => trial.status !== "ok"),
      (trial) => trial.status,
    ),
  ];
  return (
    groups.length > 0 && [
      html("h3", {}, "Candidates that did not pass"),
      groups.map(([status, own]) => [
        html("p", {}, html("b", {}, `${own.length} ${status}`), `, such as ${trialText(own[0])}`),
        html("pre", { class: "faint" }, own[0].message),
      ]),
    ]
  );
}

function trialsTable(problem, trials) {
  return table(
    "Trials",
    [
      { name: "Trial", value: (trial) => trial.number },
      { name: "Status", value: (trial) => trial.status },
      { name: "Time, µs", value: (trial) => (trial.status === "ok" ? trial.time : null) },
      { name: "Candidate", value: trialText, show: trialText },
      ...problem.metrics.map((name, place) => ({ name, value: (trial) => trial.readings[place] })),
      { name: "Message", value: (trial) => trial.message },
    ],
    trials,
    2,
  );
}

const isStale = ({ finished, trials, rows }) =>
  finished && Object.values(trials).reduce((a, b) => a + b) !== rows.length;

function headline(problem) {
  const { best } = problem,
    tried =
      `${problem.rows.length} trials` +
      (problem.finished ? ` of ${digits(problem.candidates)} candidates` : "");
  const facts = best && [
    `${micros(best.time_us)} with a spread of ${micros(best.spread_us)}`,
    best.cache && `${best.cache} cache`,
    best.packs_weights && "weights packed once, outside the timer",
    `checked against: ${problem.checked_against}`,
  ];
  return [
    best
      ? html("p", {}, html("b", {}, placingText(best)))
      : html("pre", { class: "bad" }, problem.error ?? "This search is unfinished."),
    html("p", { class: "faint" }, [...(facts ?? []), tried].filter(Boolean).join(" · ")),
    isStale(problem) &&
      html(
        "p",
        { class: "bad" },
        "The search went on after this race, and was interrupted. Resume it to hold the race again.",
      ),
    problem.notes.map((note) => html("p", {}, `Note: ${note}`)),
  ];
}

function keptProfile({ profile, best, replayed }) {
  if (profile) return [html("h2", {}, `Profiled on ${profile.device}`), profileSection(profile)];
  const hint = [
    "For a diagnosis and the annotated source here, run ",
    html("code", {}, "tilesmith profile RUN --lines"),
    ".",
  ];
  return best && !replayed && html("p", { class: "faint" }, hint);
}

function problemSection(problem) {
  const trials = trialsOf(problem),
    passed = trials.filter((trial) => trial.status === "ok");
  const families = grouped(passed, (trial) => trial.family);
  const occupancy = problem.metrics.includes("occupancy") ? "occupancy" : "theoretical_occupancy";
  const scatters = [occupancy, "load_efficiency", "divergence", "registers"].map((name) =>
    timeAgainst(problem, families, name),
  );
  return html(
    "div",
    {},
    headline(problem),
    html(
      "div",
      { class: "figures" },
      ladder(problem, families),
      bestSoFar(problem, families, passed),
      paretoFront(problem, families),
      scatters,
    ),
    parameterFigures(families),
    rejections(trials),
    keptProfile(problem),
    trialsTable(problem, trials),
  );
}
