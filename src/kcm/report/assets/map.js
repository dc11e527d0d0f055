"use strict";

// Corpus text reaches the page only through textContent and the canvas.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { rows, columns, words } = data;
const neurons = data.neurons.map(([hits, labels, caption, documents]) => ({ hits, labels, caption, documents }));
const topics = data.sections.flatMap((section) => section.children);
const canvas = byId("map");
const pen = canvas.getContext("2d");
const FONT = getComputedStyle(document.body).fontFamily;
const PAPER = "#faf8f4", INK = "#23272f", ACCENT = "#c2410c";
// Pixels a cell from which subtopics, and then each neuron's keywords, are written.
const SUBTOPICS_FROM = 1.7, KEYWORDS_FROM = 62;

const view = { x: 0, y: 0, scale: 1, fit: 1, width: 0, height: 0 };
const shown = { layer: "topics", lit: null, region: null, neuron: null };

function element(tag, text, className) {
  const node = document.createElement(tag);
  if (text !== undefined) node.textContent = text;
  if (className) node.className = className;
  return node;
}

function button(text, className, action) {
  const node = element("button", text, className);
  node.addEventListener("click", action);
  return node;
}

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const nameOf = (branch, length = 3) => branch.name.split(" · ").slice(0, length).join(" · ");
const cellOf = (neuron) => [neuron % columns, Math.floor(neuron / columns)];

// Geometry, in cells

function outline(members) {
  const inside = new Set(members);
  const has = (x, y) => x >= 0 && x < columns && inside.has(y * columns + x);
  const corner = (x, y) => y * (columns + 1) + x;
  const next = new Map();
  const edge = (from, to) => next.set(from, [...(next.get(from) ?? []), to]);
  for (const [x, y] of members.map(cellOf)) {
    if (!has(x, y - 1)) edge(corner(x, y), corner(x + 1, y));
    if (!has(x + 1, y)) edge(corner(x + 1, y), corner(x + 1, y + 1));
    if (!has(x, y + 1)) edge(corner(x + 1, y + 1), corner(x, y + 1));
    if (!has(x - 1, y)) edge(corner(x, y + 1), corner(x, y));
  }
  const path = new Path2D();
  for (const [start, exits] of next) {
    while (exits.length) {
      const loop = [];
      let at = start;
      do {
        loop.push([at % (columns + 1), Math.floor(at / (columns + 1))]);
        at = next.get(at).pop();
      } while (at !== start);
      const middle = (n) => loop[n % loop.length].map((v, axis) => (v + loop[(n + 1) % loop.length][axis]) / 2);
      path.moveTo(...middle(0));
      for (let n = 1; n <= loop.length; n++) path.quadraticCurveTo(...loop[n % loop.length], ...middle(n));
      path.closePath();
    }
  }
  return path;
}

function centre(members) {
  const cells = members.map(cellOf);
  const mean = [0, 1].map((axis) => cells.reduce((sum, cell) => sum + cell[axis], 0) / cells.length);
  const away = ([x, y]) => Math.hypot(x - mean[0], y - mean[1]);
  const [x, y] = cells.reduce((best, cell) => (away(cell) < away(best) ? cell : best));
  return { x: x + 0.5, y: y + 0.5, width: 1.3 * Math.sqrt(cells.length) };
}

// A pixel a neuron, which the canvas then scales.
function heat(values, dark) {
  const sorted = [...values].sort((a, b) => a - b);
  const [low, high] = [0.02, 0.98].map((share) => sorted[Math.round(share * (sorted.length - 1))]);
  const image = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
  const pixels = new ImageData(columns, rows);
  values.forEach((value, neuron) => {
    const share = Math.min(Math.max((value - low) / (high - low || 1), 0), 1);
    pixels.data.set([...[252, 249, 240].map((light, n) => light + (dark[n] - light) * share), 255], 4 * neuron);
  });
  image.getContext("2d").putImageData(pixels, 0, 0);
  return image;
}

