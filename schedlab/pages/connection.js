// Connects the live view to its run.
class RunIsOver extends Error {}

async function request(path, options, query = {}) {
  const token = new URLSearchParams(location.search).get("token");
  const response = await fetch(`${path}?${new URLSearchParams({ token, ...query })}`, options).catch(() => null);
  if (!response || response.status === 503) throw new RunIsOver("The run is over.");
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const statusLine = h("output", { "aria-live": "polite" }, "Each command that you give here is added to the run's timeline.");
// A state that was asked for before the latest of these changes is out of date.
const posts = { underWay: 0, changes: 0 };

// Send a command or a control, and redraw the page. `describe` turns a good reply into a sentence.
async function post(path, body, describe) {
  posts.underWay++;
  const reply = await request(path, { method: "POST", body: JSON.stringify(body) })
    .catch(() => ({ error: "The run does not answer." }));
  posts.underWay--;
  posts.changes++;
  await refresh();
  statusLine.className = reply.ok ? "" : "bad";
  statusLine.textContent = reply.ok ? describe(reply) : reply.error;
}

// Return the steps that the user has added, and that begin as soon as the clock moves.
const stepsAboutToBegin = (run) => run.dueSteps.filter((step) => step.at - run.end < 0.003);

// Add a step to the run's timeline.
function sendStep(step, confirmation) {
  return post("/command", step, ({ at, fork, warnings }) => [
    fork && `You acted in the past, so this is a new future: ${fork}.`,
    `At ${formatDuration(at)}: ${confirmation}`,
    !runs[0].clock.playing && "It happens when the clock moves.",
    ...warnings,
  ].filter(Boolean).join(" "));
}

const sendControl = (action, fields = {}) => post("/control", { action, ...fields }, (reply) => reply.note);
