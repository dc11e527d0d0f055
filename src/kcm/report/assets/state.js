// What is chosen and where the view lies, and the same as the page's address.

const LAYERS = ["topics", ...(hasTimeline || fields.length ? ["change"] : []), "density", "distances"];
const state = {};
// The point in the middle, and the scale over that at which the whole map fits.
const view = { x: 0, y: 0, zoom: 1, scale: 1, fit: 1, width: 0, height: 0 };
// What follows from the state.
const shown = { measured: null, found: null, focus: null, names: [] };

function address() {
  const { place, neuron, field, period } = state;
  const entries = {
    [place?.parent ? "subtopic" : "topic"]: neuron ? undefined : place?.id,
    neuron: neuron?.number,
    q: state.query || undefined,
    since: periods[period?.[0]],
    until: periods[period?.[1]],
    field: field?.name,
    value: field?.values[state.value],
    layer: state.layer === "topics" ? undefined : state.layer,
    sort: state.sort || undefined,
    view: [view.x, view.y, view.zoom].map((number) => +number.toFixed(3)).join("_"),
  };
  return `#${new URLSearchParams(Object.entries(entries).filter(([, value]) => value !== undefined))}`;
}

// Whatever the address names that this map lacks is passed by. Returns the view, if it has one.
function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const number = (name) => (/^-?\d+$/.test(given.get(name)) ? +given.get(name) : undefined);
  const neuron = neurons[number("neuron")], id = number("subtopic") ?? number("topic");
  const period = ["since", "until"].map((name) => periods.indexOf(given.get(name)));
  const field = fields.find((each) => each.name === given.get("field") && each.values.includes(given.get("value")));
  Object.assign(state, {
    neuron,
    place: neuron ? neuron.subtopic ?? neuron.topic : places.find((place) => place.id === id),
    query: given.get("q") ?? "",
    period: period[0] >= 0 && period[0] <= period[1] ? period : undefined,
    field,
    value: field?.values.indexOf(given.get("value")),
    layer: LAYERS.includes(given.get("layer")) ? given.get("layer") : "topics",
    sort: ["size", "growth"].includes(given.get("sort")) ? given.get("sort") : "",
  });
  const [x, y, zoom] = (given.get("view") ?? "").split("_").map(Number);
  return [x, y, zoom].every(Number.isFinite) ? { x, y, zoom } : null;
}

let pendingAddress = 0;
function writeAddress(newStep) {
  clearTimeout(pendingAddress);
  pendingAddress = 0;
  try {
    if (address() !== location.hash) history[newStep ? "pushState" : "replaceState"](null, "", address());
  } catch {
    // A notebook's frame has no address of its own.
  }
}

// Browsers limit how often the address may change, so a moving view is written once it rests.
function writeAddressSoon() {
  clearTimeout(pendingAddress);
  pendingAddress = setTimeout(writeAddress, 150);
}

function passes({ period, values }) {
  const inPeriod = !state.period || (period >= state.period[0] && period <= state.period[1]);
  return inPeriod && (!state.field || values[fields.indexOf(state.field)].includes(state.value));
}
const entryOf = (place) => shown.measured.entries[place.number];
