// The pieces that the panels are made of. What a reader does with one is sent on as an event.

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

// Asks for a change of `state`. The view then goes to what was opened.
const choose = (change) => dispatchEvent(new CustomEvent("choose", { detail: change }));

function button(className, action, ...children) {
  const node = element("button", className, ...children);
  node.addEventListener("click", action);
  return node;
}

function coloured(className, colour, text) {
  const node = element("span", className, text);
  node.style.background = colour;
  return node;
}

const note = (text) => Object.assign(element("p", "note", text), { lang: "en" });
const heading = (text) => element("h3", "", text);
const chip = (word) => button("chip", () => choose({ query: word, place: undefined }), word);

function badge(place) {
  const { change } = entryOf(place);
  return change && !["steady", "absent"].includes(change) && coloured("badge", ground(CHANGES[change]), change);
}

function placeRow(place) {
  const row = button("row", () => choose({ place }),
    coloured("swatch", ground(place.topic.colour)),
    element("span", "name", place.name),
    badge(place),
    element("span", "size", entryOf(place).size?.toLocaleString("en")));
  row.dataset.place = place.number;
  const point = (target) => dispatchEvent(new CustomEvent("point", { detail: { target, follow: row.matches(":focus-visible") } }));
  for (const type of ["focus", "mouseenter"]) row.addEventListener(type, () => point(place));
  for (const type of ["blur", "mouseleave"]) row.addEventListener(type, () => point(null));
  return row;
}

// The first items, and a button that adds more.
function paged(list, items, render, step) {
  let used = 0;
  const more = button("more", () => add()?.querySelector("a, button")?.focus(), "Show more");
  function add() {
    const nodes = items.slice(used, (used += step)).map(render);
    list.append(...nodes);
    more.hidden = used >= items.length;
    return nodes[0];
  }
  add();
  return [list, more];
}

// With `located`, each also leads to where it lies.
function documentList(listed, located) {
  const titles = new Set(), distinct = listed.filter(({ title }) => !titles.has(title) && titles.add(title));
  return paged(element("ol", "documents"), distinct, ({ title, link, date, source, neuron, place }) => element("li", "",
    link ? Object.assign(element("a", "", title), { href: link, target: "_blank", rel: "noopener" }) : element("span", "", title),
    element("small", "", [date, source].filter(Boolean).join(" · ")),
    located && button("more", () => choose({ neuron }), `In ${place.topic.name}`)), 12);
}
