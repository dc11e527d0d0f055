// The layers, their legends, and the picture on the canvas.

const darkMode = matchMedia("(prefers-color-scheme: dark)");
const theme = {};
function readTheme() {
  const style = getComputedStyle(document.documentElement);
  for (const name of ["paper", "ink", "accent"]) theme[name] = style.getPropertyValue(`--${name}`).trim();
}

const channels = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
const hex = (values) => `#${values.map((value) => Math.round(clamp(value, 0, 255)).toString(16).padStart(2, "0")).join("")}`;
const mix = (from, to, share) => hex(channels(from).map((value, n) => value + (channels(to)[n] - value) * share));

// Grounds are light, under dark ink. In dark mode each keeps its hue and turns dark.
function ground(colour) {
  const values = channels(colour), most = Math.max(...values), least = Math.min(...values);
  return darkMode.matches ? hex(values.map((value) => 30 + 0.16 * (255 - least) + (0.75 * (value - least) * 70) / Math.max(most - least, 70))) : colour;
}

const litColour = (strength) => (darkMode.matches ? mix("#7a4214", "#a84c00", strength) : mix("#fdcf9f", "#f98c34", strength));

const CHANGES = {
  new: "#8fd6a0", rising: "#f8b070", more: "#f8b070", steady: "#dcd8ce", fading: "#9cbce8", less: "#9cbce8", absent: "#f3f1ec",
};
const SHADES = 12;

// The cells of each shade, as one path.
function heat(values, strongest, meaning, label) {
  const sorted = [...values].sort((a, b) => a - b);
  const [low, high] = [0.02, 0.98].map((share) => sorted[Math.round(share * (sorted.length - 1))]);
  const shadeOf = ({ number }) => clamp(Math.floor((SHADES * (values[number] - low)) / (high - low || 1)), 0, SHADES - 1);
  const colour = (shade) => ground(mix("#fcf9f0", strongest, shade / (SHADES - 1)));
  return {
    colour,
    paths: Array.from({ length: SHADES }, (_, shade) => cellsPath(neurons.filter((neuron) => shadeOf(neuron) === shade), 1.03)),
    legend: () => [[null, meaning], ...[0, 0.5, 1].map((share) => [colour(share * (SHADES - 1)), label(low + share * (high - low))])],
  };
}
const heats = {
  density: heat(neurons.map(({ hits }) => Math.sqrt(hits)), "#e8894d", "Documents on a neuron, in all:", (root) => Math.round(root ** 2).toLocaleString("en")),
  distances: heat(data.distances, "#7f9bd1", "Distance to the neighbours:", (distance) => distance.toPrecision(2)),
};

// Pairs of a colour, or null, and a text.
function legend() {
  const { byValue, first, last, start } = shown.measured, found = shown.found ? [[litColour(1), "matches"]] : [];
  if (state.layer === "topics") return [[null, "Colour: topic. Hue: section. Dot: documents."], ...found];
  if (state.layer !== "change") return [...heats[state.layer].legend(), ...found];
  const value = state.field ? `${state.field.name} ${state.field.values[state.value]}` : "";
  if (!byValue && !hasTimeline) return [[null, "Choose a field's value to compare it with the rest."]];
  const meaning = byValue ? `Share in ${value}, against the rest:`
    : `${value && `${value}, `}${periodName(first, last)}, ${first ? `against ${periodName(start, first - 1)}` : "with nothing before it"}:`;
  const changes = byValue ? ["more", "steady", "less", "absent"] : ["new", "rising", "steady", "fading", "absent"];
  return [[null, meaning], ...changes.map((change) => [ground(CHANGES[change]), byValue && change === "steady" ? "alike" : change]), ...found];
}

const dots = new Path2D(), mostHits = neurons.reduce((most, { hits }) => Math.max(most, hits), 1);
for (const { x, y, hits } of neurons) {
  const radius = 0.4 * Math.sqrt(hits / mostHits);
  dots.moveTo(x + radius, y);
  dots.arc(x, y, radius, 0, 2 * Math.PI);
}

function fill(path, colour) {
  pen.fillStyle = colour;
  pen.fill(path, "evenodd");
}

function stroke(path, colour, pixels) {
  pen.strokeStyle = colour;
  pen.lineWidth = pixels / view.scale;
  pen.stroke(path);
}

// The subtopics that show in a topic's stead: all of them on the way in, or the open topic's.
function partsOf(topic) {
  const parts = level() !== "topics" || topic === state.place?.topic ? topic.children : [];
  return parts.filter((part) => entryOf(part).size !== 0);
}

const isStory = (part) => !part.name.endsWith(data.general);

