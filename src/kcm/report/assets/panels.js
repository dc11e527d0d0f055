// The directory, the search's results, the selection's panel and the legend.

function sorted(listed) {
  const key = (place) => (state.sort === "growth" ? entryOf(place).growth : entryOf(place).size ?? place.size);
  return [...listed].sort((a, b) => key(b) - key(a));
}

function showDirectory() {
  const sections = () => data.sections.flatMap((name, section) => [heading(name), ...topics.filter((topic) => topic.section === section).map(placeRow)]);
  byId("directory").replaceChildren(...(state.sort ? sorted(topics).map(placeRow) : sections()));
}

function showResults() {
  const { found } = shown, parts = [];
  byId("directory").hidden = byId("sort").hidden = Boolean(found);
  byId("matches").textContent = !found ? "" : !found.lit.size ? "Nothing on this page matches."
    : `${found.partly ? "Nothing has all these words. With any of them: " : ""}${count(found.lit.size, "neuron")} lit`;
  if (found) {
    parts.push(...found.suggestions.map(chip));
    for (const [noun, listed] of [["topic", found.places.filter((place) => !place.parent)], ["subtopic", found.places.filter((place) => place.parent)]]) {
      if (listed.length) parts.push(heading(count(listed.length, noun)), ...paged(element("div"), listed, placeRow, 6));
    }
    if (found.documents.length) parts.push(heading(`${count(found.documents.length, "document")} in the page's sample`), ...documentList(found.documents, true));
  }
  byId("results").replaceChildren(...parts);
}

function trail() {
  const { place, neuron } = state;
  const above = [undefined, ...new Set([place.topic, place])].slice(0, neuron ? undefined : -1);
  const close = button("close", () => choose({ place: undefined }), "×");
  close.setAttribute("aria-label", "Close");
  const steps = above.flatMap((step) => [
    step && "›",
    button("", () => choose({ place: step }), step?.name.split(data.separator)[0] ?? (shown.found ? "Results" : "All topics")),
  ]);
  return Object.assign(element("nav", "", ...steps, close), { id: "trail", ariaLabel: "Trail" });
}

function sampleOf(belongs) {
  if (!data.documents) return [note("This map holds no documents.")];
  const listed = documents.filter((each) => belongs(each) && passes(each));
  // The search's matches come first, since they are why the reader came.
  const matches = new Set(shown.found?.documents);
  listed.sort((a, b) => matches.has(b) - matches.has(a));
  return [heading("A sample of its documents"), ...(listed.length ? documentList(listed) : [note("None of them is in the page's sample.")])];
}

function placePanel(place) {
  const { size } = entryOf(place), parts = sorted(place.children).filter((part) => entryOf(part).size !== 0);
  const filters = [state.period && periodName(...state.period), state.field?.values[state.value]].filter(Boolean);
  const facts = [
    `${place.parent ? "Subtopic" : "Topic"}${place.id < 0 ? "" : ` ${place.id}`}`,
    size === undefined || !filters.length ? count(place.size, "document") : `${count(size, "document")} in ${filters.join(", ")}`,
  ];
  return [
    element("h2", "", place.name),
    element("p", "note", `${facts.join(" · ")} `, badge(place)),
    ...place.keywords.map(chip),
    ...trend(place),
    ...(parts.length ? [heading(count(parts.length, "subtopic")), ...paged(element("div"), parts, placeRow, 6)] : []),
    ...sampleOf((each) => each.place === place || each.place.parent === place),
  ];
}

function neuronPanel(neuron) {
  return [
    element("h2", "", neuron.caption.slice(0, 3).map((word) => words[word]).join(data.separator) || "No keywords"),
    note(`Neuron ${neuron.number} · ${count(neuron.hits, "document")} in all`),
    ...neuron.labels.map((word) => chip(words[word])),
    ...sampleOf((each) => each.neuron === neuron),
  ];
}

function showSelection() {
  const { place, neuron } = state, panel = byId("details");
  panel.hidden = !place;
  document.body.classList.toggle("open", Boolean(place));
  panel.replaceChildren(...(place ? [trail(), ...(neuron ? neuronPanel(neuron) : placePanel(place))] : []));
  for (const row of byId("side").querySelectorAll(".row")) row.setAttribute("aria-current", [place, place?.topic].includes(places[row.dataset.place]));
}

function showLegend() {
  byId("legend").replaceChildren(...legend().map(([colour, text]) => element("span", "", colour && coloured("swatch", colour), text)));
  for (const choice of byId("layers").children) choice.setAttribute("aria-pressed", choice.dataset.layer === state.layer);
  byId("layer").value = state.layer;
}
