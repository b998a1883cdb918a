// Builds the live view's controls that add steps to the run.
const FAULT_LABELS = { crash: "Kill", pause: "Pause", partition: "Cut off", watchStall: "Stall the watches of" };

function form(onSubmit, ...children) {
  return h("form", {
    onsubmit(event) {
      event.preventDefault();
      onSubmit();
    },
  }, children);
}

const numberInput = (label, attributes) => h("input", { type: "number", "aria-label": label, min: 0, required: "", ...attributes });

// Return the controls' element, and a function that updates them from the run's latest state.
function controls() {
  let replicasByDeployment = {};
  // The field follows the Deployment for as long as it has this value, which the page put there.
  let shownReplicas = "";
  const replicas = numberInput("Replicas", { value: 1, max: 100000 });
  const deployment = h("select", { "aria-label": "Deployment", onchange: showCurrentReplicas });
  const scaleForm = form(sendScale, deployment, "to", replicas, h("button", {}, "Scale"));
  function showCurrentReplicas() {
    replicas.value = replicasByDeployment[deployment.value] ?? 1;
    shownReplicas = replicas.value;
  }
  function sendScale() {
    const scale = { deployment: deployment.value, replicas: Number(replicas.value) };
    sendStep({ scale }, `${deployment.value} is scaled to ${replicas.value}.`);
  }

  const lagText = h("span", { class: "reading", id: "lag" });
  // The slider shows the lag in force, except from the user's first touch until their step has begun.
  let isLagDragged = false;
  let lagIsDue = false;
  const lag = h("input", {
    type: "range", "aria-label": "Watch lag", min: 0, step: 0.05,
    oninput() {
      isLagDragged = true;
      lagText.textContent = formatDuration(Number(lag.value));
    },
    async onchange() {
      const fault = { kind: "watchLag", target: "scheduler", lag: Number(lag.value) };
      await sendStep({ fault }, `every shard's watch lag is ${lagText.textContent}.`);
      [isLagDragged, lagIsDue] = [false, true];
    },
  });
  function showLag({ lags, dueSteps }) {
    lagIsDue &&= dueSteps.length > 0;
    if (isLagDragged || lagIsDue) return;
    const [lowest, highest] = lags.length ? [Math.min(...lags), Math.max(...lags)] : [0, 0];
    Object.assign(lag, { max: Math.max(5, highest), value: highest, disabled: !lags.length });
    lagText.textContent = [...new Set([lowest, highest])].map(formatDuration).join(" to ");
  }

  const kind = h("select", { "aria-label": "Fault" }, Object.entries(FAULT_LABELS).map(([value, label]) => h("option", { value }, label)));
  const target = h("select", { "aria-label": "Target" });
  const seconds = numberInput("Seconds", { value: 30, max: 86400 });
  function sendFault() {
    const fault = { kind: kind.value, target: target.value, for: Number(seconds.value) };
    sendStep({ fault }, `${kind.value} of ${target.value}, for ${seconds.value}s.`);
  }

  const clock = clockControls();
  const actions = h("fieldset", {},
    scaleForm,
    h("label", {}, "Watch lag", lag, lagText),
    form(sendFault, kind, target, "for", seconds, "s", h("button", {}, "Inject")));
  const element = h("div", { class: "controls" }, clock.element, actions, statusLine);
  function update(run) {
    clock.update(run.clock);
    actions.disabled = Boolean(run.clock.hasEnded);
    showLag(run);
    replicasByDeployment = run.replicas;
    const selectionChanged = setOptions(deployment, Object.keys(replicasByDeployment));
    if (selectionChanged || (document.activeElement !== replicas && replicas.value === shownReplicas)) showCurrentReplicas();
    scaleForm.hidden = !deployment.options.length;
    setOptions(target, run.targets);
  }
  return { element, update };
}
