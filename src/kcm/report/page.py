"""The map to explore: one HTML file with its data, script and style inside."""

import base64
import hashlib
import html
import json
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from kcm.kernels.linalg import top_per_row
from kcm.maps.state import State
from kcm.mining.labelling import MOST_KEYWORDS
from kcm.queries.directory import Branch, directory
from kcm.queries.listing import heaviest_terms
from kcm.report import layout
from kcm.report.links import web_url
from kcm.som.quality import u_matrix

_ASSETS = Path(__file__).parent / "assets"
DOCUMENTS_A_NEURON = 8


def _documents(state: State) -> list[list[list[str]]]:
    """The title and any link of each neuron's best-fitting documents."""
    index = state.documents.index
    if index is None:
        return [[] for _ in range(state.grid.size)]
    best = index.by_neuron(state.grid.size).firsts(DOCUMENTS_A_NEURON)
    columns = (strings.get(best.indices) for strings in (index.ids, index.titles, index.urls))
    shown = [
        [
            title or f"{identifier}: {' '.join(heaviest_terms(state, row))}",
            web_url(url, identifier) or "",
        ]
        for row, identifier, title, url in zip(best.indices.tolist(), *columns, strict=True)
    ]
    return [shown[low:high] for low, high in zip(best.indptr[:-1], best.indptr[1:], strict=True)]


def _branch(branch: Branch) -> dict[str, Any]:
    return {
        "keywords": [word for word, _ in branch.keywords],
        "name": branch.name,
        "size": branch.size,
        "neurons": branch.neurons,
        "topic": branch.topic,
        "children": [_branch(child) for child in branch.children if child.neurons],
    }


def _data(state: State, threads: int) -> dict[str, Any]:
    sections = directory(state, threads)
    colours = layout.colours(sections)
    labels = top_per_row(state.neuron_keywords, MOST_KEYWORDS)
    terms, numbers = np.unique(labels.indices, return_inverse=True)
    words = state.vocabulary.spellings.get(terms)
    labels = labels._replace(indices=numbers)
    neurons = []
    for neuron, documents in enumerate(_documents(state)):
        own = labels.row(neuron)[0].tolist()
        caption = np.searchsorted(terms, state.captions.row(neuron)[0][:5]).tolist()
        neurons.append([round(state.hits[neuron]), own, caption, documents])
    return {
        "rows": state.grid.rows,
        "columns": state.grid.columns,
        "words": words,
        "folds": state.tokenizer.alphabet.variants("".join(words)),
        "neurons": neurons,
        "distances": u_matrix(state.codebook, threads).ravel().round(4).tolist(),
        "sections": [_branch(section) for section in sections],
        "styles": {
            topic.topic: [colours[int(topic.topic or 0)], *layout.anchor(topic.neurons, state.grid)]
            for section in sections
            for topic in section.children
        },
    }


def render(state: State, title: str, threads: int) -> str:
    script, style, page = (
        (_ASSETS / f"map.{kind}").read_text("utf-8") for kind in ("js", "css", "html")
    )
    data = json.dumps(_data(state, threads), ensure_ascii=False, separators=(",", ":"))
    return Template(page).substitute(
        title=html.escape(title),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=data.replace("<", "\\u003c"),  # so that no title can close the element
    )


def framed(page: str) -> str:
    """The page in a frame of its own, for a notebook."""
    return (
        '<iframe sandbox="allow-scripts allow-popups" style="width:100%;height:640px;border:0" '
        f'srcdoc="{html.escape(page)}"></iframe>'
    )
