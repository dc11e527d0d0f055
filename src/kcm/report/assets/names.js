// Lay out names on the map so that none covers another, and none is squeezed.

const pen = canvas.getContext("2d");
const FONT = getComputedStyle(document.body).fontFamily;
const SMALLEST = 10, LEADING = 1.22;
const fontOf = (size, bold) => `${bold ? 700 : 400} ${size}px ${FONT}`;

const widths = new Map();
function widthOf(text, size, bold) {
  const key = `${+bold}${text}`;
  if (!widths.has(key)) {
    pen.font = fontOf(100, bold);
    widths.set(key, pen.measureText(text).width / 100);
  }
  return widths.get(key) * size;
}

// Lines break at spaces and between Han characters. With `strict`, inside a long word too.
function wrap(text, room, size, bold, strict) {
  const lines = [];
  for (const word of text.match(/\p{sc=Han}|\s*[^\s\p{sc=Han}]+|\s+/gu) ?? []) {
    for (const piece of strict && widthOf(word.trim(), size, bold) > room ? word : [word]) {
      if (lines.length && widthOf((lines.at(-1) + piece).trim(), size, bold) <= room) lines[lines.length - 1] += piece;
      else lines.push(piece);
    }
  }
  return lines.map((line) => ({ text: line.trim(), size, bold }));
}

function box(lines, x, y) {
  const width = Math.max(0, ...lines.map(({ text, size, bold }) => widthOf(text, size, bold)));
  return { lines, x, y, width, height: LEADING * sum(lines.map(({ size }) => size)) };
}
const overlap = (a, b) => 2 * Math.abs(a.x - b.x) < a.width + b.width + 6 && 2 * Math.abs(a.y - b.y) < a.height + b.height;
const inFrame = ({ x, y, width, height }) => 2 * Math.min(x, view.width - x) >= width && 2 * Math.min(y, view.height - y) >= height;

// A place's name, from its fullest form down to its first keyword in the smallest type.
function forms(place) {
  const [first = "", ...rest] = place.name.replace(data.general, "").split(data.separator);
  const area = place.neurons.length * view.scale ** 2, room = Math.max(place.width * view.scale - 8, 64);
  const fitting = room / Math.max(...first.split(" ").map((word) => widthOf(word, 1, true)));
  const size = Math.round(clamp(Math.min(0.14 * Math.sqrt(area), fitting), 12, place.parent ? 18 : 28));
  const small = Math.max(Math.round(size / 2), 11), others = [];
  for (const word of rest) {
    const longer = others.at(-1) + data.separator + word;
    if (others.length && widthOf(longer, small, false) < room) others[others.length - 1] = longer;
    else others.push(word);
  }
  const head = wrap(first, Math.max(room, widthOf("国国国国", size, true)), size, true), tail = others.map((text) => ({ text, size: small, bold: false }));
  const roomy = Math.min(Math.floor(area / 2500), tail.length);
  return [
    ...Array.from({ length: roomy + 1 }, (_, fewer) => [...head, ...tail.slice(0, roomy - fewer)]),
    wrap(first, 72, SMALLEST, true),
  ];
}

// Every name is first placed in its smallest form, moved aside if need be, and then grows where
// there is room. A topic's may move far, since each must have one; a subtopic's is left out.
function layOutNames(named) {
  const placed = [];
  for (const place of named.filter((each) => onScreen(each, 0))) {
    const [x, y] = toScreen(place), options = forms(place), name = box(options.pop(), x, y);
    for (let step = 0; step < (place.parent ? 40 : 1500); step++) {
      // A sunflower's spiral covers the plane evenly.
      const away = 5 * Math.sqrt(step), angle = 2.4 * step;
      Object.assign(name, { x: x + away * Math.sin(angle), y: y + away * Math.cos(angle) });
      if (inFrame(name) && !placed.some((other) => overlap(name, other))) {
        placed.push(Object.assign(name, { place, options }));
        break;
      }
    }
  }
  for (const name of placed) {
    const fits = (larger) => inFrame(larger) && !placed.some((other) => other !== name && overlap(larger, other));
    Object.assign(name, name.options.map((lines) => box(lines, name.x, name.y)).find(fits));
  }
  return placed;
}

function layOutKeywords() {
  const usual = Math.round(clamp(view.scale / 9, 11, 17)), room = 0.9 * view.scale;
  return neurons.filter((neuron) => onScreen(neuron, view.scale / 2)).map((neuron) => {
    const lines = [];
    for (const [rank, word] of neuron.caption.entries()) {
      const size = clamp(Math.floor(room / widthOf(words[word], 1, !rank)), SMALLEST, usual);
      const more = wrap(words[word], room, size, !rank, true);
      if (rank && box([...lines, ...more]).height > (grid.hexagonal ? 0.66 : 0.85) * view.scale) break;
      lines.push(...more);
    }
    return box(lines, ...toScreen(neuron));
  });
}
