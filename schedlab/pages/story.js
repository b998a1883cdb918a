// A pod's story, as a sequence diagram with a sentence beside each event.
const LANE = 104;
const dialog = h("dialog", { "aria-label": "A pod's story", onclick: (event) => event.target === dialog && dialog.close() });

function lanesOf(story) {
  const rank = (actor) => (actor === "apiserver" ? 1 : actor.startsWith("scheduler/") ? 2 : actor.startsWith("node/") ? 3 : 0);
  const actors = new Set(story.lines.flatMap((line) => [line.actor, ...(line.arrow?.slice(0, 2) ?? [])]));
  return [...actors].filter((actor) => actor && actor !== "fault").sort((a, b) => rank(a) - rank(b));
}

function arrowOf(line, lanes) {
  const x = (actor) => LANE * (lanes.indexOf(actor) + 0.5), shapes = [];
  if (line.arrow) {
    const [from, to] = line.arrow.slice(0, 2).map(x), back = to > from ? -1 : 1;
    shapes.push(svg("path", { class: line.arrow[2] ? "arrow watch" : "arrow", d: `M${from} 14H${to + 6 * back}` }),
      svg("path", { d: `M${to + 4 * back} 14l${8 * back} -4v8z` }));
  }
  if (lanes.includes(line.actor)) shapes.push(svg("circle", { cx: x(line.actor), cy: 14, r: 4 }));
  return svg("svg", { width: LANE * lanes.length, height: 28 }, shapes);
}

function panelOf(panel, podLink) {
  const rows = (panel.rows ?? []).map((row) => ({
    tone: row.tone,
    cells: row.cells.map((cell, column) => (row.uid && column === row.cells.length - 1 ? podLink(cell, row.uid) : cell)),
  }));
  return h("div", { class: "panel" }, h("h4", {}, panel.title), panel.text && h("p", {}, panel.text),
    rows.length > 0 && table(panel.headings, rows));
}

function showStory(story, podLink, back) {
  const lanes = story ? lanesOf(story) : [], lifelines = { backgroundSize: `${LANE}px 100%` };
  const lineOf = (line) => [
    h("div", { class: `event ${line.tone ?? ""}` },
      h("time", {}, `${line.at.toFixed(3)}s`), h("div", { class: "lanes", style: lifelines }, arrowOf(line, lanes)),
      h("p", {}, h("b", {}, line.actor), " ", line.text)),
    line.panels && h("details", { open: line.telling ? "" : false }, h("summary", {}, "Inside this attempt"),
      h("div", { class: "panels" }, [false, true].map((replayed) => h("div", {},
        line.panels.filter((panel) => ["Filter", "Score"].includes(panel.title) === replayed).map((panel) => panelOf(panel, podLink)))))),
  ];
  dialog.replaceChildren(h("article", {},
    h("nav", {}, back && link("← back", back), h("button", { onclick: () => dialog.close() }, "Close")),
    story ? [
      h("h2", {}, story.title), h("p", { class: "quiet" }, story.facts),
      h("p", { class: `finding ${story.tone}` }, story.outcome),
      h("div", { class: "event heads" }, h("time"),
        h("div", {}, lanes.map((actor) => h("b", { title: actor, style: { width: `${LANE}px` } }, actor.replace(/^node\//, "")))),
        h("p", { class: "quiet" }, "Solid arrows are requests and replies. Dashed ones are watches, which lag.")),
      story.lines.map(lineOf),
    ] : h("p", {}, "This pod is no longer remembered.")));
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

async function unpack(id) {
  const packed = Uint8Array.from(atob(JSON.parse(document.getElementById(id).textContent)), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}
