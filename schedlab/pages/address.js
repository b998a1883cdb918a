// Keeps the open story and the zoomed range in the fragment of the page's address, so that they can be linked to.
// An example is #workload=shop/cart&run=second&from=60&to=120.
const STORY_KEYS = ["pod", "uid", "workload", "run"];
const ADDRESS_KEYS = [...STORY_KEYS, "from", "to"];
const NO_STORY = Object.fromEntries(STORY_KEYS.map((key) => [key, undefined]));

const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// Change some parts of the address, as a new entry in the browser's history. A part that is undefined is removed.
function pushAddress(changes, state = null) {
  const address = { ...readAddress(), ...changes };
  const fragment = ADDRESS_KEYS
    .filter((key) => address[key] !== undefined)
    .map((key) => `${key}=${encodeURIComponent(address[key]).replaceAll("%2F", "/")}`)
    .join("&");
  const url = new URL(location.href);
  url.hash = fragment;
  if (url.href !== location.href) history.pushState(state, "", url);
}

// Return the parts of an address for a range of time. The range is rounded outwards, to about a thousandth of its length.
function rangeAddress(range) {
  if (!range) return { from: undefined, to: undefined };
  const scale = 10 ** clamp(Math.ceil(3 - Math.log10(range[1] - range[0])), 0, 6);
  return { from: Math.floor(range[0] * scale) / scale, to: Math.ceil(range[1] * scale) / scale };
}

// Return {range} for an address that has one, or {problem} if its range is not within a run that ends at `end`.
function rangeOf(address, end) {
  if (address.from === undefined && address.to === undefined) return {};
  const from = Number(address.from ?? 0);
  const to = Math.min(end, Number(address.to ?? end));
  if (0 <= from && from + 0.001 <= to) return { range: [from, to] };
  return { problem: `The range in the address is not valid. It takes seconds from 0 to ${Number(end.toFixed(3))}.` };
}
