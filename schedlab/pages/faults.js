// Lists the faults that are in force in a live run, each with what it will cause next.

function nextEffect(fault, now) {
  if (fault.nextAt === null) return fault.next;
  const wait = fault.nextAt - now < 1 ? "Now" : `In about ${formatDuration(Math.round(fault.nextAt - now))}`;
  return [h("b", {}, `${wait}: `), fault.next];
}

// A click on a fault's button calls `heal` with that item of `run.faults`.
function faultRows(run, heal) {
  if (!run.faults.length) return h("p", { class: "quiet" }, "No fault is in force.");
  const healButton = (fault) => h("button", { type: "button", title: `Heal the ${fault.description}`, onclick: () => heal(fault) }, "Heal");
  const rows = run.faults.map((fault) => ({
    cells: [
      fault.description,
      formatDuration(fault.since),
      fault.until === null ? "no end" : formatDuration(fault.until),
      nextEffect(fault, run.end),
      fault.heal ? healButton(fault) : "",
    ],
  }));
  return table(["Fault", "Since", "Until", "What comes next", ""], rows);
}
