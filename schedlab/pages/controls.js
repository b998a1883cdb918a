// Connects the live view to its run, and builds the controls that send commands to the run.
async function request(path, options, query = {}) {
  const token = new URLSearchParams(location.search).get("token");
  const response = await fetch(`${path}?${new URLSearchParams({ token, ...query })}`, options);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const FAULT_LABELS = { crash: "Kill", pause: "Pause", partition: "Cut off", watchStall: "Stall the watches of" };

function form(onSubmit, ...children) {
  return h("form", {
    onsubmit(event) {
      event.preventDefault();
      onSubmit();
    },
  }, children);
}

const numberInput = (label, { value, max }) => h("input", { type: "number", "aria-label": label, min: 0, max, value, required: "" });

// Set the options of a <select>, and keep its selection if possible. Return whether the selection changed.
function setOptions(select, names, titleOf = String) {
  if (names.join() === [...select.options].map((option) => option.value).join()) return false;
  const selected = select.value;
  select.replaceChildren(...names.map((name) => h("option", { value: name, selected: name === selected && "" }, titleOf(name))));
  return select.value !== selected;
}

// Return the controls' element, and a function that updates them from the run's latest state.
function controls(initialState) {
  const status = h("output", { "aria-live": "polite" }, "Each command that you give here is added to the run's timeline.");
  async function send(step, confirmation) {
    const reply = await request("/command", { method: "POST", body: JSON.stringify(step) })
      .catch(() => ({ error: "The run does not answer." }));
    status.className = reply.ok ? "" : "bad";
    status.textContent = reply.ok ? `At ${formatDuration(reply.at)}: ${confirmation}` : reply.error;
  }

  let replicasByDeployment = {};
  // The field follows the Deployment for as long as it has this value, which the page put there.
  let shownReplicas = "";
  const replicas = numberInput("Replicas", { value: 1, max: 100000 });
  const deployment = h("select", { "aria-label": "Deployment", onchange: showCurrentReplicas });
  const scaleButton = h("button", {}, "Scale");
  function showCurrentReplicas() {
    replicas.value = replicasByDeployment[deployment.value] ?? 1;
    shownReplicas = replicas.value;
  }
  function sendScale() {
    const scale = { deployment: deployment.value, replicas: Number(replicas.value) };
    send({ scale }, `${deployment.value} is scaled to ${replicas.value}.`);
  }

  const lagText = h("span", { class: "reading" }, formatDuration(initialState.lag));
  const lag = h("input", {
    type: "range", "aria-label": "Watch lag", min: 0, max: Math.max(5, initialState.lag), step: 0.05, value: initialState.lag,
    oninput() {
      lagText.textContent = formatDuration(Number(lag.value));
    },
    onchange() {
      const fault = { kind: "watchLag", target: "scheduler", lag: Number(lag.value) };
      send({ fault }, `every shard's watch lag is ${lagText.textContent}.`);
    },
  });

  const kind = h("select", { "aria-label": "Fault" }, Object.entries(FAULT_LABELS).map(([value, label]) => h("option", { value }, label)));
  const target = h("select", { "aria-label": "Target" });
  const seconds = numberInput("Seconds", { value: 30, max: 86400 });
  function sendFault() {
    const fault = { kind: kind.value, target: target.value, for: Number(seconds.value) };
    send({ fault }, `${kind.value} of ${target.value}, for ${seconds.value}s.`);
  }

  const element = h("div", { class: "controls" },
    form(sendScale, deployment, "to", replicas, scaleButton),
    h("label", {}, "Watch lag", lag, lagText),
    form(sendFault, kind, target, "for", seconds, "s", h("button", {}, "Inject")),
    status);
  function update(run) {
    replicasByDeployment = run.deployments;
    const selectionChanged = setOptions(deployment, Object.keys(replicasByDeployment));
    if (selectionChanged || (document.activeElement !== replicas && replicas.value === shownReplicas)) showCurrentReplicas();
    scaleButton.disabled = !deployment.options.length;
    setOptions(target, run.targets);
  }
  return { element, update };
}
