// Draws a story: a sentence for each event, and beside it a sequence diagram if there is room.
const LANE_WIDTH = 104;
// The diagram is shown only if it leaves this many pixels for the times and the sentences.
const MIN_TEXT_WIDTH = 440;
// The data in these panels comes from a replay of the run. They get a column of their own.
const REPLAYED_PANELS = ["Filter", "Score"];

const CLOSED_BY_ADDRESS = "address";
const dialog = h("dialog", {
  "aria-label": "A story",
  onclick(event) {
    if (event.target === dialog) closeStory(); // The click was on the backdrop.
  },
  onclose() {
    if (!dialog.open && dialog.returnValue !== CLOSED_BY_ADDRESS) closeStory(); // The user pressed Escape.
  },
});

function fitDiagram() {
  const laneCount = dialog.querySelectorAll(".heads b").length;
  dialog.classList.toggle("plain", !laneCount || dialog.clientWidth - LANE_WIDTH * laneCount < MIN_TEXT_WIDTH);
}
addEventListener("resize", fitDiagram);

function laneOrder(actor) {
  if (actor === "apiserver") return 1;
  if (actor.startsWith("scheduler/")) return 2;
  if (actor.startsWith("node/")) return 3;
  return 0;
}

// Return the actors that get a lane in the diagram, from left to right.
function lanesOf(story) {
  if (!story.lines.some((line) => line.arrow)) return [];
  const actors = new Set(story.lines.flatMap((line) => [line.actor, ...(line.arrow?.slice(0, 2) ?? [])]));
  return [...actors].filter((actor) => actor && actor !== "fault").sort((a, b) => laneOrder(a) - laneOrder(b));
}

// Draw one row of the diagram: the line's arrow, if it has one, and a dot on its actor's lane.
function diagramRow(line, lanes) {
  const x = (actor) => LANE_WIDTH * (lanes.indexOf(actor) + 0.5);
  const shapes = [];
  if (line.arrow) {
    const [sender, receiver, isWatch] = line.arrow;
    const from = x(sender);
    const to = x(receiver);
    const backwards = to > from ? -1 : 1;
    shapes.push(svg("path", { class: isWatch ? "arrow watch" : "arrow", d: `M${from} 14H${to + 6 * backwards}` }));
    shapes.push(svg("path", { d: `M${to + 4 * backwards} 14l${8 * backwards} -4v8z` }));
  }
  if (lanes.includes(line.actor)) shapes.push(svg("circle", { cx: x(line.actor), cy: 14, r: 4 }));
  return svg("svg", { width: LANE_WIDTH * lanes.length, height: 28 }, shapes);
}

// Draw a panel. If a row is about a pod, one of its cells links to that pod's story.
function panelElement(panel, storyLink) {
  const rows = (panel.rows ?? []).map((row) => ({
    tone: row.tone,
    cells: row.cells.map((cell, column) => (row.uid && column === (panel.linkColumn ?? row.cells.length - 1) ? storyLink(cell, row) : cell)),
  }));
  return h("div", { class: "panel" },
    h("h4", {}, panel.title),
    panel.text && h("p", {}, panel.text),
    rows.length > 0 && table(panel.headings, rows));
}

function attemptDetails(line, storyLink) {
  const column = (panels) => h("div", {}, panels.map((panel) => panelElement(panel, storyLink)));
  return h("details", { open: line.telling ? "" : false },
    h("summary", {}, "Inside this attempt"),
    h("div", { class: "panels" },
      column(line.panels.filter((panel) => !REPLAYED_PANELS.includes(panel.title))),
      column(line.panels.filter((panel) => REPLAYED_PANELS.includes(panel.title)))));
}

function storyElements(story, storyLink, run) {
  const lanes = lanesOf(story);
  const laneHeadings = lanes.map((actor) => h("b", { title: actor, style: { width: `${LANE_WIDTH}px` } }, actor.replace(/^node\//, "")));
  const events = story.lines.map((line) => [
    h("div", { class: `event ${line.tone ?? ""}` },
      h("time", {}, formatTime(line.at)),
      h("div", { class: "lanes", style: { backgroundSize: `${LANE_WIDTH}px 100%` } }, diagramRow(line, lanes)),
      h("p", {}, h("b", {}, line.actor), " ", line.text, " ", line.uid && storyLink("See the pod.", line, ""))),
    line.panels && attemptDetails(line, storyLink),
  ]);
  return [
    h("h2", {}, story.title),
    h("p", { class: "quiet" }, runs.length > 1 && `in ${run.name}; `, story.facts, " ",
      story.workload && storyLink("See the story of its workload.", story, "")),
    h("p", { class: `finding ${story.tone}` }, story.outcome),
    h("div", { class: "availability" }),
    h("div", { class: "event heads" },
      h("time"),
      h("div", {}, laneHeadings),
      h("p", { class: "quiet" }, "Solid arrows are requests and replies. Dashed arrows are watch events, which can lag.")),
    events,
    story.panels.map((panel) => panelElement(panel, storyLink)),
  ];
}

// Open the dialog. `goBack` is null for the first story. A workload's story also gets its chart.
function showStory(story, { run, workloadName, storyLink, goBack }) {
  dialog.replaceChildren(h("article", {},
    h("nav", {}, goBack && link("← back", goBack), h("button", { onclick: closeStory }, "Close")),
    storyElements(story, storyLink, run)));
  dialog.classList.toggle("troubled", run.troubled);
  dialog.returnValue = "";
  if (!dialog.open) dialog.showModal();
  fitDiagram();
  const workload = run.workloads.find(({ name }) => name === workloadName);
  const box = dialog.querySelector(".availability");
  if (workload) populate(box, {}, [
    h("div", { class: "legend" }, workloadLegend(), zoomLinks()),
    onTimeAxis(run, box.clientWidth, (axis) => workloadPlot(workload, axis)),
  ]);
  dialog.scrollTop = 0;
}

function hideStory() {
  dialog.close(CLOSED_BY_ADDRESS);
}

// Read the gzipped, base64-encoded JSON in the element with this id.
async function readCompressedJson(id) {
  const base64 = JSON.parse(document.getElementById(id).textContent);
  const compressed = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([compressed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}