for (const topic of topics) {
  [topic.colour, topic.x, topic.y, topic.width] = data.styles[topic.topic];
  topic.path = outline(topic.neurons);
  for (const neuron of topic.neurons) neurons[neuron].topic = topic;
  for (const child of topic.children) Object.assign(child, centre(child.neurons), { path: outline(child.neurons) });
}
const bySize = [...topics].sort((a, b) => b.neurons.length - a.neurons.length);
const images = {
  distances: heat(data.distances, [84, 112, 168]),
  density: heat(neurons.map((neuron) => Math.sqrt(neuron.hits)), [214, 104, 48]),
};
const mostHits = neurons.reduce((most, neuron) => Math.max(most, neuron.hits), 1);

// Drawing

function* visibleCells() {
  const range = (offset, extent, limit) => [
    Math.max(Math.floor(-offset / view.scale), 0),
    Math.min(Math.ceil((extent - offset) / view.scale), limit),
  ];
  const [left, right] = range(view.x, view.width, columns), [top, bottom] = range(view.y, view.height, rows);
  for (let y = top; y < bottom; y++) for (let x = left; x < right; x++) yield [x, y, y * columns + x];
}

function stroke(path, colour, pixels) {
  pen.strokeStyle = colour;
  pen.lineWidth = pixels / view.scale;
  pen.stroke(path);
}

function drawGround(level) {
  if (shown.layer === "topics") {
    for (const topic of topics) {
      pen.fillStyle = topic.colour;
      pen.fill(topic.path, "evenodd");
    }
    if (level < 2 && view.scale > 9) {
      pen.fillStyle = "#ffffff5c";
      pen.beginPath();
      for (const [x, y, neuron] of visibleCells()) {
        const radius = 0.4 * Math.sqrt(neurons[neuron].hits / mostHits);
        pen.moveTo(x + 0.5 + radius, y + 0.5);
        pen.arc(x + 0.5, y + 0.5, radius, 0, 2 * Math.PI);
      }
      pen.fill();
    }
  } else {
    pen.imageSmoothingEnabled = false;
    pen.drawImage(images[shown.layer], 0, 0);
  }
  for (const topic of topics) {
    if (level) for (const child of topic.children) stroke(child.path, "#ffffff99", 1.2);
    if (shown.layer === "topics") stroke(topic.path, PAPER, Math.min(Math.max(view.scale / 8, 2), 7));
    else stroke(topic.path, "#23272f66", 1);
  }
}

function drawMarks() {
  const cell = (neuron) => {
    const path = new Path2D(), [x, y] = cellOf(neuron);
    path.roundRect(x + 0.05, y + 0.05, 0.9, 0.9, 0.22);
    return path;
  };
  if (shown.lit) {
    pen.fillStyle = PAPER + "a6";
    pen.fillRect(0, 0, columns, rows);
    for (const [neuron, strength] of shown.lit) {
      pen.fillStyle = `rgba(249, 140, 52, ${0.45 + 0.55 * strength})`;
      pen.fill(cell(neuron));
    }
  }
  if (shown.region) stroke(shown.region.path, INK, 2);
  if (shown.neuron !== null) stroke(cell(shown.neuron), ACCENT, 3);
}

function setFont(size, weight) {
  pen.font = `${weight} ${Math.round(size)}px ${FONT}`;
}

// Larger regions are named first, and a name that would cover another is left out.
function drawNames(branches, largest) {
  const taken = [];
  for (const branch of branches) {
    const x = view.x + branch.x * view.scale, y = view.y + branch.y * view.scale;
    if (!branch.size || x < -200 || y < -100 || x > view.width + 200 || y > view.height + 100) continue;
    const room = Math.max(branch.width * view.scale - 10, 56);
    const [first = "", ...rest] = branch.name.split(" · ");
    let size = Math.min(Math.max(0.14 * Math.sqrt(branch.neurons.length) * view.scale, 13), largest);
    setFont(size, 700);
    size = Math.max(Math.min(size, (size * room) / pen.measureText(first).width), 11);
    const small = Math.max(0.5 * size, 11), lines = [];
    setFont(small, 400);
    for (const word of rest.slice(0, 6)) {
      const longer = `${lines.at(-1)} · ${word}`;
      if (lines.length && pen.measureText(longer).width < Math.min(room, 13 * small)) lines[lines.length - 1] = longer;
      else if (pen.measureText(word).width < room) lines.push(word);
    }
    lines.length = Math.min(lines.length, branch.neurons.length * view.scale ** 2 > 16000 ? 2 : 1);
    const widths = lines.map((line) => pen.measureText(line).width);
    setFont(size, 700);
    const width = Math.max(pen.measureText(first).width, ...widths), height = size + 1.35 * small * lines.length;
    if (taken.some((box) => Math.abs(box.x - x) < (box.width + width) / 2 && Math.abs(box.y - y) < (box.height + height) / 2)) continue;
    taken.push({ x, y, width, height });
    const top = y - height / 2;
    pen.fillStyle = INK;
    pen.fillText(first, x, top + size / 2);
    setFont(small, 400);
    pen.fillStyle = INK + "c8";
    lines.forEach((line, n) => pen.fillText(line, x, top + size + 1.35 * small * (n + 0.65)));
  }
}

