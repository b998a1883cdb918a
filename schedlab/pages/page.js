// The page: a row for each topic, with a column for each run.
const data = JSON.parse(document.getElementById("data").textContent);
const LISTED = 8, POLL_MS = 700;
let runs = data.runs ?? [];

const view = {
  chosen: null, moment: null, resource: "CPU", search: "", busy: false, unfolded: new Set(),
  get end() { return Math.max(0.01, ...runs.map((run) => run.end)); },
  // A finished run opens on the part in which anything happened.
  get range() {
    return this.chosen ?? [0, data.live ? this.end : Math.min(this.end, Math.max(0.01, ...runs.map((run) => 1.05 * run.busyUntil)))];
  },
  get time() { return this.moment ?? this.end; },
  zoom(range) { this.chosen = range; hideTooltip(); draw("time", "map"); },
  seek(moment) { this.moment = moment; draw("map"); },
};

async function openStory(number, uid, trail = []) {
  const position = runs[number].pods.findIndex((pod) => pod[0] === uid);
  const story = data.live ? await ask("/story", {}, { uid }).catch(() => null)
    : (await unpack(`stories-${number}-${Math.floor(position / data.chunk)}`))[position % data.chunk];
  hideTooltip();
  showStory(story, podLinks(number, [...trail, uid]), trail.length > 0 && (() => openStory(number, trail.at(-1), trail.slice(0, -1))));
}

const podLinks = (number, trail) => (text, uid) => {
  runs[number].told ??= new Set(runs[number].pods.map((pod) => pod[0]));
  return data.live || runs[number].told.has(uid) ? link(text, () => openStory(number, uid, trail)) : text;
};

function folded(topic, headings, items, rowOf, none) {
  if (!items.length) return h("p", { class: "quiet" }, none);
  const shown = items.slice(0, view.unfolded.has(topic) ? 500 : LISTED), left = items.length - shown.length;
  return [table(headings, shown.map((item) => ({ cells: rowOf(item) }))), left > 0 && (view.unfolded.has(topic)
    ? h("p", { class: "quiet" }, `and ${whole(left)} more`)
    : link(`${whole(left)} more`, () => (view.unfolded.add(topic), draw(topic))))];
}

const slider = h("input", {
  type: "range", "aria-label": "Time", step: "any",
  oninput: () => view.seek(slider.value >= view.range[1] * 0.9999 && !view.chosen ? null : Number(slider.value)),
});
const sliderText = h("span", { class: "reading" });
const search = h("input", {
  type: "search", "aria-label": "Find a pod", placeholder: "name, state or node",
  oninput: () => ((view.search = search.value.trim().toLowerCase()), draw("pods")),
});
const listPodsOn = (node) => ((search.value = view.search = `node/${node}`), draw("pods"), search.scrollIntoView({ block: "center" }));
const matches = ([, name, state, node]) => view.search.startsWith("node/") ? view.search === `node/${node}`
  : `${name} ${state} ${node}`.toLowerCase().includes(view.search);

