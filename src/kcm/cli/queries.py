"""`kcm show`, `kcm related` and `kcm search`."""

from argparse import Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from kcm.base.checks import check_int
from kcm.cli import terminal
from kcm.cli.paths import open_map
from kcm.errors import InputError
from kcm.labels.keywords import unrepeated
from kcm.maps.topics import GENERAL, NAME_SEPARATOR, Keywords
from kcm.model import KeywordClusterMap

if TYPE_CHECKING:
    from kcm.queries.directory import Branch

_MOST_COLUMNS = 40


def _words(keywords: Keywords, most: int) -> str:
    words = [word for word, _ in keywords]
    return ", ".join(words[n] for n in unrepeated(words, [score for _, score in keywords], most))


def _titled(model: KeywordClusterMap, id: int | None, keywords: Keywords, most: int) -> str:
    """The keywords, led by the name under which other commands list the topic."""
    state = model.state_
    given = None if id is None else state.topics.edits.names.get(id)
    if id in state.topic_names and not given:
        ranks = {word: n for n, word in enumerate(state.topic_names[id].split(NAME_SEPARATOR))}
        keywords = sorted(keywords, key=lambda pair: ranks.get(pair.keyword, len(ranks)))
    return terminal.described(given, _words(keywords, most))


def _caption(card: dict[str, Any]) -> str:
    return card["title"] or f"[{' '.join(card['terms'])}]"


def _overview(model: KeywordClusterMap, options: Namespace) -> None:
    topics, (rows, columns) = model.topics_, model.shape_
    documents = sum(topic.size for topic in topics)
    if options.json:
        listed = [asdict(topic) | {"keywords": topic.keywords[: options.n]} for topic in topics]
        overview = {"shape": [rows, columns], "documents": documents, "topics": listed}
        return terminal.show_json(overview | {"revision": model.revision_})
    terminal.show(f"{len(topics)} topics of {documents:,} documents, on {rows}x{columns} neurons")
    if half_life := model.state_.history.half_life:
        terminal.show(f"documents count by what a half-life of {half_life:g} days has left of them")
    terminal.show()
    terminal.show("topic  documents  coherence  keywords")
    for topic in sorted(topics, key=lambda topic: -topic.size):
        words = _titled(model, topic.id, topic.keywords, options.n)
        terminal.show(f"{topic.id:5}  {topic.size:9,}  {topic.coherence:9.2f}  {words}")
    terminal.show()
    step = -(-max(rows, columns) // _MOST_COLUMNS)
    width = len(str(topics[-1].id))
    terminal.show("where the topics lie:")
    for row in model.neuron_topics_.reshape(rows, columns)[::step, ::step].tolist():
        terminal.show(" ".join(f"{topic:{width}}" for topic in row))


def _print_branch(
    model: KeywordClusterMap, branch: "Branch", lead: str, under: str, most: int
) -> None:
    identifier = branch.subtopic if branch.topic is None else branch.topic
    number = "" if identifier is None else f"[{identifier}] "
    general = branch.name.endswith(GENERAL)
    words = "the rest" if general else _titled(model, identifier, branch.keywords, most)
    terminal.show(f"{lead}{number}{words} ({branch.size:,})")
    for child in branch.children:
        fork, stem = ("└─ ", "   ") if child is branch.children[-1] else ("├─ ", "│  ")
        _print_branch(model, child, under + fork, under + stem, most)


def _neurons(
    model: KeywordClusterMap, neurons: list[int], options: Namespace, extra: dict[str, Any]
) -> None:
    hits, topics = model.hits_, model.neuron_topics_
    grid_rows, grid_columns = model.state_.grid.positions()
    rows: list[dict[str, Any]] = [
        {
            "neuron": neuron,
            "row": int(grid_rows[neuron]),
            "column": int(grid_columns[neuron]),
            "topic": int(topics[neuron]),
            "documents": round(hits[neuron]),
            "keywords": model.keywords(neuron),
        }
        for neuron in neurons
    ]
    if options.json:
        return terminal.show_json(extra | {"neurons": rows})
    terminal.show("neuron  row  column  topic  documents  keywords")
    for row in rows:
        numbers = "{neuron:6}  {row:3}  {column:6}  {topic:5}  {documents:9,}".format(**row)
        terminal.show(f"{numbers}  {_words(row['keywords'], options.n)}")


def _topic(model: KeywordClusterMap, options: Namespace) -> None:
    id = model.state_.living_topic(options.topic)
    if (topic := next((topic for topic in model.topics_ if topic.id == id), None)) is None:
        raise InputError(f"{id} is a subtopic: list it with `kcm documents --topic {id}`")
    if not options.json:
        words = _titled(model, id, topic.keywords, options.n)
        terminal.show(
            f"topic {id}, {topic.size:,} documents, coherence {topic.coherence:.2f}: {words}"
        )
        for card in model.lookup(topic.documents) if topic.documents else ():
            terminal.show(f"  {card['id']}  {_caption(card)}")
        terminal.show()
    _neurons(model, topic.neurons, options, asdict(topic))


def show(options: Namespace) -> None:
    model = open_map(options.map, options.jobs)
    check_int("-n", options.n)
    if options.tree and options.json:
        terminal.show_json({"sections": [asdict(section) for section in model.directory_]})
    elif options.tree:
        for section in model.directory_:
            _print_branch(model, section, "", "", min(options.n, 6))
    elif options.neurons:
        _neurons(model, list(range(len(model.hits_))), options, {})
    elif options.keyword is not None:
        _neurons(model, model.neurons(options.keyword), options, {})
    elif options.topic is not None:
        _topic(model, options)
    else:
        _overview(model, options)


def related(options: Namespace) -> None:
    found = open_map(options.map, options.jobs).related(options.words, check_int("-n", options.n))
    if not found:
        raise InputError(f"the map knows nothing related to {' '.join(options.words)!r}")
    if options.json:
        rows = [{"keyword": word, "score": round(score, 4)} for word, score in found]
        return terminal.show_json(rows)
    for word, score in found:
        terminal.show(f"{score:.3f}  {word}")


def filters(options: Namespace) -> dict[str, Any]:
    """The filter options, as keyword arguments."""
    where: dict[str, list[str]] = {}
    for name, value in options.where:
        where.setdefault(name, []).append(value)
    return {
        "topic": options.topic,
        "since": options.since,
        "until": options.until,
        "where": where or None,
    }


def search(options: Namespace) -> None:
    if bool(options.query) == (options.like is not None):
        raise InputError("give either a query or --like ID")
    model, count = open_map(options.map, options.jobs), options.n
    if options.query:
        found = model.search(" ".join(options.query), count, options.exact, **filters(options))
    elif options.exact or any(value is not None for value in filters(options).values()):
        raise InputError("--exact and the filters go with a query, and not with --like")
    else:
        model.lookup([options.like])  # refuses an unknown id, which `similar` takes for a text
        found = model.similar(options.like, count)
    cards = model.lookup([identifier for identifier, _ in found])
    rows = [
        card | {"score": round(score, 4)} for card, (_, score) in zip(cards, found, strict=True)
    ]
    if not rows and not options.quiet:
        terminal.say("kcm: no document matches")
    if options.json:
        return terminal.show_json(rows)
    for row in rows:
        terminal.show(f"{row['score']:.3f}  {row['id']}  {_caption(row)}")
