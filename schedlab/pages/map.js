// Draws the nodes by zone at one moment. Each cell is filled to the share of its node's allocatable that is requested.

// A cell stands for one node, or for several in a large cluster. Its state is an array of numbers: the counts of nodes,
// and of those that are not Ready, are tainted or have a fault, and then amounts. `map.resources` says where each amount is.
const NODES = 0;
const NOT_READY = 1;
const TAINTED = 2;
const WITH_FAULT = 3;
// This is the legend's picture of a node that has none of the resource.
const CROSSED_OUT = "linear-gradient(to top left, transparent 42%, var(--grey) 0 58%, transparent 0)";
// This is the legend's entry for a node that a fault is on.
const FAULT_LEGEND = legendKey("radial-gradient(circle, var(--purple) 0 60%, transparent 65%)", "has a fault");

// Return the names of the runs' resources, the fullest first.
function resourcesOf(runs) {
  const peaks = runs.flatMap((run) => Object.entries(run.peakShares)).sort((a, b) => b[1] - a[1]);
  return [...new Set([...peaks.map(([name]) => name), "cpu"])];
}

// Return [requested, allocatable] of one resource in a cell's state.
function amountsOf(map, state, resource) {
  return (map.resources[resource] ?? [-1, -1]).map((position) => state[position] ?? 0);
}

function formatAmount(resource, value) {
  if (resource === "cpu") return formatShort(value / 1000);
  return /(memory|storage)$|hugepages-/.test(resource) ? formatBytes(value) : formatInteger(value);
}

// Return the state of every cell at `time`.
function statesAt(map, time) {
  const states = map.cells.map(() => []);
  for (const [at, changes] of map.frames) {
    if (at > time) break;
    for (const [cell, ...state] of changes) states[cell] = state;
  }
  return states;
}

function describeRequests(map, state, resource) {
  const [requested, allocatable] = amountsOf(map, state, resource).map((value) => formatAmount(resource, value));
  return `${requested} of ${allocatable} ${resourceTitle(resource)}`;
}

const hasResource = (map, state, resource) => amountsOf(map, state, resource).some(Boolean);

function describeCell(map, state, shownResource) {
  if (!state[NODES]) return ["does not exist at this time"];
  const lines = Object.keys(map.resources)
    .filter((resource) => hasResource(map, state, resource))
    .map((resource) => describeRequests(map, state, resource));
  if (!hasResource(map, state, shownResource)) lines.push(`has no ${resourceTitle(shownResource)}`);
  if (state[WITH_FAULT]) lines.push("has a fault");
  if (state[NOT_READY]) lines.push("not Ready");
  if (state[TAINTED]) lines.push("tainted");
  return lines;
}

function describeZone(map, cells, resource) {
  const total = [0];
  for (const { state } of cells.filter((cell) => cell.state[NODES])) {
    state.forEach((value, position) => {
      total[position] = (total[position] ?? 0) + value;
    });
  }
  const facts = [counted(total[NODES], "node")];
  if (total[WITH_FAULT]) facts.push(`${formatInteger(total[WITH_FAULT])} with a fault`);
  if (total[NOT_READY]) facts.push(`${formatInteger(total[NOT_READY])} not Ready`);
  if (hasResource(map, total, resource)) facts.push(`${describeRequests(map, total, resource)} requested`);
  else facts.push(`no ${resourceTitle(resource)}`);
  return facts.join(", ");
}

function paintCells(canvas, cells, { map, resource, cellSize, columns }) {
  const style = getComputedStyle(document.body);
  const [empty, used, overbooked, notReady, tainted, lacking, fault, background] =
    ["border", "blue", "red", "text", "orange", "grey", "purple", "background"].map((name) => style.getPropertyValue(`--${name}`));
  const gap = cellSize > 12 ? 3 : 1;
  const side = cellSize - gap;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  cells.forEach(({ state }, position) => {
    const left = cellSize * (position % columns);
    const top = cellSize * Math.floor(position / columns);
    function paint(colour, offset, height) {
      context.fillStyle = colour;
      context.fillRect(left, top + offset, side, height);
    }
    function paintDot(colour, radius) {
      context.fillStyle = colour;
      context.beginPath();
      context.arc(left + side / 2, top + side / 2, radius, 0, 2 * Math.PI);
      context.fill();
    }
    const [requested, allocatable] = amountsOf(map, state, resource);
    const share = requested && requested / allocatable;
    const filled = share ? Math.max(1, side * Math.min(1, share)) : 0;
    context.globalAlpha = state[NODES] ? 1 : 0.25;
    if (state[NODES] && !hasResource(map, state, resource)) {
      context.strokeStyle = lacking;
      context.stroke(new Path2D(`M${left + 0.5} ${top + 0.5}h${side - 1}v${side - 1}h${1 - side}zm0 ${side - 1}l${side - 1} ${1 - side}`));
    } else {
      paint(empty, 0, side);
    }
    if (state[NODES]) paint(share > 1 ? overbooked : used, side - filled, filled);
    if (state[NOT_READY]) paint(notReady, 0, side);
    else if (state[TAINTED]) paint(tainted, 0, Math.max(2, side / 4));
    if (state[WITH_FAULT]) {
      // The ring around the dot keeps it visible on any fill.
      paintDot(background, 0.36 * side + 0.5);
      paintDot(fault, 0.28 * side + 0.3);
    }
  });
}

// Return a figure for each zone. A click on a node calls `onNodeClick` with the node's name.
function nodeMap(run, view, width, onNodeClick) {
  const states = statesAt(run.map, view.time);
  const resource = view.resource;
  const zones = new Map();
  run.map.cells.forEach(([zone, name], cell) => {
    if (!zones.has(zone)) zones.set(zone, []);
    zones.get(zone).push({ name, state: states[cell] });
  });
  if (!zones.size) return h("p", { class: "quiet" }, "There are no nodes.");
  const cellSize = clamp(Math.floor(Math.sqrt((width * 230) / states.length)), 5, 30);
  const columns = Math.max(1, Math.floor((width - 2) / cellSize));

  const figures = [...zones].map(([zone, cells]) => {
    const canvasWidth = cellSize * Math.min(columns, cells.length);
    const canvasHeight = cellSize * Math.ceil(cells.length / columns);
    const cellAt = (event) => cells[Math.floor(event.offsetY / cellSize) * columns + Math.floor(event.offsetX / cellSize)];
    const canvas = h("canvas", {
      width: canvasWidth * devicePixelRatio,
      height: canvasHeight * devicePixelRatio,
      style: { width: `${canvasWidth}px`, height: `${canvasHeight}px` },
      role: "img",
      "aria-label": `Nodes of zone ${zone}`,
      onpointerleave: hideTooltip,
      onclick(event) {
        const cell = cellAt(event);
        if (cell && run.map.nodesPerCell === 1) onNodeClick(cell.name);
      },
      onpointermove(event) {
        const cell = cellAt(event);
        if (cell?.name) showTooltip(event, h("b", {}, cell.name), describeCell(run.map, cell.state, resource));
        else hideTooltip();
      },
    });
    paintCells(canvas, cells, { map: run.map, resource, cellSize, columns });
    const caption = h("figcaption", {}, h("b", {}, zone ? `zone ${zone}` : "no zone"), ` ${describeZone(run.map, cells, resource)}`);
    return h("figure", {}, caption, canvas);
  });
  const total = zones.size > 1 && h("p", { class: "total" }, `In all: ${describeZone(run.map, [...zones.values()].flat(), resource)}.`);
  return [total, figures];
}
