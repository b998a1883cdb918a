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

// Return a slider that shows a value of the run, except while the user holds it or `send` is under way.
// If it is moved again before `send` is done, only its latest value is sent.
function liveSlider(attributes, { onMove, send }) {
  let isHeld = false;
  let isSending = false;
  let latest = null;
  const release = () => setTimeout(() => (isHeld = false));
  const input = h("input", {
    type: "range", min: 0, ...attributes, onpointerup: release, onpointercancel: release, onblur: release,
    oninput() {
      isHeld = true;
      onMove(Number(input.value));
    },
    async onchange() {
      [isHeld, latest] = [false, Number(input.value)];
      if (isSending) return;
      isSending = true;
      for (let sent = null; sent !== latest; ) await send((sent = latest));
      isSending = false;
    },
  });
  return { input, isInUse: () => isHeld || isSending };
}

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
    shownReplicas = replicas.value;
    sendStep({ scale }, `${deployment.value} is scaled to ${replicas.value}.`);
  }

  const lagText = h("span", { class: "reading", id: "lag" });
  // The slider keeps the user's value until their step has begun.
  let lagIsDue = false;
  const lag = liveSlider({ "aria-label": "Watch lag", step: 0.05 }, {
    onMove: (value) => (lagText.textContent = formatDuration(value)),
    async send(value) {
      await sendStep({ fault: { kind: "watchLag", target: "scheduler", lag: value } }, `every shard's watch lag is ${formatDuration(value)}.`);
      lagIsDue = true;
    },
  });
  function showLag(run) {
    const { lags } = run;
    lagIsDue &&= stepsAboutToBegin(run).length > 0;
    if (lag.isInUse() || lagIsDue) return;
    const [lowest, highest] = lags.length ? [Math.min(...lags), Math.max(...lags)] : [0, 0];
    Object.assign(lag.input, { max: Math.max(5, highest), value: highest, disabled: !lags.length });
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
    h("label", {}, "Watch lag", lag.input, lagText),
    form(sendFault, kind, target, "for", seconds, "s", h("button", {}, "Inject")));
  const element = h("div", { class: "controls" }, clock.element, actions, statusLine);
  function update(run) {
    clock.update(run.clock);
    actions.disabled = Boolean(run.clock.hasEnded);
    showLag(run);
    replicasByDeployment = run.replicas;
    const selectionChanged = setOptions(deployment, Object.keys(replicasByDeployment));
    const isUntouched = document.activeElement !== replicas && replicas.value === shownReplicas;
    if (selectionChanged || (isUntouched && !posts.underWay && !stepsAboutToBegin(run).length)) showCurrentReplicas();
    scaleForm.hidden = !deployment.options.length;
    setOptions(target, run.targets);
  }
  return { element, update };
}
