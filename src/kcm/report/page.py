"""The map to explore: one HTML file with its data, script and style inside."""

import base64
import hashlib
import html
import json
import re
from dataclasses import asdict
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from kcm.kernels.linalg import top_per_row
from kcm.labels.neurons import MOST_KEYWORDS
from kcm.maps.state import State
from kcm.maps.topics import GENERAL, NAME_SEPARATOR
from kcm.queries.directory import Branch, directory
from kcm.report import layout
from kcm.report.page_counts import Counts
from kcm.report.page_sample import sample
from kcm.som.quality import u_matrix

_ASSETS = Path(__file__).parent / "assets"
# They share one scope, and each uses only those before it.
_SCRIPTS = (
    "data",
    "counts",
    "state",
    "search",
    "geometry",
    "names",
    "drawing",
    "elements",
    "timeline",
    "panels",
    "controls",
)
# The page is in Chinese if this share of its keywords' characters are Han, and in the traditional
# script if this share of those are.
_HAN_SHARE = _TRADITIONAL_SHARE = 0.1


def _places(state: State, sections: list[Branch]) -> list[dict[str, Any]]:
    """Each topic, followed by its subtopics."""
    colours = layout.colours(sections)
    index = state.documents.index
    places = list[dict[str, Any]]()
    # A subtopic may be too small to own a neuron. It is then shown on one that has its documents.
    homes: dict[int | None, int] = {}
    if index:
        order = np.argsort(-index.fits, kind="stable")
        ids, firsts = np.unique(index.subtopics[order], return_index=True)
        homes = dict(zip(ids.tolist(), index.neurons[order[firsts]].tolist(), strict=True))

    def described(branch: Branch, id: int | None, otherwise: int) -> dict[str, Any]:
        return {
            "id": -1 - len(places) if id is None else id,
            "name": branch.name,
            "keywords": [word for word, _ in branch.keywords],
            "size": branch.size,
            "neurons": branch.neurons or [otherwise],
            "guest": not branch.neurons,
        }

    for number, section in enumerate(sections):
        for topic in section.children:
            style = {
                "section": number,
                "colour": colours[int(topic.topic or 0)],
                "anchor": layout.anchor(topic.neurons, state.grid),
            }
            parent, first = {"parent": len(places)}, topic.neurons[0]
            places.append(described(topic, topic.topic, first) | style)
            for child in topic.children:
                home = homes.get(child.subtopic, first)
                described_child = described(child, child.subtopic, first if home < 0 else home)
                places.append(described_child | parent)
    return places


def _language(words: str, folds: dict[str, str]) -> str:
    han = re.findall("[\u3400-\u9fff]", words)
    if len(han) <= _HAN_SHARE * len(words):
        return "en"
    traditional = sum(character in folds for character in han)
    return "zh-Hant" if traditional > _TRADITIONAL_SHARE * len(han) else "zh-Hans"


def _data(state: State, threads: int) -> dict[str, Any]:
    sections, grid = directory(state, threads), state.grid
    places = _places(state, sections)
    labels = top_per_row(state.neuron_keywords, MOST_KEYWORDS)
    terms, numbers = np.unique(labels.indices, return_inverse=True)
    labels = labels._replace(indices=numbers)
    index = state.documents.index
    hits = (
        np.bincount(index.neurons[index.listed] + 1, minlength=grid.size + 1)[1:]
        if index
        else state.hits
    )
    data = {
        "grid": asdict(grid) | {"rowSpacing": grid.row_spacing, "corners": grid.corners().tolist()},
        "words": state.vocabulary.spellings.get(terms),
        "neurons": [
            [
                round(hits[neuron]),
                labels.row(neuron)[0].tolist(),
                np.searchsorted(terms, state.captions.row(neuron)[0][:5]).tolist(),
            ]
            for neuron in range(grid.size)
        ],
        "distances": u_matrix(state.codebook, threads).ravel().round(4).tolist(),
        "sections": [section.name for section in sections],
        "places": places,
        "general": GENERAL,
        "separator": NAME_SEPARATOR,
    }
    if index:
        counts = Counts(state, [place["id"] for place in places])
        data |= counts.data | {"documents": sample(state, counts)}
    return data


def _json(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def render(state: State, title: str, threads: int) -> str:
    style, page = ((_ASSETS / f"map.{kind}").read_text("utf-8") for kind in ("css", "html"))
    scripts = ((_ASSETS / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    script = "\n".join(['"use strict";', *scripts])
    data = _data(state, threads)
    data["folds"] = state.tokenizer.alphabet.variants("".join(sorted(set(_json(data)))))
    return Template(page).substitute(
        language=_language("".join(data["words"]), data["folds"]),
        title=html.escape(title),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=_json(data).replace("<", "\\u003c"),  # so that no title can close the element
    )


def framed(page: str) -> str:
    """The page in a frame of its own, for a notebook."""
    return (
        '<iframe sandbox="allow-scripts allow-downloads allow-popups '
        'allow-popups-to-escape-sandbox" '
        'style="width:100%;height:640px;border:0" '
        f'srcdoc="{html.escape(page)}"></iframe>'
    )
