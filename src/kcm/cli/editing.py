"""`kcm edit`."""

from argparse import Namespace

import numpy as np

from kcm.cli import paths
from kcm.cli.terminal import counted, say, show, show_json
from kcm.model import KeywordClusterMap
from kcm.queries.directory import names_of


def _show_topics(model: KeywordClusterMap, ids: list[int], options: Namespace) -> None:
    names = names_of(model.state_, np.array(ids))
    if options.json:
        return show_json({"topics": [{"id": id, "name": names[id]} for id in ids]})
    for id in ids:
        show(f"{id}  {names[id]}")


def _show_words(action: str, words: list[str], options: Namespace) -> None:
    if options.json:
        show_json({action: words})
    elif not options.quiet:
        say(f"{action} {counted(len(words), 'word')}")


def rename(options: Namespace) -> None:
    with paths.changing(options) as model:
        model.rename(options.topic, options.name or None)
    _show_topics(model, [model.state_.living_topic(options.topic)], options)


def merge(options: Namespace) -> None:
    with paths.changing(options) as model:
        survivor = model.merge(options.topics)
    _show_topics(model, [survivor], options)


def split(options: Namespace) -> None:
    with paths.changing(options) as model:
        ids = model.split(options.topic, options.parts)
    _show_topics(model, ids, options)


def drop_keywords(options: Namespace) -> None:
    words = paths.listed(options.words)
    with paths.changing(options) as model:
        model.drop_keywords(words)
    _show_words("dropped", words, options)


def add_words(options: Namespace) -> None:
    words = paths.listed(options.words)
    with paths.changing(options) as model:
        model.add_words(words)
    _show_words("added", words, options)
