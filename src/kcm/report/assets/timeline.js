// The timeline and the fields, which filter the documents, and a place's own trend.

function bars(values, describe) {
  const most = Math.max(...values) || 1;
  return values.map((value, period) => {
    const chosen = state.period && period >= state.period[0] && period <= state.period[1];
    const bar = element("div", chosen ? "bar chosen" : "bar");
    bar.style.setProperty("--height", `${value ? Math.max((100 * value) / most, 4) : 0}%`);
    return Object.assign(bar, { title: `${periods[period]}: ${describe(period)}` });
  });
}

function trend(place) {
  const own = entryOf(place).series, { totals } = shown.measured;
  if (!hasTimeline || !own || !sum(own)) return [];
  const describe = (period) => `${own[period].toLocaleString("en")} of ${count(totals[period], "document")}`;
  return [
    heading(`Documents by ${data.unit}`),
    element("div", "bars", ...bars(periods.map((_, period) => own[period]), describe)),
    element("div", "note axis", element("span", "", periods[0]), element("span", "", periods.at(-1))),
  ];
}

function showFilters() {
  const { totals } = shown.measured;
  byId("bars").replaceChildren(...bars(periods.map((_, period) => totals[period]), (period) => count(totals[period], "document")));
  byId("since").value = state.period?.[0] ?? "";
  byId("until").value = state.period?.[1] ?? "";
  for (const field of fields) field.select.value = field === state.field ? state.value : "";
}

// A filter turns the map to its changes, and clearing the last one turns it back.
function filter(change) {
  const { period, field } = { ...state, ...change };
  choose({ ...change, layer: period || field ? "change" : state.layer === "change" ? "topics" : state.layer });
}

for (const [id, none, word] of [["since", "All periods", "From"], ["until", "To…", "To"]]) {
  byId(id).append(new Option(none, ""), ...periods.map((name, period) => new Option(`${word} ${name}`, period)));
  byId(id).addEventListener("change", ({ target }) => {
    const picked = +target.value, [first, last] = state.period ?? [id === "since" ? picked : 0, picked];
    const period = id === "since" ? [picked, first === last ? picked : Math.max(picked, last)] : [Math.min(first, picked), picked];
    filter({ period: target.value ? period : undefined });
  });
}

for (const field of fields) {
  field.select = element("select", "", new Option(`Any ${field.name}`, ""), ...field.values.map((name, value) => new Option(name, value)));
  field.select.setAttribute("aria-label", field.name);
  field.select.addEventListener("change", ({ target }) => filter({ field: target.value ? field : undefined, value: +target.value }));
  byId("filters").append(field.select);
}

// A click picks a period, or lets go of it, and a drag picks several.
byId("bars").addEventListener("pointerdown", (down) => {
  const strip = byId("bars"), { left, width } = strip.getBoundingClientRect();
  const periodAt = ({ clientX }) => clamp(Math.floor((periods.length * (clientX - left)) / width), 0, periods.length - 1);
  const span = (event) => [periodAt(down), periodAt(event)].sort((a, b) => a - b);
  strip.setPointerCapture(down.pointerId);
  strip.onpointermove = (event) => {
    const [first, last] = span(event);
    [...strip.children].forEach((bar, period) => bar.classList.toggle("chosen", period >= first && period <= last));
  };
  strip.onlostpointercapture = () => (strip.onpointermove = strip.onpointerup = null);
  strip.onpointerup = (event) => filter({ period: `${span(event)}` === `${state.period}` ? undefined : span(event) });
});

// A phone has no room for it under the map.
const phone = matchMedia("(max-width: 720px), (max-height: 480px)");
const placeTimeline = () => (phone.matches ? byId("filters") : document.querySelector("main")).append(byId("timeline"));
phone.addEventListener("change", placeTimeline);
placeTimeline();
byId("timeline").hidden = !hasTimeline;
