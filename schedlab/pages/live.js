// Keeps the live view up to date, and adds the sections that a report does not have.
const POLL_MS = 700;

const compareSelect = h("select", { "aria-label": "Compare with", onchange: () => sendControl("compare", { future: compareSelect.value }) });

function futureRows(run) {
  const rows = run.futures.map((future) => ({
    cells: [
      future.name === run.future ? h("b", {}, `${future.name} (shown)`) : link(future.name, () => sendControl("show", { future: future.name })),
      future.parent ? `${future.parent}, at ${formatTime(future.forkedAt)}` : "",
      formatTime(future.head),
      future.steps.length ? future.steps.map((text) => h("div", {}, text)) : "none",
    ],
  }));
  const differing = (run.comparison ?? []).filter(([, ours, theirs], index) => index === 0 || ours !== theirs);
  return [
    table(["Future", "Forked from", "Has reached", "Your actions"], rows),
    run.other && h("div", { id: "comparison" }, table(["What differs", run.name, run.other.name], differing.map((cells) => ({ cells })))),
    run.other && differing.length === 1 && h("p", { class: "quiet" }, "So far, the main figures are equal. The sections below may still differ."),
  ];
}

function faultsAndDueSteps(run) {
  const heal = (fault) => sendStep({ heal: fault.heal }, `the ${fault.description} is healed.`);
  const isDue = (fault) => stepsAboutToBegin(run).some((step) => step.heal === fault.heal);
  const faults = run.faults.map((fault) => (isDue(fault) ? { ...fault, heal: null } : fault));
  return [faultRows({ ...run, faults }, heal), run.dueSteps.map((step) => h("p", { class: "quiet" }, `Due at ${formatTime(step.at)}: ${step.text}`))];
}

// These are like the topics of page.js, but each has one column, for the future that is shown.
const LIVE_TOPICS = {
  futures: {
    title: "Futures", tools: [h("label", {}, "Compare with", compareSelect)], render: futureRows,
    isHidden: (run) => !(run.futures?.length > 1),
  },
  faults: { title: "Faults in force", render: faultsAndDueSteps },
  events: { title: "Scheduling events", render: eventRows, isHidden: (run) => !run.events || !insideBox.checked },
  inside: { title: "Inside the shards", tools: INSIDE_TOOLS, render: insidePanels },
};

let liveControls = null;
// A redraw between a press and its release would replace the element, and the click would be lost.
let isPressed = false;

// Ask for the run's state, and draw it. Return false if the run is over.
async function refresh() {
  const changes = posts.changes;
  const state = await request("/state", {}, insideQuery()).catch((error) => error);
  if (state instanceof Error) return !(state instanceof RunIsOver);
  if (changes !== posts.changes || isPressed || view.dragging) return true;
  // Whoever stops the clock wants to look inside.
  const wasPlaying = runs[0]?.clock.playing ?? true;
  runs = state.other ? [state, state.other] : [state];
  if (wasPlaying && !state.clock.playing && !insideBox.checked) {
    insideBox.checked = true;
    return refresh();
  }
  if (liveControls) showLiveState(state);
  return true;
}

function showLiveState(state) {
  liveControls.update(state);
  updateInsideTools(state);
  const others = (state.futures ?? []).map(({ name }) => name).filter((name) => name !== state.future);
  setOptions(compareSelect, ["", ...others], (name) => name || "none");
  if (!posts.underWay) compareSelect.value = state.other?.future ?? "";
  // The answer changes its length from step to step. It must not move the tables that someone is stepping through.
  const answer = TOPICS.answer.section;
  const above = insideBox.checked ? TOPICS.inside.section : dialog;
  if (above.nextSibling !== answer) above.after(answer);
  // After a rewind, the times that were selected may not have come yet.
  if (view.selectedTime > view.end) view.selectedTime = null;
  if (view.zoomedRange?.[1] > view.end) view.zoom(null);
  draw();
  subtitle.textContent = `${state.folder}: ${state.about}, at ${formatDuration(state.end)}`;
}

// Poll the live run and redraw the page, until the run is over.
async function followLiveRun() {
  while (!runs.length) {
    if (!(await refresh())) return;
  }
  const { lesson } = runs[0];
  liveControls = controls();
  layOut(lesson && h("div", { class: "finding", id: "lesson" }, h("b", {}, lesson.title), h("p", {}, lesson.text)), liveControls.element);
  showLiveState(runs[0]);
  for (const name of ["pointerdown", "pointerup", "pointercancel"]) {
    addEventListener(name, (event) => {
      isPressed = name === "pointerdown" && !event.target.closest(".controls, .tools");
    });
  }
  let isOn = true;
  while (isOn) {
    const startedAt = performance.now();
    isOn = await refresh();
    // Poll less often when a poll is slow, so that the page does not slow down the run.
    const waitMs = isOn ? Math.max(POLL_MS, 5 * (performance.now() - startedAt)) : 0;
    await new Promise((resolve) => setTimeout(resolve, waitMs));
  }
  const report = `schedlab report ${shellWord(runs[0].folder)}`;
  liveControls.element.replaceChildren(h("p", { class: "finding" }, `The run is over. For its report: ${report}`));
  document.body.classList.add("over");
}
