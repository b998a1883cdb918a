// Lists the placements that the API server or a kubelet refused. They are grouped by the latest step before them.
const ROWS_OF_FIRST_GROUP = 8;
const ROWS_OF_OTHER_GROUPS = 3;

// The title gives the order in time. The step may not be the cause.
function conflictGroupTitle({ count, step }) {
  const since = step ? `since ${step.text}, at ${formatDuration(step.at)}` : "before the first step";
  return h("h4", { style: { marginTop: "10px", overflowWrap: "anywhere" } }, `${formatInteger(count)} ${since}`);
}

function conflictGroup(run, group, storyLink) {
  const conflicts = run.conflicts.filter(([, , , , , groupId]) => groupId === group.id);
  if (!conflicts.length) return [conflictGroupTitle(group), h("p", { class: "quiet" }, "The live view no longer has these conflicts.")];
  const topic = `conflicts/${group.id}`;
  const collapsedCount = group === run.conflictGroups[0] ? ROWS_OF_FIRST_GROUP : ROWS_OF_OTHER_GROUPS;
  const shown = view.expandedTopics.has(topic) ? conflicts : conflicts.slice(0, collapsedCount);
  const rows = shown.map(([at, uid, name, reason, cause]) => ({ cells: [`${at.toFixed(3)}s`, storyLink(name, { uid }), reason, cause] }));
  return [
    conflictGroupTitle(group),
    table(["At", "Pod", "What happened", "Cause"], rows),
    shown.length < conflicts.length && h("p", {}, link(`${formatInteger(conflicts.length - shown.length)} more`, () => {
      view.expandedTopics.add(topic);
      draw("conflicts");
    })),
  ];
}

function conflictRows(run, storyLink) {
  if (!run.conflictCount) return h("p", { class: "quiet" }, "There were no conflicts.");
  const notes = [
    run.newestFirst && "The newest come first.",
    "Each conflict is under the latest step before it. That step may not be its cause.",
    run.conflictCount > run.conflicts.length
      && `${formatInteger(run.conflicts.length)} of ${formatInteger(run.conflictCount)} conflicts are listed.`,
  ];
  return [
    h("p", { class: "quiet" }, notes.filter(Boolean).join(" ")),
    expandable("conflicts", run.conflictGroups, (groups) => groups.map((group) => conflictGroup(run, group, storyLink))),
  ];
}
