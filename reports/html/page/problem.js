// What the report says of one problem.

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
const fastestOf = (trials) => least(trials, (trial) => trial.time);

/** Dots in each family's colour, for the trials that have an x. */
function familySeries(families, xOf) {
  const tip = (trial) => () => `${trialText(trial)}: ${micros(trial.time)}`;
  const point = (trial) => ({ x: xOf(trial), y: trial.time, tip: tip(trial) });
  const hasX = (trial) => xOf(trial) != null;
  return families.map(({ name, colour, own }) => scatter(name, colour, own.filter(hasX).map(point)));
}

function ladder(problem, families) {
  // The race counts, where there was one: a trial's few laps may have been lucky.
  const timeOf = ({ name, own }) =>
    problem.finalists.find((each) => each.family === name)?.time_us ?? fastestOf(own).time;
  const rungs = [
    ...families.map((family) => ({ ...family, time: timeOf(family) })),
    ...problem.baselines.map(({ name, time_us }) => ({ name, time: time_us, colour: GREY })),
  ];
  if (rungs.length < 2) return null;
  const slowest = greatest(rungs, (rung) => rung.time).time;
  const items = sorted(rungs, (rung) => -rung.time).map((rung) => ({
    ...rung,
    value: slowest / rung.time,
    text: `${micros(rung.time)}, ${digits(slowest / rung.time)}x`,
  }));
  return bars("The best of each family, against the slowest", "times as fast as the slowest", items);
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
  const dots = familySeries(families, (trial) => trial.number);
  const line = curve("Best so far", "currentColor", steps);
  return plot("The search", { name: "Trial" }, TIME_AXIS, [...dots, line]);
}

/** Only the finalists have counters, unless the config asked for more. */
function timeAgainst(problem, families, first, title = "Time against", more = () => []) {
  if (!problem.metrics.includes(first)) return null;
  const draw = (place, list) => {
    const name = problem.metrics[place],
      series = familySeries(families, (trial) => trial.readings[place]);
    return plot(title, { name }, TIME_AXIS, series.concat(more(name)), list);
  };
  return chosenBy("Metric", problem.metrics, draw, problem.metrics.indexOf(first));
}

function paretoFront(problem, families) {
  if (!problem.pareto_front.length) return null;
  const front = (name) => {
    const point = (member) => ({
      x: member.metrics[name],
      y: member.time_us,
      tip: () => placingText(member),
    });
    const members = problem.pareto_front.filter((member) => member.metrics[name] != null);
    return dottedCurve("Pareto front", "currentColor", members.map(point));
  };
  const first = [...problem.objective_metrics, "energy_j", "registers"].find((name) =>
    problem.metrics.includes(name),
  );
  return timeAgainst(problem, families, first, "The Pareto front: time against", front);
}

/** For each parameter that varies, the share of the variance of log time that its value explains beyond chance. */
function importances({ params, own }) {
  const squares = (trials) => {
    const mean = sum(trials, (trial) => Math.log(trial.time)) / trials.length;
    return sum(trials, (trial) => (Math.log(trial.time) - mean) ** 2);
  };
  const variance = squares(own) / (own.length - 1);
  const shares = params.flatMap((name, place) => {
    const groups = grouped(own, (trial) => trial.values[place]);
    if (groups.length < 2 || groups.length === own.length || !(variance > 1e-12)) return [];
    const left = sum(groups, ([, group]) => squares(group)) / (own.length - groups.length);
    return [{ name, place, value: Math.max(0, 1 - left / variance) }];
  });
  return sorted(shares, (share) => -share.value);
}

function parameterMap(own, ranked) {
  if (ranked.length < 2) return null;
  const names = ranked.map(({ name }) => name);
  return changeable([0, 1], (change, [across, down]) => {
    const cellOf = ({ values }) => ({ x: values[ranked[across].place], y: values[ranked[down].place] });
    const groups = grouped(own, (trial) => JSON.stringify(cellOf(trial)));
    const cells = groups.map(([, group]) => ({ ...cellOf(group[0]), time: fastestOf(group).time }));
    return heatMap("Heat map", names[across], names[down], cells, [
      chooser("Across", names, (next) => change([next, down]), across),
      chooser("Down", names, (next) => change([across, next]), down),
    ]);
  });
}

