// Turn what the reader does into changes of the state, and show them.

// Shows again what depends on the named parts of the state, or with none named, everything.
function show(...changed) {
  const touched = (...names) => !changed.length || names.some((name) => changed.includes(name));
  if (touched("period", "field")) {
    shown.measured = measure(state);
    showFilters();
  }
  if (touched("period", "field", "sort")) showDirectory();
  if (touched("period", "field", "query")) {
    shown.found = search(state.query);
    showResults();
  }
  if (byId("search").value !== state.query) byId("search").value = state.query;
  byId("sort").value = state.sort;
  showSelection();
  showLegend();
  measureCanvas();
  redraw();
}

const fit = () => frameOn(wholeMap);

function frameSelection() {
  if (state.neuron) moveTo({ x: state.neuron.x, y: state.neuron.y, zoom: Math.max(view.zoom, keywordsZoom()) });
  else if (state.place) frameOn(state.place.bounds);
  else if (shown.found?.lit.size) frameOn(boundsOf([...shown.found.lit.keys()]), keywordsZoom());
  else fit();
}

function change({ typing, ...changes }) {
  if (pendingAddress) writeAddress();
  const { place: left, query } = state, focused = document.activeElement;
  if (changes.neuron) changes.place = changes.neuron.subtopic ?? changes.neuron.topic;
  else if ("place" in changes) changes.neuron = undefined;
  Object.assign(state, changes);
  show(...Object.keys(changes));
  if ("place" in changes) {
    shown.focus = null;
    frameSelection();
    byId("details").scrollTop = 0;
    if ("query" in changes) byId("side").scrollTop = 0;
    // Focus goes to what was opened, and back to its row, unless the map or the search has it.
    if (focused !== canvas && !typing) {
      const row = [...byId("side").querySelectorAll(`.row[data-place="${left?.topic.number}"]`)].find((each) => each.offsetParent);
      (state.place ? byId("details") : row ?? canvas).focus();
    }
  }
  // All the keys of one search are one step back.
  if (typing && query) writeAddressSoon();
  else writeAddress(true);
}
addEventListener("choose", ({ detail }) => change(detail));

function moved() {
  redraw();
  writeAddressSoon();
}

addEventListener("point", ({ detail: { target, follow } }) => {
  shown.focus = target;
  if (target && follow) reveal(target);
  redraw();
});

// What is named at that point opens. Once it is open, what lies within it does.
function openAt(x, y) {
  const name = shown.names.find((each) => each.place && overlap(each, { x, y, width: 0, height: 0 }));
  const point = toMap(x, y), neuron = nearest(neurons, ...point);
  if (name && name.place !== state.place) change({ place: name.place });
  else if (Math.hypot(neuron.x - point[0], neuron.y - point[1]) > 0.75) state.place && change({ place: undefined });
  else {
    const place = partsOf(neuron.topic).includes(neuron.subtopic) ? neuron.subtopic : neuron.topic;
    change(level() === "keywords" || place === state.place ? { neuron } : { place });
  }
}

const pointers = new Map();
let travelled = 0;
canvas.addEventListener("pointerdown", (event) => {
  canvas.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
  travelled = 0;
});
canvas.addEventListener("pointermove", (event) => {
  const from = pointers.get(event.pointerId), to = [event.offsetX, event.offsetY];
  if (!from) return;
  const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
  const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  if (other) zoomBy(apart(to, other) / (apart(from, other) || 1), ...other);
  else moveTo({ x: view.x - (to[0] - from[0]) / view.scale, y: view.y - (to[1] - from[1]) / view.scale });
  travelled += apart(from, to);
  pointers.set(event.pointerId, to);
  moved();
});
for (const type of ["pointerup", "pointercancel"]) canvas.addEventListener(type, (event) => pointers.delete(event.pointerId));
canvas.addEventListener("click", (event) => travelled <= 8 && openAt(event.offsetX, event.offsetY));
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoomBy(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), event.offsetX, event.offsetY);
  moved();
}, { passive: false });

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const focusedNeuron = () => (neurons.includes(shown.focus) ? shown.focus : null);

function step([across, down]) {
  const { number } = focusedNeuron() ?? state.neuron ?? nearest(neurons, view.x, view.y);
  const within = (at, side) => (grid.toroidal ? (at + side) % side : clamp(at, 0, side - 1));
  shown.focus = neurons[within(Math.floor(number / grid.columns) + down, grid.rows) * grid.columns + within((number % grid.columns) + across, grid.columns)];
  reveal(shown.focus);
}

// Returns false for a key that is left to the browser.
function press({ key, shiftKey, target }) {
  const typing = target.matches("input, select"), onMap = target === canvas || target === document.body;
  if (key === "Escape" && state.place) change({ place: undefined });
  else if (key === "Escape" && state.query) change({ query: "", place: undefined, typing });
  else if (key === "Enter" && target === byId("search")) byId("results").querySelector(".row, .more:not([hidden]), .chip")?.focus();
  else if (typing) return false;
  else if (key === "/") byId("search").select();
  else if (key === "0" || (key === "Home" && onMap)) fit();
  else if (["+", "=", "-"].includes(key)) zoomBy(key === "-" ? 1 / 1.5 : 1.5);
  else if (!onMap) return false;
  else if (key === "Enter") focusedNeuron() ? change({ neuron: focusedNeuron() }) : openAt(view.width / 2, view.height / 2);
  else if (!ARROWS[key]) return false;
  else if (shiftKey) step(ARROWS[key]);
  else moveTo({ x: view.x + (80 * ARROWS[key][0]) / view.scale, y: view.y + (80 * ARROWS[key][1]) / view.scale });
  return true;
}
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || !press(event)) return;
  event.preventDefault();
  if (event.key === "/") byId("search").focus();
  moved();
});

for (const [id, action] of Object.entries({ "zoom-in": () => zoomBy(1.7), "zoom-out": () => zoomBy(1 / 1.7), "zoom-fit": fit, save: savePicture })) {
  byId(id).addEventListener("click", () => {
    action();
    moved();
  });
}
for (const choice of [...byId("layers").children]) {
  const { layer } = choice.dataset;
  if (LAYERS.includes(layer)) byId("layer").append(new Option(choice.textContent, layer));
  else choice.remove();
  choice.addEventListener("click", () => change({ layer }));
}
for (const name of ["layer", "sort"]) byId(name).addEventListener("change", ({ target }) => change({ [name]: target.value }));
if (!hasTimeline) byId("sort").querySelector("[value=growth]").remove();
byId("search").addEventListener("input", ({ target }) => change({ query: target.value, place: undefined, typing: true }));

function followAddress() {
  clearTimeout(pendingAddress);
  pendingAddress = 0;
  const given = readAddress();
  show();
  if (given) moveTo(given);
  else frameSelection();
}
addEventListener("popstate", followAddress);
darkMode.addEventListener("change", () => {
  readTheme();
  show();
});

byId("totals").textContent = [
  count(sum(topics.map(({ size }) => size)), "document"),
  count(topics.length, "topic"),
  `${grid.rows}×${grid.columns}${grid.toroidal ? ", edges joined" : ""}`,
].join(" · ");
readTheme();
followAddress();
new ResizeObserver(() => {
  measureCanvas();
  draw(); // a resized canvas is stretched, and the next frame would come too late
}).observe(canvas);
