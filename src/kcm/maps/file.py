"""A map's state in the container, and back."""

from typing import Any

import numpy as np

from kcm.base.checks import check_choice, check_int, check_positive
from kcm.documents import format1
from kcm.documents import stored as stored_table
from kcm.maps.state import History, State
from kcm.mining.cooccurrence import Pairs
from kcm.mining.labelling import Labelling
from kcm.mining.topics import Topics
from kcm.som.grid import Grid
from kcm.som.metric import NAMES
from kcm.som.sums import Sums
from kcm.storage.container import Arrays, Container, expect, rows_arrays
from kcm.text import stored
from kcm.text.learning import VocabularyLimits


def _neuron_type(grid: Grid) -> Any:
    return np.uint16 if grid.size <= 2**16 else np.int32


def contents(state: State) -> tuple[dict[str, Any], Arrays]:
    """The JSON and the arrays to store. Every stored name is spelled out here."""
    totals, topics, history, limits = state.sums.totals, state.topics, state.history, state.limits
    narrow = totals._replace(indices=totals.indices.astype(_neuron_type(state.grid), copy=False))
    text_meta, text_arrays = stored.contents(state.tokenizer, state.lexicon)
    table_meta, table_arrays = stored_table.contents(state.documents)
    meta = {
        "documents": table_meta,
        "text": text_meta,
        "limits": {
            "min_df": limits.min_df,
            "max_df": limits.max_df,
            "max_terms": limits.max_terms,
            "phrases": limits.phrases,
        },
        "shape": state.grid.shape,
        "smoothing": state.smoothing,
        "metric": state.metric_name,
        "labelling": [state.labelling.method, state.labelling.threshold],
        "next_topic": topics.next_id,
        "history": {
            "day": history.day,
            "half_life": history.half_life,
            "inputs": history.inputs,
            "poor_fit": history.poor_fit,
            "built_documents": history.built_documents,
            "added_documents": history.added_documents,
            "added_poor": history.added_poor,
            "folders": history.folders,
        },
        "seed": state.seed,
    }
    arrays = text_arrays | {
        **rows_arrays("sums.totals", narrow),
        "sums.masses": state.sums.masses,
        "squares": state.squared_norms,
        "weights": state.term_weights,
        "hits": state.hits,
        **rows_arrays("labels", state.neuron_keywords),
        "topics.ids": topics.ids,
        "topics.groups": topics.groups,
        **rows_arrays("topics.keywords", topics.keywords),
        "topics.pairs.keys": topics.pairs.keys,
        "topics.pairs.values": topics.pairs.values,
        **table_arrays,
    }
    return meta, arrays


def _topics(file: Container, grid: Grid, terms: int) -> Topics:
    next_id = check_int("next_topic", file.meta["next_topic"], most=10**7)
    ids = file.array("topics.ids", np.int32, within=(0, next_id - 1))
    groups = file.array("topics.groups", np.int32, grid.size, within=(0, len(ids) - 1))
    expect(
        (np.diff(ids) > 0).all() and np.bincount(groups, minlength=len(ids)).all(),
        "its topics are out of order",
    )
    keys = file.array("topics.pairs.keys", np.uint64)
    pairs = Pairs(keys, file.array("topics.pairs.values", np.float32, len(keys), within=(-1, 1)))
    return Topics(ids, groups, file.rows("topics.keywords", len(ids), terms), pairs, next_id)


def _history(stored: dict[str, Any]) -> History:
    def amount(name: str) -> float:
        expect(0 <= stored[name] < 1e18, f"{name} is out of range")
        return stored[name]

    half_life = stored["half_life"]
    return History(
        day=check_int("day", stored["day"], *stored_table.DAYS),
        half_life=None if half_life is None else check_positive("half_life", half_life),
        inputs=check_int("inputs", stored["inputs"], 0),
        poor_fit=amount("poor_fit"),
        built_documents=amount("built_documents"),
        added_documents=amount("added_documents"),
        added_poor=amount("added_poor"),
        folders=tuple(check_int("folder", key, 0) for key in stored["folders"]),
    )


def _limits(stored: dict[str, Any]) -> VocabularyLimits:
    return VocabularyLimits.checked(
        min_df=stored["min_df"],
        max_df=stored["max_df"],
        max_terms=stored["max_terms"],
        phrases=stored["phrases"],
    )


def read(file: Container, *, segmenter: Any) -> State:
    meta = file.meta
    grid = Grid.checked(meta["shape"])
    hits = file.array("hits", np.float64, grid.size, within=(0, 1e18))
    tokenizer, lexicon = stored.restore(file, meta["text"], segmenter)
    terms = len(lexicon.vocabulary)
    masses = file.array("sums.masses", np.float64, grid.size, within=(0, 1e18))
    expect(masses.any(), "it holds no documents")
    return State(
        tokenizer=tokenizer,
        lexicon=lexicon,
        limits=_limits(meta["limits"]),
        grid=grid,
        smoothing=0.0
        if meta["smoothing"] == 0
        else check_positive("sigma", meta["smoothing"], 100),
        metric_name=check_choice("metric", meta["metric"], NAMES),
        sums=Sums(file.rows("sums.totals", terms, grid.size, _neuron_type(grid)), masses),
        squared_norms=file.array("squares", np.float64, grid.size, within=(0, 1e30)),
        term_weights=file.array("weights", np.float32, terms, within=(1e-30, 100)),
        hits=hits,
        labelling=Labelling.of(*meta["labelling"]),
        neuron_keywords=file.rows("labels", grid.size, terms),
        topics=_topics(file, grid, terms),
        documents=stored_table.restore(file, meta["documents"], neurons=grid.size),
        history=_history(meta["history"]),
        seed=check_int("seed", meta["seed"], 0),
    )


def upgrade_from_1(file: Container) -> None:
    """Bring a map of format 1 to format 2."""
    stored.upgrade_from_1(file)
    format1.upgrade_from_1(file)
    # Format 1 stored parameters that were set after the build, and that the map never had.
    meta, params = file.meta, file.meta["params"]
    params["shape"] = params["shape"] and meta["shape"]
    if (params["metric"], meta["metric"]) != ("auto", "idf-cosine"):
        params["metric"] = meta["metric"]
