// The nodes by zone at one moment. A cell fills as its node is requested.
const RESOURCES = { CPU: [3, (value) => brief(value / 1000)], memory: [4, bytes], pods: [5, whole] };

// For each cell: nodes, not ready, tainted; CPU, memory and pods requested; the same allocatable.
function cellsAt(map, time) {
  const states = map.cells.map(() => Array(9).fill(0));
  for (const [at, changes] of map.frames) {
    if (at > time) break;
    for (const [cell, ...state] of changes) states[cell] = state;
  }
  return states;
}

function usage(state, resource) {
  const [index, format] = RESOURCES[resource];
  return `${format(state[index])} of ${format(state[index + 3])} ${resource}`;
}

function nodeMap(run, view, width, onNode) {
  const states = cellsAt(run.map, view.time), zones = new Map(), index = RESOURCES[view.resource][0];
  run.map.cells.forEach(([zone, name], cell) => {
    if (!zones.has(zone)) zones.set(zone, []);
    zones.get(zone).push({ name, state: states[cell] });
  });
  if (!zones.size) return h("p", { class: "quiet" }, "There are no nodes.");
  const size = Math.max(5, Math.min(30, Math.floor(Math.sqrt((width * 230) / states.length)))), gap = size > 12 ? 3 : 1;
  const across = Math.max(1, Math.floor((width - 2) / size)), style = getComputedStyle(document.body), scale = devicePixelRatio;
  const [EMPTY, FULL, OVER, DOWN, TAINT] = ["rule", "blue", "red", "ink", "orange"].map((name) => style.getPropertyValue(`--${name}`));

  return [...zones].map(([zone, cells]) => {
    const [wide, high] = [size * Math.min(across, cells.length), size * Math.ceil(cells.length / across)], side = size - gap;
    const cellAt = (event) => cells[Math.floor(event.offsetY / size) * across + Math.floor(event.offsetX / size)];
    const canvas = h("canvas", {
      width: wide * scale, height: high * scale, style: { width: `${wide}px`, height: `${high}px` },
      role: "img", "aria-label": `Nodes of zone ${zone}`,
      onpointerleave: hideTooltip,
      onclick: (event) => run.map.nodesPerCell === 1 && cellAt(event) && onNode(cellAt(event).name),
      onpointermove: (event) => {
        const { name, state } = cellAt(event) ?? {};
        if (!name) return hideTooltip();
        const lines = [...Object.keys(RESOURCES).map((each) => usage(state, each)), state[1] && "not Ready", state[2] && "tainted"];
        showTooltip(event, h("b", {}, name), state[0] ? lines.filter(Boolean) : "does not exist at this time");
      },
    });
    const pen = canvas.getContext("2d");
    pen.scale(scale, scale);
    cells.forEach(({ state }, position) => {
      const [left, top] = [size * (position % across), size * Math.floor(position / across)];
      const paint = (colour, from, height) => ((pen.fillStyle = colour), pen.fillRect(left, top + from, side, height));
      const share = state[index] / (state[index + 3] || 1), filled = share && Math.max(1, side * Math.min(1, share));
      pen.globalAlpha = state[0] ? 1 : 0.25;
      paint(EMPTY, 0, side);
      if (state[0]) paint(share > 1 ? OVER : FULL, side - filled, filled);
      if (state[1]) paint(DOWN, 0, side);
      else if (state[2]) paint(TAINT, 0, Math.max(2, side / 4));
    });
    const sums = cells.filter(({ state }) => state[0]).reduce((sum, { state }) => sum.map((value, each) => value + state[each]), Array(9).fill(0));
    const facts = [`${whole(sums[0])} node${sums[0] === 1 ? "" : "s"}`, sums[1] && `${whole(sums[1])} not Ready`, `${usage(sums, view.resource)} requested`];
    return h("figure", {}, h("figcaption", {}, h("b", {}, zone ? `zone ${zone}` : "no zone"), ` ${facts.filter(Boolean).join(", ")}`), canvas);
  });
}
