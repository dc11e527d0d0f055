// Cells, outlines and the view, in units in which neighbours are 1 apart.

const canvas = byId("map");
const cornersOf = ({ x, y }, size = 1) => grid.corners.map(([dx, dy]) => [x + size * dx, y + size * dy]);

function cellsPath(members, size = 1) {
  const path = new Path2D();
  for (const neuron of members) {
    cornersOf(neuron, size).forEach((corner, n) => path[n ? "lineTo" : "moveTo"](...corner));
    path.closePath();
  }
  return path;
}

// The sides that only one of the cells has, joined into loops with rounded corners.
function outline(members) {
  const key = ([x, y]) => `${Math.round(2 * x)} ${Math.round((6 * y) / grid.rowSpacing)}`;
  const sides = new Map(), exits = new Map(), path = new Path2D();
  for (const corners of members.map((neuron) => cornersOf(neuron))) {
    corners.forEach((point, n) => {
      const [from, to] = [point, corners[(n + 1) % corners.length]].map(key);
      if (!sides.delete(`${to},${from}`)) sides.set(`${from},${to}`, { point, from, to });
    });
  }
  for (const side of sides.values()) exits.set(side.from, [...(exits.get(side.from) ?? []), side]);
  for (const [start, waiting] of exits) {
    while (waiting.length) {
      const loop = [];
      let at = start;
      do {
        const side = exits.get(at).pop();
        loop.push(side.point);
        at = side.to;
      } while (at !== start);
      const middle = (n) => loop[n % loop.length].map((v, axis) => (v + loop[(n + 1) % loop.length][axis]) / 2);
      path.moveTo(...middle(0));
      for (let n = 1; n <= loop.length; n++) path.quadraticCurveTo(...loop[n % loop.length], ...middle(n));
      path.closePath();
    }
  }
  return path;
}

function nearest(members, x, y) {
  const away = (neuron) => Math.hypot(neuron.x - x, neuron.y - y);
  return members.reduce((best, neuron) => (away(neuron) < away(best) ? neuron : best));
}

function boundsOf(members) {
  const extreme = (axis, pick) => members.reduce((value, neuron) => pick(value, neuron[axis]), members[0][axis]);
  return {
    left: extreme("x", Math.min) - 0.6, right: extreme("x", Math.max) + 0.6,
    top: extreme("y", Math.min) - 0.6, bottom: extreme("y", Math.max) + 0.6,
  };
}

for (const place of places) {
  const members = place.neurons, mean = (axis) => sum(members.map((neuron) => neuron[axis])) / members.length;
  const middle = nearest(members, mean("x"), mean("y"));
  [place.x, place.y, place.width] = place.anchor ?? [middle.x, middle.y, 1.3 * Math.sqrt(members.length)];
  place.path = outline(members);
  place.bounds = boundsOf(members);
}
const wholeMap = boundsOf(neurons);

const toScreen = ({ x, y }) => [view.width / 2 + (x - view.x) * view.scale, view.height / 2 + (y - view.y) * view.scale];
const toMap = (x, y) => [view.x + (x - view.width / 2) / view.scale, view.y + (y - view.height / 2) / view.scale];
const scaleFor = ({ left, right, top, bottom }) => Math.max(Math.min((view.width - 12) / (right - left), (view.height - 12) / (bottom - top)), 0.01);

function onScreen(point, margin) {
  const [x, y] = toScreen(point);
  return x > -margin && x < view.width + margin && y > -margin && y < view.height + margin;
}

// Both levels follow the fitted scale, so that subtopics have their turn at any window size.
const SUBTOPICS_ZOOM = 1.5;
const keywordsZoom = () => Math.max(90 / view.fit, 3);
const level = () => (view.zoom >= keywordsZoom() ? "keywords" : view.zoom >= SUBTOPICS_ZOOM ? "subtopics" : "topics");

function moveTo({ x = view.x, y = view.y, zoom = view.zoom }) {
  view.zoom = clamp(zoom, 0.8, 2.5 * keywordsZoom());
  view.scale = view.zoom * view.fit;
  view.x = clamp(x, wholeMap.left, wholeMap.right);
  view.y = clamp(y, wholeMap.top, wholeMap.bottom);
}

function frameOn(bounds, mostZoom = 0.95 * keywordsZoom()) {
  const { left, right, top, bottom } = bounds;
  moveTo({ x: (left + right) / 2, y: (top + bottom) / 2, zoom: clamp((0.9 * scaleFor(bounds)) / view.fit, 1, mostZoom) });
}

function zoomBy(factor, x = view.width / 2, y = view.height / 2) {
  const before = toMap(x, y);
  moveTo({ zoom: view.zoom * factor });
  const after = toMap(x, y);
  moveTo({ x: view.x + before[0] - after[0], y: view.y + before[1] - after[1] });
}

function reveal(point) {
  if (!onScreen(point, -Math.min(view.scale / 2, view.height / 4))) moveTo({ x: point.x, y: point.y });
}

function measureCanvas() {
  Object.assign(view, { width: canvas.clientWidth, height: canvas.clientHeight });
  view.fit = scaleFor(wholeMap);
  moveTo({});
}
