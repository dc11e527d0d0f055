// The map's data as objects. Its text reaches the page only through textContent and the canvas.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { grid, words, periods = [], fields = [] } = data;

// A place is a topic or a subtopic.
const places = data.places.map((place, number) => ({ ...place, number, children: [] }));
const topics = places.filter((place) => place.parent === undefined);
const neurons = data.neurons.map(([hits, labels, caption], number) => {
  const row = Math.floor(number / grid.columns);
  const x = (number % grid.columns) + (grid.hexagonal ? (row % 2) / 2 : 0);
  return { number, hits, labels, caption, x, y: row * grid.rowSpacing };
});
for (const place of places) {
  place.parent = places[place.parent];
  place.parent?.children.push(place);
  place.topic = place.parent ?? place;
  place.neurons = place.neurons.map((number) => neurons[number]);
  for (const neuron of place.guest ? [] : place.neurons) neuron[place.parent ? "subtopic" : "topic"] = place;
}

const documents = (data.documents ?? []).map(([title, link, date, source, neuron, place, period, ...values]) => (
  { title, link, date, source, neuron: neurons[neuron], place: places[place] ?? neurons[neuron].topic, period, values }
));

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
