// Find words in whatever the page can show.

const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/\p{sc=Han}/gu, (c) => data.folds[c] ?? c);
const SPACED = String.raw`[\p{sc=Latin}\p{sc=Greek}\p{sc=Cyrillic}\p{N}]`;
const isSpaced = (character) => new RegExp(SPACED, "u").test(character);

// In a script with spaces only whole words match, or their plurals: "DoD" is not in "Dodge".
function pattern(term, whole = true) {
  const before = isSpaced(term[0]) ? `(?<!${SPACED})` : "";
  const after = whole && isSpaced(term.at(-1)) ? `${term.length > 2 ? "s?" : ""}(?!${SPACED})` : "";
  return new RegExp(before + term.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&") + after, "u");
}

let folded;
function foldedTexts() {
  return (folded ??= {
    words: words.map(fold),
    places: places.map((place) => fold([place.name, ...place.keywords].join("\n"))),
    documents: documents.map(({ title, source, date }) => fold(`${title}\n${source}\n${date}`)),
  });
}

// What holds all the terms, or with `needed` so many of them. Names rank above neurons' keywords.
function matching(terms, needed = terms.length) {
  const texts = foldedTexts(), patterns = terms.map((term) => pattern(term));
  const enough = (scores) => (scores.filter(Boolean).length >= needed ? sum(scores) / scores.length : 0);
  const wanted = patterns.map((each) => texts.words.map((word) => each.test(word)));
  const byNeuron = neurons.map(({ labels }) => wanted.map((mask) => {
    const rank = labels.findIndex((word) => mask[word]);
    return rank < 0 ? 0 : 1 / (1 + rank / 3);
  }));
  const lit = new Map(neurons.map((neuron) => [neuron, enough(byNeuron[neuron.number])]).filter(([, score]) => score));
  const scores = places.map((place) => enough(patterns.map((each, term) => {
    const text = texts.places[place.number], at = text.search(each);
    if (at >= 0) return 2 + 1 / (1 + at);
    if (place.parent) return 0;
    return sum(place.neurons.map(({ number }) => byNeuron[number][term])) / place.neurons.length;
  })));
  const found = {
    lit,
    places: places.filter(({ number }) => scores[number]).sort((a, b) => scores[b.number] - scores[a.number]),
    documents: documents.filter((each, number) => passes(each) && enough(patterns.map((one) => +one.test(texts.documents[number])))),
  };
  const light = (neuron) => lit.set(neuron, lit.get(neuron) ?? 0.1);
  for (const { neuron } of found.documents) light(neuron);
  for (const place of found.places) if (!place.neurons.some((neuron) => lit.has(neuron))) place.neurons.forEach(light);
  return found;
}

function search(query) {
  const terms = fold(query).split(/[\s·,、"“”]+/).filter(Boolean).slice(0, 40);
  if (!terms.length) return null;
  let found = matching(terms);
  // Chinese is typed without spaces.
  const pieces = terms.flatMap((term) => (/\p{sc=Han}/u.test(term) && Intl.Segmenter
    ? [...new Intl.Segmenter("zh", { granularity: "word" }).segment(term)].filter((piece) => piece.isWordLike).map((piece) => piece.segment)
    : [term]));
  if (!found.lit.size && pieces.length > terms.length) found = matching(pieces);
  if (!found.lit.size && terms.length > 1) found = { ...matching(terms, 1), partly: true };
  const begun = pattern(terms.at(-1), false), whole = pattern(terms.at(-1)), texts = foldedTexts().words;
  found.suggestions = words.filter((_, word) => begun.test(texts[word]) && !whole.test(texts[word]))
    .sort((a, b) => a.length - b.length).slice(0, 6);
  return found;
}