function drawKeywords() {
  const size = Math.min(Math.max(view.scale / 8, 11), 17);
  const most = Math.min(Math.floor((0.8 * view.scale) / (1.3 * size)), 5), cells = [...visibleCells()];
  for (let rank = 0; rank < most; rank++) {
    setFont(rank ? size - 1 : size, rank ? 400 : 700);
    pen.fillStyle = rank ? INK + "c0" : INK;
    for (const [x, y, neuron] of cells) {
      const caption = neurons[neuron].caption;
      if (rank >= caption.length) continue;
      const down = (rank - (Math.min(caption.length, most) - 1) / 2) * 1.3 * size;
      pen.fillText(words[caption[rank]], view.x + (x + 0.5) * view.scale, view.y + (y + 0.5) * view.scale + down, view.scale - 8);
    }
  }
}

function draw() {
  const zoom = view.scale / view.fit, dots = devicePixelRatio;
  const level = view.scale >= KEYWORDS_FROM && zoom > 1.3 ? 2 : zoom >= SUBTOPICS_FROM ? 1 : 0;
  pen.setTransform(dots, 0, 0, dots, 0, 0);
  pen.clearRect(0, 0, view.width, view.height);
  pen.save();
  pen.transform(view.scale, 0, 0, view.scale, view.x, view.y);
  drawGround(level);
  drawMarks();
  pen.restore();
  pen.textAlign = "center";
  pen.textBaseline = "middle";
  if (level === 2) drawKeywords();
  else if (level === 1) drawNames(bySize.flatMap((topic) => (topic.children.length ? topic.children : [topic])), 20);
  else drawNames(bySize, 30);
  canvas.dataset.level = ["topics", "subtopics", "keywords"][level];
}

let frame = 0;
function redraw() {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    draw();
  });
}

// Moving about

function frameOn(left, top, right, bottom) {
  view.scale = Math.max(Math.min((view.width - 40) / (right - left), (view.height - 76) / (bottom - top), 400), 0.5);
  view.x = (view.width - (left + right) * view.scale) / 2;
  view.y = (view.height + 40 - (top + bottom) * view.scale) / 2;
  redraw();
}

function fit() {
  frameOn(0, 0, columns, rows);
  view.fit = view.scale;
}

function zoomBy(factor, x = view.width / 2, y = view.height / 2) {
  factor = Math.min(Math.max(view.scale * factor, 0.8 * view.fit), Math.max(240, 2 * view.fit)) / view.scale;
  Object.assign(view, { scale: view.scale * factor, x: x - (x - view.x) * factor, y: y - (y - view.y) * factor });
  redraw();
}

function resize() {
  Object.assign(view, { width: canvas.clientWidth, height: canvas.clientHeight });
  Object.assign(canvas, { width: view.width * devicePixelRatio, height: view.height * devicePixelRatio });
  fit();
  draw(); // a resized canvas is blank, and the next frame would come too late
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
  else Object.assign(view, { x: view.x + to[0] - from[0], y: view.y + to[1] - from[1] });
  travelled += apart(from, to);
  pointers.set(event.pointerId, to);
  redraw();
});
for (const type of ["pointerup", "pointercancel"]) canvas.addEventListener(type, (event) => pointers.delete(event.pointerId));
canvas.addEventListener("click", (event) => {
  if (travelled > 5) return;
  const x = Math.floor((event.offsetX - view.x) / view.scale), y = Math.floor((event.offsetY - view.y) / view.scale);
  choose(x >= 0 && x < columns && y >= 0 && y < rows ? y * columns + x : null);
});
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoomBy(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), event.offsetX, event.offsetY);
}, { passive: false });
canvas.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (step) choose(Math.min(Math.max((shown.neuron ?? -step) + step, 0), neurons.length - 1));
  else if (event.key === "+" || event.key === "-") zoomBy(event.key === "+" ? 1.5 : 1 / 1.5);
  else if (event.key === "Escape") choose(null);
});
byId("zoom-in").addEventListener("click", () => zoomBy(1.8));
byId("zoom-out").addEventListener("click", () => zoomBy(1 / 1.8));
byId("zoom-fit").addEventListener("click", fit);
for (const choice of byId("layers").children) {
  choice.addEventListener("click", () => {
    shown.layer = choice.dataset.layer;
    for (const other of byId("layers").children) other.setAttribute("aria-pressed", other === choice);
    redraw();
  });
}

