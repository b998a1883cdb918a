// The charts over time. All share one axis, and across runs one scale.
const [BLUE, ORANGE, GREEN, PURPLE, RED, TEAL, BROWN, GREY] = "blue orange green purple red teal brown grey"
  .split(" ").map((name) => `var(--${name})`);
const LEFT = 52, RIGHT = 14, HEIGHT = 78, BARS = 120;

const CHARTS = [
  { title: "Pods", lines: [["running", "running", GREEN], ["starting", "bound, starting", BLUE], ["waiting", "no node yet", ORANGE]] },
  { title: "Queues", lines: [["active", "active", BLUE], ["backoff", "backoff", PURPLE], ["unschedulable", "unschedulable", ORANGE], ["gated", "gated", GREY]] },
  { title: "Binding", lines: [["assumed", "assumed, unconfirmed", TEAL], ["inFlight", "binds in flight", BROWN]] },
  { title: "Watch lag", kind: "samples", format: duration },
  { title: "Conflicts and evictions", kind: "counts", lines: [["conflicts", "conflicts", RED], ["evictions", "evictions", PURPLE]] },
  { title: "Requested of allocatable", format: (value) => `${brief(value)}%`, least: 100, lines: [["cpu", "CPU", BLUE], ["memory", "memory", TEAL]] },
];

function linesOf(chart, run) {
  const colours = [BLUE, ORANGE, GREEN, PURPLE, RED, TEAL, BROWN, GREY];
  const shards = Object.keys(run.series.points).filter((name) => name.startsWith("lag "));
  const lines = chart.lines ?? shards.sort((a, b) => a.localeCompare(b, "en", { numeric: true }))
    .map((name, index) => [name, name.slice(4), colours[index % colours.length]]);
  return lines.map(([name, label, colour]) => ({ label, colour, points: run.series.points[name] ?? [] }))
    .filter((line) => line.points.length || line.label !== "gated");
}

// The points to draw between two times. Counts are summed into bars, and a level begins where it stood.
function visible(chart, line, [from, to]) {
  const inside = line.points.filter(([at]) => from <= at && at <= to);
  if (chart.kind === "samples") return inside;
  if (!chart.kind) {
    const before = line.points.findLast(([at]) => at < from)?.[2] ?? 0;
    return [[from, before, before], ...inside];
  }
  const width = (to - from) / BARS, sums = new Map();
  for (const [at, count] of inside) {
    const bar = Math.min(BARS - 1, Math.floor((at - from) / width));
    sums.set(bar, (sums.get(bar) ?? 0) + count);
  }
  return [...sums].map(([bar, sum]) => [from + bar * width, sum]);
}

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((step) => step * unit >= value * 0.999);
}

function ceilingOf(chart, runs, range) {
  let most = chart.least ?? (chart.kind === "samples" ? 0.01 : 2);
  for (const line of runs.flatMap((run) => linesOf(chart, run)))
    for (const [, value] of visible(chart, line, range)) most = Math.max(most, value);
  return chart.kind === "samples" ? roundUp(most) : Math.ceil(roundUp(most));
}

function ticks([from, to], width) {
  const wanted = (to - from) / Math.max(2, width / 90);
  const steps = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600];
  const step = steps.find((each) => each >= wanted) ?? 3600 * Math.ceil(wanted / 3600), found = [];
  for (let count = Math.ceil(from / step); count * step <= to; count++) {
    const at = Number((count * step).toFixed(3));
    found.push([at, step < 1 ? `${at}s` : duration(at)]);
  }
  return found;
}

function shapesOf(chart, line, index, run, range, x, y) {
  const points = visible(chart, line, range), stroke = { stroke: line.colour };
  if (chart.kind === "samples")
    return svg("path", { class: "dots", style: stroke, d: points.map(([at, value]) => `M${x(at)} ${y(value)}h0`).join("") });
  if (chart.kind === "counts") {
    const half = (x(range[1]) - x(range[0])) / BARS / 2;
    const bars = points.map(([at, sum]) => `M${x(at) + index * half} ${y(0)}V${y(sum)}h${Math.max(2, half)}V${y(0)}z`);
    return svg("path", { style: { fill: line.colour }, d: bars.join("") });
  }
  // A level that flickers faster than a pixel is drawn by its peaks.
  const steps = points.map(([at, peak, last], next) => `H${x(at)}V${y(peak)}`
    + (x(points[next + 1]?.[0] ?? Infinity) - x(at + run.series.step) < 1.5 && points[next + 1] ? "" : `H${x(at + run.series.step)}V${y(last)}`));
  return svg("path", { class: line.label === "binds in flight" ? "line dashed" : "line", style: stroke, d: `M${x(range[0])} ${y(points[0][1])}${steps.join("")}H${x(run.end)}` });
}

function readingAt(chart, line, range, at) {
  const span = (range[1] - range[0]) / BARS, point = visible(chart, line, range).findLast(([time]) => time <= at);
  if (!chart.kind) return point[2];
  return point && at - point[0] <= span * (chart.kind === "counts" ? 1 : 3) ? point[1] : chart.kind === "counts" ? 0 : null;
}

