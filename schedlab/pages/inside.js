// Shows the latest scheduling events of a live run, and the inside of its shards.
const FOLLOW = "";
const insideBox = h("input", { type: "checkbox", onchange: () => refresh() });
const shardSelect = h("select", { "aria-label": "Shard", onchange: () => refresh() });
const nodeSelect = h("select", { "aria-label": "Node", onchange: () => refresh() });
const INSIDE_TOOLS = [h("label", {}, insideBox, "Look inside"), shardSelect, nodeSelect];

// The run builds these tables only while someone looks at them.
const insideQuery = () => (insideBox.checked ? { inside: "", shard: shardSelect.value, node: nodeSelect.value } : {});

function updateInsideTools({ inside }) {
  for (const [select, names, noun] of [[shardSelect, inside?.shards, "shard"], [nodeSelect, inside?.nodes, "node"]]) {
    select.hidden = !names;
    if (names) setOptions(select, [FOLLOW, ...names], (name) => name || `the ${noun} of the latest event`);
  }
}

function eventRows(run, storyLink) {
  if (!run.events.length) return h("p", { class: "quiet" }, "There has been no scheduling event yet.");
  return table(["At", "The newest comes first", ""], run.events.map((event) => ({
    tone: event.tone,
    cells: [formatTime(event.at), event.text, storyLink("Story", event)],
  })));
}

function insidePanels({ inside }, storyLink) {
  if (!inside) return h("p", { class: "quiet" }, "Each shard has its own queues, and its own cache of the nodes.");
  if (inside.whyHidden) return h("p", { class: "quiet" }, inside.whyHidden);
  const panels = (list) => list.map((panel) => panelElement(panel, storyLink));
  return h("div", { class: "inside" },
    h("div", { id: "beliefs" }, panels(inside.beliefs)),
    panels([inside.overview]),
    h("h3", {}, `Inside ${inside.shard}`),
    panels(inside.queues),
    h("div", { class: "decision" }, panels(inside.decision)));
}