// Search, details and the directory

const fold = (text) => [...text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim()].map((c) => data.folds[c] ?? c).join("");
const folded = words.map(fold);
const chip = (word) => button(word, "chip", () => find((byId("search").value = word)));

function find(text) {
  const query = fold(text), box = byId("matches");
  const partial = query ? [...folded.keys()].filter((word) => folded[word].includes(query)) : [];
  const exact = partial.filter((word) => folded[word] === query);
  const wanted = new Set(exact.length ? exact : partial);
  shown.lit = query ? new Map() : null;
  neurons.forEach(({ labels }, neuron) => {
    const rank = labels.findIndex((word) => wanted.has(word));
    if (rank >= 0) shown.lit.set(neuron, 1 / (1 + rank / 3));
  });
  box.replaceChildren();
  if (query) {
    const others = partial.filter((word) => !exact.includes(word)).slice(0, 8);
    box.append(element("div", shown.lit.size ? count(shown.lit.size, "neuron") : "No neuron has this keyword"));
    box.append(...others.map((word) => chip(words[word])));
  }
  redraw();
}
byId("search").addEventListener("input", (event) => find(event.target.value));

function choose(number) {
  const panel = byId("details");
  shown.neuron = number;
  panel.hidden = number === null;
  redraw();
  if (number === null) return;
  const { hits, labels, documents, topic } = neurons[number], list = element("ol");
  for (const [title, url] of documents) {
    const link = url && Object.assign(element("a", title), { href: url, target: "_blank", rel: "noopener" });
    list.appendChild(element("li")).append(link || title);
  }
  const close = button("×", "close", () => choose(null));
  close.setAttribute("aria-label", "Close");
  panel.replaceChildren(
    close,
    element("h2", nameOf(topic)),
    element("p", `Topic ${topic.topic} · neuron ${number} · ${count(hits, "document")}`),
    ...labels.map((word) => chip(words[word])),
    list,
  );
}

function directoryRow(branch) {
  const row = button(undefined, "row", () => {
    const opening = shown.region !== branch;
    if (branch.colour) {
      for (const open of document.querySelectorAll(".row[aria-expanded]")) open.setAttribute("aria-expanded", opening && open === row);
    }
    shown.region = opening ? branch : null;
    const [xs, ys] = [0, 1].map((axis) => branch.neurons.map((neuron) => cellOf(neuron)[axis]));
    if (opening) frameOn(Math.min(...xs) - 1, Math.min(...ys) - 1, Math.max(...xs) + 2, Math.max(...ys) + 2);
    else fit();
  });
  if (branch.colour) {
    row.appendChild(element("span", undefined, "swatch")).style.background = branch.colour;
    row.setAttribute("aria-expanded", false);
  }
  row.append(element("span", nameOf(branch, 5), "name"), element("span", branch.size.toLocaleString("en"), "size"));
  row.title = nameOf(branch, 10);
  return row;
}

for (const section of data.sections) {
  byId("directory").append(element("h2", nameOf(section)));
  for (const topic of section.children) {
    const children = element("div", undefined, "subtopics");
    children.append(...topic.children.map(directoryRow));
    byId("directory").append(directoryRow(topic), children);
  }
}
const total = topics.reduce((sum, topic) => sum + topic.size, 0);
byId("totals").textContent = `${count(total, "document")} · ${count(topics.length, "topic")} · ${rows}×${columns}`;
new ResizeObserver(resize).observe(canvas);
