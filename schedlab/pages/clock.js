// Builds the live view's controls for the clock: pause, step, skip, speed and rewind.
const SPEEDS = [0.001, 0.01, 0.1, 0.5, 1, 2, 5, 20, 100, 1000];
const MAX_SECONDS = 3650 * 86400;
const STEP_TARGETS = {
  "": "any event", Attempted: "a decision", PodBound: "a bind", conflict: "a conflict", Nominated: "a preemption", Evicted: "an eviction",
};

// Return the controls' element, and a function that updates them from the run's clock.
function clockControls() {
  const button = (text, title, onclick) => h("button", { type: "button", title, onclick }, text);
  let isRunning = true;
  const playButton = button("Pause", false, () => sendControl(isRunning ? "pause" : "play"));
  const event = h("select", { "aria-label": "Step to" }, Object.entries(STEP_TARGETS).map(([value, text]) => h("option", { value }, text)));
  const pod = h("input", { type: "search", "aria-label": "Step for", placeholder: "any pod or workload", size: 18 });
  const step = (action) => () => sendControl(action, { event: event.value, pod: pod.value.trim() });
  const speed = h("select", { "aria-label": "Speed", onchange: () => sendControl("speed", { speed: Number(speed.value) }) });

  const seconds = numberInput("Time in seconds", { step: "any", max: MAX_SECONDS });
  const reading = h("span", { class: "reading", id: "now" });
  const position = liveSlider({ "aria-label": "Rewind", step: "any" }, {
    onMove: (value) => (reading.textContent = formatTime(value)),
    send(value) {
      const isAtEnd = value >= 0.9999 * position.input.max;
      return sendControl("go", { seconds: isAtEnd ? runs[0].clock.head : Number(value.toFixed(3)) });
    },
  });

  const fields = h("fieldset", {},
    h("div", { class: "group" },
      playButton, speed,
      button("Skip to the next change", "Run until a pod, a node or a fault changes", () => sendControl("skip"))),
    form(step("step"),
      button("Back", "Go back to the previous such event", step("back")),
      h("button", { title: "Run to the next such event" }, "Step"),
      "to", event, "of", pod),
    h("label", { class: "wide" }, "Rewind", position.input, reading),
    form(() => sendControl("go", { seconds: Number(seconds.value) }), seconds, "s", h("button", {}, "Go")));
  const note = h("p", { class: "quiet", id: "clock-note" });

  function update(clock) {
    fields.disabled = Boolean(clock.whyFixed);
    isRunning = clock.playing || clock.moving;
    playButton.textContent = isRunning ? "Pause" : "Play";
    playButton.disabled = clock.hasEnded && !clock.moving;
    setOptions(speed, [...new Set([...SPEEDS, clock.speed])].sort((a, b) => a - b), (value) => `${value}× speed`);
    if (!posts.underWay) speed.value = clock.speed;
    if (!position.isInUse()) {
      Object.assign(position.input, { max: clock.head, value: clock.now });
      reading.textContent = formatTime(clock.now);
    }
    note.textContent = clockNote(clock);
    note.hidden = !note.textContent;
  }
  return { element: [fields, note], update };
}

function clockNote(clock) {
  if (clock.whyFixed) return clock.whyFixed;
  if (clock.moving) return "The clock is moving to that moment. Pause cancels this.";
  if (clock.isInPast) return `This is the past. The run has reached ${formatTime(clock.head)}. If you act now, you make a fork, and this future is kept.`;
  if (clock.failure) return `An error has ended the run: ${clock.failure}`;
  return clock.hasEnded ? "The run's duration is over. You can still read it and rewind it. Ctrl-C in the terminal closes it." : "";
}