// Steps and faults, each in the first row that has room for its label.
function marksLane(run, range, x, width) {
  const ends = [], shapes = [];
  for (const mark of run.marks.filter((each) => each.at <= range[1] && (each.fault ? (each.until ?? Infinity) : each.at) >= range[0])) {
    const [left, right] = [x(mark.at), mark.fault ? x(mark.until ?? run.end) : x(mark.at)];
    const text = mark.text.length > 60 ? `${mark.text.slice(0, 59)}…` : mark.text, length = 6.4 * text.length + 12;
    const start = Math.max(0, Math.min(left + 5, width - length));
    let row = ends.findIndex((end) => end < Math.min(left, start));
    if (row < 0) row = Math.min(ends.length, 7);
    const crowded = ends[row] >= Math.min(left, start), top = 20 * row;
    ends[row] = Math.max(ends[row] ?? 0, right, crowded ? 0 : start + length);
    shapes.push(svg("g", { class: mark.fault ? "mark fault" : "mark" },
      svg("title", {}, `${duration(mark.at)}: ${mark.text}`),
      svg("rect", { x: left - 1, y: top + 14, width: Math.max(3, right - left), height: 5 }),
      !crowded && svg("text", { x: start, y: top + 12 }, text)));
  }
  return svg("svg", { width, height: 20 * ends.length + 2 }, shapes);
}

function timeCharts(run, runs, view, width) {
  const range = view.range, span = range[1] - range[0], inner = width - LEFT - RIGHT;
  const x = (at) => Math.round(10 * (LEFT + inner * Math.max(0, Math.min(1, (at - range[0]) / span)))) / 10;
  const lanes = runs.map((each) => marksLane(each, range, x, width));
  const height = Math.max(...lanes.map((lane) => lane.getAttribute("height")));
  const box = h("div", { class: "charts" }, fill(lanes[runs.indexOf(run)], { height }, []));
  const timeAt = (event) => range[0] + span * Math.max(0, Math.min(1, (event.clientX - box.getBoundingClientRect().left - LEFT) / inner));
  const cursor = h("div", { class: "cursor", hidden: "" });
  const marks = run.marks.flatMap((mark) => [[mark.at, mark.fault], [mark.until ?? -1, true]]).filter(([at]) => range[0] <= at && at <= range[1]);

  for (const chart of CHARTS) {
    const lines = linesOf(chart, run), top = ceilingOf(chart, runs, range), format = chart.format ?? whole;
    const y = (value) => Math.round(10 * (HEIGHT - 16 - ((HEIGHT - 22) * value) / top)) / 10;
    const tell = (event) => showTooltip(event, `at ${timeAt(event).toFixed(3)}s`, lines.slice(0, 16).map((line) => {
      const value = readingAt(chart, line, range, timeAt(event));
      return key(line.colour, `${line.label}: ${value === null ? "not measured" : format(value)}`);
    }));
    box.append(
      h("div", { class: "legend" }, h("b", {}, chart.title), lines.slice(0, 8).map((line) => key(line.colour, line.label)),
        lines.length > 8 && `and ${lines.length - 8} more`, !lines.some((line) => line.points.length) && h("em", {}, "none")),
      svg("svg", { width, height: HEIGHT, role: "img", "aria-label": chart.title, onpointermove: tell },
        [0, top].map((value) => [svg("path", { class: "grid", d: `M${LEFT} ${y(value)}h${inner}` }),
          svg("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, format(value))]),
        ticks(range, inner).map(([at, text]) => svg("text", { x: x(at), y: HEIGHT - 2, "text-anchor": "middle" }, text)),
        marks.map(([at, fault]) => svg("path", { class: fault ? "moment fault" : "moment", d: `M${x(at)} ${y(top)}V${y(0)}` })),
        lines.map((line, index) => shapesOf(chart, line, index, run, range, x, y))));
  }

  let pressed = null;
  const release = () => ((pressed = null), (view.busy = false));
  return fill(box, {
    onpointerdown: (event) => ((pressed = timeAt(event)), (view.busy = true)),
    onpointermove: (event) => {
      const [from, to] = [pressed ?? timeAt(event), timeAt(event)].sort((a, b) => a - b);
      Object.assign(cursor.style, { left: `${x(from)}px`, width: `${x(to) - x(from)}px` });
      cursor.hidden = false;
    },
    onpointerup: (event) => {
      const [from, to] = [pressed ?? timeAt(event), timeAt(event)].sort((a, b) => a - b);
      release();
      if (x(to) - x(from) > 6 && to - from > 0.002) view.zoom([from, to]);
      else view.seek(from);
    },
    onpointerleave: () => (release(), hideTooltip(), (cursor.hidden = true)),
  }, [cursor]);
}

function latencyChart(run, runs) {
  if (!run.latency.length) return h("p", { class: "quiet" }, "No pod has been bound by a scheduler.");
  const about = {
    queue: [ORANGE, "until the attempt that placed it"], decision: [PURPLE, "filter, score, assume"],
    bind: [BLUE, "until the bind is stored"], start: [GREEN, "until it is Running"],
  };
  const total = (each) => each.latency.reduce((sum, stage) => sum + stage.mean, 0), longest = Math.max(1e-9, ...runs.map(total));
  return [
    h("div", { class: "stack" }, run.latency.map(({ stage, mean }) =>
      h("i", { title: `${stage}: ${duration(mean)}`, style: { width: `${(100 * mean) / longest}%`, background: about[stage][0] } }))),
    table(["Stage", "Mean", "Median", "99%", "Longest"], run.latency.map((each) => ({
      cells: [key(about[each.stage][0], each.stage, h("span", { class: "quiet" }, ` ${about[each.stage][1]}`)),
        ...[each.mean, each.p50, each.p99, each.max].map(duration)],
    }))),
  ];
}