const TOPICS = {
  findings: {
    title: "Findings",
    cell: (run, podLink) => [
      run.findings.map((each) => h("p", { class: `finding ${each.tone ?? ""}` }, each.cells[0], " ", each.uid && podLink("See one.", each.uid))),
      run.notes.map((note) => h("p", { class: "quiet" }, note)),
    ],
  },
  time: {
    title: "Over time",
    tools: [h("span", { class: "quiet" }, "Drag to zoom. Click to move the node map there."),
      link("Whole run", () => view.zoom(data.live ? null : [0, view.end])), !data.live && link("Reset", () => view.zoom(null))],
    cell: (run, podLink, width) => timeCharts(run, runs, view, width),
  },
  map: {
    title: "Nodes",
    tools: [
      h("label", { class: "wide" }, "at", slider, sliderText),
      h("select", { "aria-label": "Resource", onchange: (event) => ((view.resource = event.target.value), draw("map")) },
        Object.keys(RESOURCES).map((name) => h("option", {}, name))),
      key(BLUE, "requested"), key(RED, "overbooked"), key(ORANGE, "tainted"), key("var(--ink)", "not Ready"),
    ],
    cell: (run, podLink, width) => [
      h("div", { class: "zones" }, nodeMap(run, view, width, listPodsOn)),
      run.map.nodesPerCell > 1 && h("p", { class: "quiet" }, `Each cell stands for ${run.map.nodesPerCell} nodes.`),
    ],
  },
  conflicts: {
    title: "Conflicts",
    cell: (run, podLink) => [
      folded("conflicts", ["At", "Pod", "What happened", "Behind it"], run.conflicts,
        ([at, uid, name, reason, cause]) => [`${at.toFixed(3)}s`, podLink(name, uid), reason, cause], "No bind was turned down."),
      run.conflictCount > run.conflicts.length && h("p", { class: "quiet" }, `These are the first of ${whole(run.conflictCount)}.`),
    ],
  },
  pending: {
    title: "Pending reasons",
    cell: (run, podLink) => folded("pending", ["Pods", "For example", "Why"], run.summary.pendingReasons, (each) => {
      const name = each.example.replace(/^default\//, ""), pod = run.pods.find((pod) => pod[1] === name);
      return [whole(each.pods), pod ? podLink(name, pod[0]) : name, each.message];
    }, "Every pod has a node."),
  },
  latency: { title: "From creation to Running", cell: (run) => latencyChart(run, runs) },
  pods: {
    title: "Pods",
    tools: [search],
    cell: (run, podLink) => folded("pods", ["Pod", "State", "Node"], run.pods.filter(matches),
      ([uid, name, state, node]) => [podLink(name, uid), state, node], "No pod matches."),
  },
};

function draw(...names) {
  Object.assign(slider, { min: view.range[0], max: view.range[1] }).value = view.time;
  sliderText.textContent = view.moment === null ? (data.live ? "now" : "the end") : `${view.moment.toFixed(3)}s`;
  for (const topic of (names.length ? names : Object.keys(TOPICS)).map((name) => TOPICS[name]))
    runs.forEach((run, number) => {
      const cell = topic.cells[number], width = cell.clientWidth;
      cell.replaceChildren(h("div", {}, runs.length > 1 && h("h3", {}, run.name), topic.cell(run, podLinks(number, []), width)));
    });
}

const about = h("p", { class: "quiet" });
function layOut(...top) {
  document.body.classList.toggle("several", runs.length > 1);
  about.textContent = runs.length > 1 ? `${runs.length} runs, side by side` : `${runs[0].name}: ${runs[0].about}`;
  document.body.append(h("header", {}, h("h1", {}, "schedlab"), about), ...top, dialog, tooltip);
  for (const [name, topic] of Object.entries(TOPICS)) {
    topic.cells = runs.map(() => h("div"));
    document.body.append(h("section", { id: name }, h("div", { class: "tools" }, h("h2", {}, topic.title), topic.tools),
      h("div", { class: "columns", style: { gridTemplateColumns: `repeat(${runs.length}, minmax(340px, 1fr))` } }, topic.cells)));
  }
  addEventListener("resize", () => draw("time", "map"));
  draw();
}

async function follow() {
  runs = [await ask("/state")];
  const steering = controls(runs[0]);
  layOut(steering.element);
  // Nothing is redrawn between a press and its release, or the click would be lost.
  let pressed = false;
  for (const name of ["pointerdown", "pointerup", "pointercancel"]) addEventListener(name, () => (pressed = name === "pointerdown"));
  for (;;) {
    steering.update(runs[0]);
    const began = performance.now(), latest = await ask("/state").catch(() => null);
    if (!latest) break;
    if (!pressed && !view.busy) (runs = [latest]), draw();
    about.textContent = `${latest.name}: ${latest.about}, at ${duration(latest.end)}`;
    await new Promise((resolve) => setTimeout(resolve, Math.max(POLL_MS, 5 * (performance.now() - began))));
  }
  steering.element.replaceChildren(h("p", { class: "finding" }, `The run is over. For its report: schedlab report ${runs[0].name}`));
}

if (data.live) follow();
else layOut();
if (runs.length > 1)
  document.getElementById("findings").after(h("section", { id: "comparison" }, h("h2", {}, "What differs"),
    table(["", ...runs.map((run) => run.name)], data.comparison.map((cells) => ({ cells })))));
