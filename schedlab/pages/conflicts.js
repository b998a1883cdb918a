// Lists the placements that the API server or a kubelet refused.
function conflictRows(run, storyLink) {
  return expandableTable("conflicts", {
    headings: ["At", "Pod", "What happened", "Cause"],
    items: run.conflicts,
    cellsOf: ([at, uid, name, reason, cause]) => [`${at.toFixed(3)}s`, storyLink(name, { uid }), reason, cause],
    emptyText: run.conflictCount ? "The live view no longer has these conflicts." : "There were no conflicts.",
  });
}
