// The live view's link to its run, and the controls that steer it.
async function ask(path, options, query = {}) {
  const token = new URLSearchParams(location.search).get("token");
  const response = await fetch(`${path}?${new URLSearchParams({ token, ...query })}`, options);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function controls(first) {
  const said = h("output", { "aria-live": "polite" }, "Whatever you do here joins the run's timeline.");
  async function send(step, done) {
    const reply = await ask("/command", { method: "POST", body: JSON.stringify(step) })
      .catch(() => ({ error: "The run does not answer." }));
    said.className = reply.ok ? "" : "bad";
    said.textContent = reply.ok ? `At ${duration(reply.at)}: ${done}` : reply.error;
  }
  const form = (act, ...parts) => h("form", { onsubmit: (event) => (event.preventDefault(), act()) }, parts);
  const number = (label, value, max) => h("input", { type: "number", "aria-label": label, min: 0, max, value, required: "" });
  function offer(select, names) {
    if (names.join() === [...select.options].map((option) => option.value).join()) return false;
    const chosen = select.value;
    select.replaceChildren(...names.map((name) => h("option", { selected: name === chosen && "" }, name)));
    return select.value !== chosen;
  }

  let sizes = {};
  const replicas = number("Replicas", 1, 100000), suggest = () => (replicas.value = sizes[deployment.value] ?? 1);
  const deployment = h("select", { "aria-label": "Deployment", onchange: suggest }), scale = h("button", {}, "Scale");
  const lagText = h("span", { class: "reading" }, duration(first.lag));
  const lag = h("input", {
    type: "range", "aria-label": "Watch lag", min: 0, max: Math.max(5, first.lag), step: 0.05, value: first.lag,
    oninput: () => (lagText.textContent = duration(Number(lag.value))),
    onchange: () => send({ fault: { kind: "watchLag", target: "scheduler", lag: Number(lag.value) } }, `every shard's watch lag is ${lagText.textContent}.`),
  });
  const kinds = { crash: "Kill", pause: "Pause", partition: "Cut off", watchStall: "Stall the watches of" };
  const kind = h("select", { "aria-label": "Fault" }, Object.entries(kinds).map(([value, text]) => h("option", { value }, text)));
  const target = h("select", { "aria-label": "Target" }), lasts = number("Seconds", 30, 86400);

  const element = h("div", { class: "controls" },
    form(() => send({ scale: { deployment: deployment.value, replicas: Number(replicas.value) } }, `${deployment.value} is scaled to ${replicas.value}.`),
      deployment, "to", replicas, scale),
    h("label", {}, "Watch lag", lag, lagText),
    form(() => send({ fault: { kind: kind.value, target: target.value, for: Number(lasts.value) } }, `${kind.value} of ${target.value}, for ${lasts.value}s.`),
      kind, target, "for", lasts, "s", h("button", {}, "Inject")),
    said);
  function update(run) {
    sizes = run.deployments;
    if (offer(deployment, Object.keys(sizes)) || (document.activeElement !== replicas && replicas.value === "0")) suggest();
    scale.disabled = !deployment.options.length;
    offer(target, run.targets);
  }
  return { element, update };
}
