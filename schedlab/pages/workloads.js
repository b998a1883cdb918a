// Draws a row for each workload: its figures, its desired and serving replicas over time, and its refusals.
const ROW_HEIGHT = 54;
// A shortfall is drawn at least this many pixels wide, so that a short one can be seen.
const MIN_SHORTFALL_WIDTH = 2;

// Return the periods {from, to, desired, serving} of a workload that overlap a range of time.
// A point is [from, until, desired and serving at the worst moment in between, desired and serving afterwards].
function periodsOf(workload, run, range) {
  return workload.points
    .flatMap(([from, until, worstDesired, worstServing, desired, serving], position) => [
      ...(from < until ? [{ from, to: until, desired: worstDesired, serving: worstServing }] : []),
      { from: until, to: workload.points[position + 1]?.[0] ?? run.end, desired, serving },
    ])
    .filter(({ from, to }) => from <= range[1] && to >= range[0])
    .map((period) => (workload.hasKnownSizes ? period : { ...period, desired: null }));
}

function workloadPlot(workload, axis) {
  const { run, range, x, timeAt } = axis;
  const periods = periodsOf(workload, run, range);
  const top = Math.max(1, ...periods.map(({ desired, serving }) => Math.max(desired, serving)));
  const y = valueScale(top, ROW_HEIGHT);
  const box = (left, right, low, high) => `M${left} ${y(low)}V${y(high)}H${right}V${y(low)}z`;
  const serving = periods.map((period) => box(x(period.from), x(period.to), 0, period.serving));
  const desired = periods.map((period, position) => `${position ? "L" : "M"}${x(period.from)} ${y(period.desired)}H${x(period.to)}`);
  // One missing replica of a thousand is drawn as a tenth of the height.
  const missing = (period) => box(
    x(period.from), Math.max(x(period.to), x(period.from) + MIN_SHORTFALL_WIDTH),
    Math.max(0, Math.min(period.serving, period.desired - top / 10)), period.desired);
  const short = periods.filter((period) => period.serving < period.desired);
  const isStarting = (period) => workload.firstFullAt !== null && period.from < workload.firstFullAt;

  function showValues(event) {
    const at = timeAt(event);
    const period = periods.findLast(({ from }) => from <= at);
    showTooltip(event, `at ${at.toFixed(3)}s`, period ? `${period.serving} serving, ${period.desired ?? "an unknown number"} desired` : "not created yet");
  }

  const label = `Availability of ${shortName(workload.name)}`;
  return svg("svg", { width: axis.width, height: ROW_HEIGHT, role: "img", "aria-label": label, onpointermove: showValues },
    svg("path", { class: "serving", d: serving.join("") }),
    svg("path", { class: "starting", d: short.filter(isStarting).map(missing).join("") }),
    svg("path", { class: "missing", d: short.filter((period) => !isStarting(period)).map(missing).join("") }),
    chartFrame(axis, { top, height: ROW_HEIGHT, format: formatInteger }),
    workload.hasKnownSizes && svg("path", { class: "line desired", d: desired.join("") }));
}

function workloadRow(workload, axis, storyLink) {
  return h("div", { class: `workload ${workload.tone}` },
    h("p", {},
      h("b", {}, storyLink(shortName(workload.name), { workload: workload.name })), " ",
      h("span", { class: "quiet" }, workload.kind), " ",
      h("span", { class: "figures" }, workload.text)),
    workloadPlot(workload, axis),
    workload.refusals.map((text) => h("p", { class: "finding warning" }, text)));
}

const workloadLegend = () => [
  h("span", { class: "key" }, h("i", { class: "desired" }), "desired"),
  ...["serving", "starting", "missing"].map((name) => h("span", { class: "key" }, h("i", { class: name }), name)),
];
