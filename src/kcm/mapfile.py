"""A map's state in the container, and back."""

from typing import IO, Any

import numpy as np

from kcm import storage
from kcm.mining.company import Pairs
from kcm.mining.index import MOST_TERMS, Cards, Index
from kcm.mining.labels import Labelling
from kcm.mining.topics import Topics
from kcm.options import choice, positive, whole
from kcm.som.grid import Grid
from kcm.som.metric import NAMES
from kcm.som.sums import Sums
from kcm.state import History, Ledger, State
from kcm.storage import Container, expect
from kcm.text import stored
from kcm.text.learning import Limits
from kcm.text.repeats import SIGNATURE_BYTES

KIND = "map"
_DAYS = (-719_162, 2_932_896)  # the years 1 to 9999


def _neuron_type(grid: Grid) -> Any:
    return np.uint16 if grid.size <= 2**16 else np.int32


def write(stream: IO[bytes], state: State, params: dict[str, Any], with_index: bool) -> int:
    totals = state.sums.totals
    narrow = totals._replace(indices=totals.indices.astype(_neuron_type(state.grid), copy=False))
    text_meta, text_arrays = stored.parts(state.tokenizer, state.lexicon)
    meta = {
        "params": params,
        "text": text_meta,
        "limits": state.limits._asdict(),
        "shape": state.grid,
        "smoothing": state.smoothing,
        "metric": state.metric_name,
        "labelling": state.labelling,
        "next_topic": state.topics.next_id,
        "history": state.history._asdict(),
        "seed": state.seed,
    }
    arrays = text_arrays | {
        "sums": state.sums._replace(totals=narrow),
        "squares": state.squares,
        "weights": state.weights,
        "hits": state.hits,
        "labels": state.labels,
        "topics": state.topics,
        "ledger": state.ledger,
        "index": state.index if with_index else None,
    }
    return storage.write(stream, KIND, meta, arrays)


def _index(file: Container, grid: Grid) -> Index:
    neurons = file.array("index.neurons", np.int32, within=(-1, grid.size - 1))
    count = len(neurons)
    entries = file.array("index.entries", np.uint32, mapped=True)
    return Index(
        Cards(*(file.strings(f"index.cards.{name}", count, mapped=True) for name in Cards._fields)),
        file.array("index.id_keys", np.uint64, count, mapped=True),
        file.array("index.names", np.uint64, count, mapped=True),
        neurons,
        file.array("index.fits", np.float32, count),
        file.array("index.days", np.int32, count, within=_DAYS),
        file.bounds("index.indptr", count, len(entries)),
        entries,
    )


def _ledger(file: Container) -> Ledger:
    days = file.array("ledger.days", np.int32, within=_DAYS)
    return Ledger(
        file.array("ledger.digests", np.uint64, len(days), mapped=True),
        file.array("ledger.names", np.uint64, len(days), mapped=True),
        file.array("ledger.signatures", np.uint8, len(days), SIGNATURE_BYTES, mapped=True),
        days,
    )


def _topics(file: Container, grid: Grid, terms: int) -> Topics:
    next_id = whole("next_topic", file.meta["next_topic"], most=10**7)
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
    history = History(**stored)
    whole("day", history.day, *_DAYS)
    whole("inputs", history.inputs, 0)
    expect(history.half_life is None or positive("half_life", history.half_life), "half_life")
    expect(all(0 <= value < 1e18 for value in history[3:-1]), "its history is out of range")
    return history._replace(folders=tuple(whole("folder", key, 0) for key in history.folders))


def read(file: Container, segmenter: Any) -> State:
    meta = file.meta
    grid = Grid.checked(meta["shape"])
    hits = file.array("hits", np.float64, grid.size, within=(0, 1e18))
    tokenizer, lexicon = stored.restore(file, meta["text"], segmenter)
    terms = len(lexicon.vocabulary)
    expect(terms <= MOST_TERMS, "it has too many terms")
    masses = file.array("sums.masses", np.float64, grid.size, within=(0, 1e18))
    expect(masses.any(), "it holds no documents")
    return State(
        tokenizer=tokenizer,
        lexicon=lexicon,
        limits=Limits.checked(**meta["limits"]),
        grid=grid,
        smoothing=0.0 if meta["smoothing"] == 0 else positive("sigma", meta["smoothing"], 100),
        metric_name=choice("metric", meta["metric"], NAMES),
        sums=Sums(file.rows("sums.totals", terms, grid.size, _neuron_type(grid)), masses),
        squares=file.array("squares", np.float64, grid.size, within=(0, 1e30)),
        weights=file.array("weights", np.float32, terms, within=(1e-30, 100)),
        hits=hits,
        labelling=Labelling.of(*meta["labelling"]),
        labels=file.rows("labels", grid.size, terms),
        topics=_topics(file, grid, terms),
        index=_index(file, grid) if "index.neurons" in file else None,
        ledger=_ledger(file),
        history=_history(meta["history"]),
        seed=whole("seed", meta["seed"], 0),
    )