function drawGround(visible) {
  const colourOf = (place) => ground(state.layer === "change" ? CHANGES[entryOf(place).change ?? entryOf(place.topic).change] : place.colour);
  const map = heats[state.layer];
  map?.paths.forEach((path, shade) => {
    pen.fillStyle = map.colour(shade);
    pen.fill(path);
  });
  for (const topic of map ? [] : visible) fill(topic.path, colourOf(topic));
  for (const part of state.layer === "change" ? visible.flatMap((topic) => topic.children) : []) {
    // A story that stands out shows from afar too.
    if (["new", "rising", "more"].includes(entryOf(part).change) || partsOf(part.topic).includes(part)) fill(part.path, colourOf(part));
  }
  if (state.layer === "topics" && level() !== "keywords" && view.scale > 9) fill(dots, darkMode.matches ? "#00000026" : "#ffffff5c");
  for (const topic of visible) {
    for (const part of partsOf(topic).filter(isStory)) stroke(part.path, `${theme.paper}b0`, 1.2);
    stroke(topic.path, map ? `${theme.ink}66` : theme.paper, map ? 1 : clamp(view.scale / 8, 1.5, 7));
  }
}

function drawMarks() {
  if (shown.found) {
    pen.fillStyle = `${theme.paper}b0`;
    pen.fillRect(-1, -1, wholeMap.right + 2, wholeMap.bottom + 2);
    for (const [neuron, strength] of shown.found.lit) {
      if (onScreen(neuron, view.scale)) fill(cellsPath([neuron], 0.92), litColour(strength));
    }
  }
  if (state.place) stroke(state.place.path, theme.ink, 2);
  if (state.neuron) stroke(cellsPath([state.neuron], 0.94), theme.accent, 3);
  if (shown.focus) stroke(shown.focus.path ?? cellsPath([shown.focus], 0.94), theme.accent, 3);
}

function namedPlaces() {
  const stories = (topic) => topic.children.filter((part) => ["new", "rising"].includes(entryOf(part).change) && isStory(part));
  const named = topics.flatMap((topic) => (partsOf(topic).length ? partsOf(topic) : [topic, ...(state.layer === "change" ? stories(topic) : [])]));
  const rank = (place) => (place === state.place ? Infinity : place.parent ? entryOf(place).size ?? place.size : 1e12 / place.neurons.length);
  return named.sort((a, b) => rank(b) - rank(a));
}

function drawNames() {
  shown.names = level() === "keywords" ? layOutKeywords() : layOutNames(namedPlaces());
  Object.assign(pen, { textAlign: "center", textBaseline: "middle", fillStyle: theme.ink, strokeStyle: `${theme.ink}80`, lineWidth: 1 });
  for (const { lines, x, y, width, height, place } of shown.names) {
    const home = place && toScreen(place);
    if (home && (Math.abs(home[0] - x) > width / 2 + 4 || Math.abs(home[1] - y) > height / 2 + 4)) {
      pen.beginPath();
      pen.moveTo(...home);
      pen.lineTo(clamp(home[0], x - width / 2, x + width / 2), clamp(home[1], y - height / 2, y + height / 2));
      pen.stroke();
    }
    let top = y - height / 2;
    for (const { text, size, bold } of lines) {
      pen.font = fontOf(size, bold);
      pen.fillText(text, x, top + (LEADING * size) / 2);
      top += LEADING * size;
    }
  }
}

function draw() {
  const ratio = devicePixelRatio, [width, height] = [view.width, view.height].map((side) => Math.round(side * ratio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  pen.setTransform(ratio, 0, 0, ratio, 0, 0);
  pen.fillStyle = theme.paper;
  pen.fillRect(0, 0, view.width, view.height);
  const [left, top] = toMap(0, 0), [right, bottom] = toMap(view.width, view.height);
  pen.save();
  pen.transform(view.scale, 0, 0, view.scale, ...toScreen({ x: 0, y: 0 }));
  drawGround(topics.filter(({ bounds }) => bounds.right > left && bounds.left < right && bounds.bottom > top && bounds.top < bottom));
  drawMarks();
  pen.restore();
  drawNames();
  canvas.dataset.level = level();
}

let frame = 0;
function redraw() {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    draw();
  });
}

// The canvas, with the title and the legend below it.
function savePicture() {
  draw();
  const ratio = devicePixelRatio, entries = [[null, document.title], ...legend()];
  const picture = Object.assign(document.createElement("canvas"), { width: canvas.width });
  let x = 12, y = view.height + 12;
  const laid = entries.flatMap(([colour, text], number) => wrap(text, view.width - 48, 13, !number, true).map((line) => {
    const width = widthOf(line.text, 13, line.bold) + (colour ? 30 : 14);
    if (x > 12 && x + width > view.width) [x, y] = [12, y + 20];
    return { ...line, colour, x: (x += width) - width, y };
  }));
  picture.height = (y + 18) * ratio;
  const brush = picture.getContext("2d");
  brush.fillStyle = theme.paper;
  brush.fillRect(0, 0, picture.width, picture.height);
  brush.drawImage(canvas, 0, 0);
  brush.scale(ratio, ratio);
  for (const line of laid) {
    brush.fillStyle = line.colour;
    if (line.colour) brush.fillRect(line.x, line.y - 6, 12, 12);
    Object.assign(brush, { fillStyle: theme.ink, font: fontOf(13, line.bold), textBaseline: "middle" });
    brush.fillText(line.text, line.x + (line.colour ? 16 : 0), line.y);
  }
  Object.assign(document.createElement("a"), { href: picture.toDataURL(), download: `${document.title}.png` }).click();
}