function parameterFigures(families) {
  const choices = sorted(families, ({ own }) => fastestOf(own).time)
    .map((family) => ({ ...family, ranked: importances(family) }))
    .filter(({ ranked }) => ranked.length);
  if (!choices.length) return null;
  const names = choices.map(({ name }) => name);
  return chosenBy("Family", names, (place, list) => {
    const { own, ranked } = choices[place];
    const items = ranked.map((item) => ({ ...item, text: wholePercent(item.value), colour: COLOURS[0] }));
    const shares = bars("What each parameter explains of the times", "share", items, null, list);
    return figures(shares, parameterMap(own, ranked));
  });
}

function rejections(trials) {
  const failed = trials.filter((trial) => trial.status !== "ok");
  const examples = grouped(failed, (trial) => trial.status).map(([status, own]) => [
    paragraph(bold(`${own.length} ${status}`), `, such as ${trialText(own[0])}`),
    html("pre", { class: "faint" }, own[0].message),
  ]);
  return failed.length > 0 && [html("h3", {}, "Candidates that did not pass"), examples];
}

function trialsTable(problem, trials) {
  const columns = [
    { name: "Trial", value: (trial) => trial.number },
    { name: "Status", value: (trial) => trial.status },
    { name: "Time, µs", value: (trial) => (trial.status === "ok" ? trial.time : null) },
    { name: "Candidate", value: trialText, show: (whole) => whole },
    ...problem.metrics.map((name, place) => ({ name, value: (trial) => trial.readings[place] })),
    { name: "Message", value: (trial) => trial.message },
  ];
  return table("Trials", columns, trials, 2);
}

const isStale = ({ finished, trials, rows }) =>
  finished && sum(Object.values(trials), Number) !== rows.length;

function headline(problem) {
  const { best } = problem,
    tried =
      counted(problem.rows.length, "trial") +
      (problem.finished
        ? ` of ${digits(problem.candidates)} ${plural(problem.candidates, "candidate")}`
        : "");
  const facts = best && [
    `${micros(best.time_us)} with a spread of ${micros(best.spread_us)}`,
    best.cache && `${best.cache} cache`,
    best.packs_weights && "weights packed once, outside the timer",
    `checked against: ${problem.checked_against}`,
  ];
  return [
    best
      ? paragraph(bold(placingText(best)))
      : html("pre", { class: "bad" }, problem.error ?? "This search is unfinished."),
    faint([...(facts ?? []), tried].filter(Boolean).join(" · ")),
    isStale(problem) &&
      warning("The search went on after this race, and was interrupted. Resume it to hold the race again."),
    problem.notes.map((note) => paragraph(`Note: ${note}`)),
  ];
}

function keptProfile({ profile, best, replayed }) {
  if (profile) return [html("h2", {}, `Profiled on ${profile.device}`), profileSection(profile)];
  const command = code("tilesmith profile RUN --lines");
  return best && !replayed && faint("For a diagnosis and the annotated source here, run ", command, ".");
}

function problemSection(problem) {
  const trials = trialsOf(problem),
    passed = trials.filter((trial) => trial.status === "ok");
  const families = grouped(passed, (trial) => trial.family).map(([family, own]) => ({
    ...family,
    own,
    colour: colourOf(problem.families.indexOf(family)),
  }));
  const occupancy = problem.metrics.includes("occupancy") ? "occupancy" : "theoretical_occupancy";
  const scatters = [occupancy, "load_efficiency", "divergence", "registers"].map((name) =>
    timeAgainst(problem, families, name),
  );
  return div(
    headline(problem),
    figures(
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
