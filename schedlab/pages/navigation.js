// Makes the page follow its address: opens the story that the address names, and zooms to its range.
const addressNote = h("p", { class: "finding warning", id: "address-note", role: "status", hidden: "" });

// Return the story with this number. The report stores its stories in compressed chunks.
async function storedStory(runIndex, position) {
  if (position < 0) return null;
  const chunk = await readCompressedJson(`stories-${runIndex}-${Math.floor(position / data.chunk)}`);
  return chunk[position % data.chunk];
}

// A live run that is over answers no more. Return a story that says where the real one is.
function storyAfterEnd(run, { pod, uid, workload }) {
  const name = workload ?? pod ?? run.pods.find(([podUid]) => podUid === uid)?.[1];
  const command = name ? `story ${shellWord(run.folder)} ${shellWord(shortName(name))}` : `report ${shellWord(run.folder)}`;
  const outcome = `The run is over, and its stories are in its folder. To read this one: schedlab ${command}`;
  return { title: name && fullName(name), outcome, lines: [], panels: [] };
}

// Return the story of a pod or a workload, or null if there is none. Of the pods with one name, prefer the one that exists.
async function loadStory(runIndex, { pod, uid, workload }) {
  if (data.live) {
    const podQuery = uid ? { uid } : { pod: fullName(pod ?? "") };
    const query = { ...(workload ? { workload: fullName(workload) } : podQuery), future: runs[runIndex].future ?? "" };
    return request("/story", {}, query)
      .catch((error) => (error instanceof RunIsOver ? storyAfterEnd(runs[runIndex], { pod, uid, workload }) : null));
  }
  const run = runs[runIndex];
  if (workload) {
    const position = run.workloads.findIndex(({ name }) => name === fullName(workload));
    return position < 0 ? null : storedStory(runIndex, run.pods.length + position);
  }
  const namesakes = run.pods.filter(([podUid, name]) => (uid ? podUid === uid : fullName(name) === fullName(pod)));
  const existing = namesakes.find(([, , state]) => !state.startsWith("Deleted"));
  return storedStory(runIndex, run.pods.indexOf(existing ?? namesakes.at(-1)));
}

// Open a story by going to its address. `target` is {uid} for a pod, or {workload}.
async function openStory(runIndex, target) {
  const run = runs[runIndex];
  let parts = target;
  if (target.uid) {
    const pod = (await loadStory(runIndex, target))?.title;
    // The pods of a StatefulSet use one name in turn, and then only the uid tells them apart.
    const isUnique = !data.live && run.pods.filter(([, name]) => fullName(name) === pod).length === 1;
    parts = { pod, uid: isUnique ? undefined : target.uid };
  }
  pushAddress({ ...NO_STORY, ...parts, run: runs.length > 1 ? run.name : undefined }, { followsStory: dialog.open });
  await followAddress();
}

function closeStory() {
  pushAddress(NO_STORY);
  followAddress();
}

// Return a function that links text to the story of {uid} or {workload}. Without such a story, it returns plain text.
function storyLinker(runIndex) {
  return (text, { uid, workload }, textWithoutStory = text) => {
    const run = runs[runIndex];
    run.withStory ??= new Set([...run.pods.map(([podUid]) => podUid), ...run.workloads.map(({ name }) => name)]);
    if (!data.live && !run.withStory.has(uid || workload)) return textWithoutStory;
    return link(text, () => openStory(runIndex, uid ? { uid } : { workload }));
  };
}

// Return {story, runIndex} for an address that names a story, or {problem} if the page does not have that story.
async function storyOf(address) {
  const name = address.workload || address.pod || address.uid;
  if (!name) return {};
  const runIndex = runs.length > 1 && address.run ? runs.findIndex((run) => run.name === address.run) : 0;
  if (runIndex < 0) return { problem: `This page has no run "${address.run}".` };
  const story = await loadStory(runIndex, address);
  if (story) return { story, runIndex };
  return { problem: `This page has no story of the ${address.workload ? "workload" : "pod"} "${name}".` };
}

async function followAddress() {
  const fragment = location.hash;
  const address = readAddress();
  const { story, runIndex, problem: storyProblem } = await storyOf(address);
  if (fragment !== location.hash) return; // The address has changed again.
  const { range = null, problem: rangeProblem } = rangeOf(address, view.end);
  const unknownKey = Object.keys(address).find((key) => !ADDRESS_KEYS.includes(key) && !Object.hasOwn(TOPICS, key));
  const problems = [storyProblem, rangeProblem, unknownKey && `The address has an unknown part, "${unknownKey}".`].filter(Boolean);
  addressNote.textContent = problems.join(" ");
  addressNote.hidden = !problems.length;

  hideTooltip();
  if (String(range) !== String(view.zoomedRange)) {
    view.zoomedRange = range;
    draw(...TIMED_TOPICS);
  }
  if (story) {
    const goBack = history.state?.followsStory ? () => history.back() : null;
    const workloadName = address.workload && fullName(address.workload);
    showStory(story, { run: runs[runIndex], workloadName, storyLink: storyLinker(runIndex), goBack });
  } else {
    hideStory();
  }
  if (problems.length) addressNote.scrollIntoView({ block: "center" });
}
