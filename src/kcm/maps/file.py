"""A map's state in the container, and back."""

from dataclasses import replace
from typing import Any

import numpy as np

from kcm.base.checks import check_choice, check_int, check_positive
from kcm.corpus.fields import Names
from kcm.documents import format1
from kcm.documents import stored as stored_table
from kcm.documents.archive import Archive
from kcm.labels.cooccurrence import Pairs
from kcm.labels.neurons import Labelling
from kcm.maps.edits import Edits, checked_name, checked_seeds
from kcm.maps.lineage import NOBODY, PROFILE_TERMS, Lineage, Profiles
from kcm.maps.state import History, LastUpdate, State
from kcm.maps.subtopics import FIRST_ID, Subtopics
from kcm.maps.term_vectors import Quantized, TermVectors
from kcm.maps.topics import NAME_WORDS, Topics
from kcm.som.grid import Grid
from kcm.som.metric import NAMES, TERM_DIMENSIONS
from kcm.som.sums import Sums, Tally
from kcm.storage.container import Arrays, Container, expect, rows_arrays
from kcm.text import stored
from kcm.text.learning import VocabularyLimits

_ROLES = ("text", "title", "id", "url", "date", "embedding")


def _neuron_type(grid: Grid) -> Any:
    return np.uint16 if grid.size <= 2**16 else np.int32


def _sums_arrays(name: str, sums: Sums, grid: Grid) -> Arrays:
    narrow = sums.totals._replace(
        indices=sums.totals.indices.astype(_neuron_type(grid), copy=False)
    )
    arrays = rows_arrays(f"{name}.totals", narrow) | {f"{name}.masses": sums.masses}
    return arrays if sums.dense is None else arrays | {f"{name}.dense": sums.dense}


def _sums(file: Container, name: str, grid: Grid, *, terms: int, dimensions: int) -> Sums:
    sums = Sums(
        file.rows(f"{name}.totals", terms, grid.size, _neuron_type(grid)),
        file.array(f"{name}.masses", np.float64, grid.size, within=(0, 1e18)),
    )
    if not dimensions:
        return sums
    return sums._replace(
        dense=file.array(f"{name}.dense", np.float32, grid.size, dimensions, within=(-1e15, 1e15))
    )


def _lineage_arrays(lineage: Lineage) -> Arrays:
    return {
        "lineage.anchors.keys": lineage.anchors.keys,
        "lineage.anchors.shares": lineage.anchors.shares,
        "lineage.successors": lineage.successors,
        "lineage.parents": lineage.parents,
    }


def _subtopics_arrays(subtopics: Subtopics) -> Arrays:
    return {
        "subtopics.ids": subtopics.ids,
        "subtopics.parents": subtopics.parents,
        **rows_arrays("subtopics.profiles", subtopics.profiles),
        "subtopics.sizes": subtopics.sizes,
    }


def _edits_meta(edits: Edits) -> dict[str, Any]:
    return {
        "names": list(edits.names.items()),
        "merged": list(edits.merged.items()),
        "split": sorted(edits.split),
        "seeds": list(edits.seeds.items()),
        "seeded": list(edits.seeded.items()),
    }


def _edits(stored: dict[str, Any], next_id: int) -> Edits:
    def checked(id: Any) -> int:
        expect(
            not next_id <= check_int("id", id, 0, 2**31 - 1) < FIRST_ID, "an edit names no topic"
        )
        return id

    edits = Edits(
        names={checked(id): checked_name(name) for id, name in stored["names"]},
        merged={checked(old): checked(new) for old, new in stored["merged"]},
        split=frozenset(map(checked, stored["split"])),
        seeds=checked_seeds(dict(stored["seeds"])),
        seeded={checked_name(name): checked(id) for name, id in stored["seeded"]},
    )
    expect(
        all((old < FIRST_ID) == (new < FIRST_ID) for old, new in edits.merged.items()),
        "a merge is wrong",
    )
    return edits


def contents(state: State) -> tuple[dict[str, Any], Arrays]:
    """The JSON and the arrays to store. Every stored name is spelled out here."""
    topics, history, limits = state.topics, state.history, state.limits
    text_meta, text_arrays = stored.contents(state.tokenizer, state.lexicon)
    table_meta, table_arrays = stored_table.contents(state.documents)
    archive_meta, archive_arrays = stored_table.archive_contents(state.archive)
    meta = {
        "archive": archive_meta,
        "edits": _edits_meta(topics.edits),
        "documents": table_meta,
        "text": text_meta,
        "limits": {
            "min_df": limits.min_df,
            "max_df": limits.max_df,
            "max_terms": limits.max_terms,
            "phrases": limits.phrases,
        },
        "shape": state.grid.shape,
        "topology": state.grid.topology,
        "toroidal": state.grid.toroidal,
        "smoothing": state.smoothing,
        "metric": state.metric_name,
        "labelling": [state.labelling.method, state.labelling.threshold],
        "next_topic": state.lineage.next_id,
        "next_subtopic": state.subtopics.next_id,
        "history": {
            "day": history.day,
            "half_life": history.half_life,
            "inputs": history.inputs,
            "poor_fit": history.poor_fit,
            "built_documents": history.built_documents,
            "added_documents": history.added_documents,
            "added_poor": history.added_poor,
            "recent_weight": history.recent_weight,
            "folders": history.folders,
            "field_names": {role: getattr(history.field_names, role) for role in _ROLES},
            "last_update": history.last_update and list(history.last_update),
            "revision": history.revision,
        },
        "seed": state.seed,
    }
    arrays = text_arrays | {
        **_sums_arrays("sums", state.sums, state.grid),
        "squares": state.squared_norms,
        "weights": state.term_weights,
        "hits": state.hits,
        **rows_arrays("labels", state.neuron_keywords),
        "topics.ids": topics.clusters.ids,
        "topics.groups": topics.clusters.groups,
        **rows_arrays("topics.keywords", topics.keywords),
        "topics.pairs.keys": topics.pairs.keys,
        "topics.pairs.values": topics.pairs.values,
        **rows_arrays("topics.names", topics.names),
        **_lineage_arrays(state.lineage),
        **_subtopics_arrays(state.subtopics),
        **table_arrays,
        **archive_arrays,
    }
    meta["term_vectors"] = state.term_vectors is not None
    meta["recent"] = state.recent is not None
    if state.recent:
        arrays |= _sums_arrays("recent", state.recent.sums, state.grid) | {
            "recent.hits": state.recent.hits
        }
    if vectors := state.term_vectors:
        arrays |= {
            "vectors.terms": vectors.terms.codes,
            "vectors.terms.scales": vectors.terms.scales,
            "vectors.characters": vectors.characters.codes,
            "vectors.characters.scales": vectors.characters.scales,
            "vectors.code_points": vectors.code_points,
            "vectors.character_rows": vectors.character_rows,
            "vectors.embedding_mean": vectors.embedding_mean,
            "topics.weights": state.topic_term_weights,
        }
    return meta, arrays


def _topics(file: Container, grid: Grid, terms: int) -> Topics:
    next_id = check_int("next_topic", file.meta["next_topic"], most=FIRST_ID)
    ids = file.array("topics.ids", np.int32, within=(0, next_id - 1))
    groups = file.array("topics.groups", np.int32, grid.size, within=(0, len(ids) - 1))
    expect(
        (np.diff(ids) > 0).all() and np.bincount(groups, minlength=len(ids)).all(),
        "its topics are out of order",
    )
    keys = file.array("topics.pairs.keys", np.uint64)
    pairs = Pairs(keys, file.array("topics.pairs.values", np.float32, len(keys), within=(-1, 1)))
    edits = _edits(file.meta["edits"], next_id)
    topics = replace(Topics.blank(), edits=edits, pairs=pairs).regrouped(ids[groups])
    return replace(
        topics,
        keywords=file.rows("topics.keywords", len(topics.ids), terms),
        names=file.rows("topics.names", len(topics.ids), terms),
    )


def _lineage(file: Container, topics: Topics) -> Lineage:
    count = file.meta["next_topic"]
    successors, parents = (
        file.array(f"lineage.{name}", np.int32, count, within=(NOBODY, count - 1))
        for name in ("successors", "parents")
    )
    expect(
        (successors[topics.clusters.ids] == topics.clusters.ids).all(),
        "a living topic has a successor",
    )
    anchors = Profiles(
        keys=file.array("lineage.anchors.keys", np.uint64, count, PROFILE_TERMS),
        shares=file.array(
            "lineage.anchors.shares", np.float32, count, PROFILE_TERMS, within=(0, 1)
        ),
    )
    return Lineage(anchors=anchors, successors=successors, parents=parents)


def _subtopics(file: Container, topics: Topics, terms: int) -> Subtopics:
    next_id = check_int("next_subtopic", file.meta["next_subtopic"], FIRST_ID, 2**31 - 1)
    ids = file.array("subtopics.ids", np.int32, within=(FIRST_ID, next_id - 1))
    parents = file.array("subtopics.parents", np.int32, len(ids))
    expect(
        (np.diff(ids) > 0).all() and np.isin(parents, topics.ids).all(),
        "a subtopic is out of place",
    )
    return Subtopics(
        ids=ids,
        parents=parents,
        profiles=file.rows("subtopics.profiles", len(ids), terms),
        sizes=file.array("subtopics.sizes", np.float64, len(ids), within=(0, 1e18)),
        next_id=next_id,
    )


def _term_vectors(file: Container, terms: int) -> TermVectors:
    def quantized(name: str, count: int | None) -> Quantized:
        scales = file.array(f"{name}.scales", np.float32, count, within=(0, 1e9))
        return Quantized(
            file.array(name, np.int8, len(scales), TERM_DIMENSIONS, mapped=True), scales
        )

    characters = quantized("vectors.characters", None)
    code_points = file.array("vectors.code_points", np.int32)
    return TermVectors(
        terms=quantized("vectors.terms", terms),
        characters=characters,
        code_points=code_points,
        character_rows=file.array(
            "vectors.character_rows",
            np.int32,
            len(code_points),
            within=(0, len(characters.scales) - 1),
        ),
        embedding_mean=file.array("vectors.embedding_mean", np.float32, within=(-1, 1)),
    )


def _last_update(digest: Any, changes: Any) -> LastUpdate:
    kinds = ("new_topics", "growing_topics", "fading_topics", "retired_topics", "new_subtopics")
    words = list(changes["rising_keywords"])
    for entry in (entry for kind in kinds for entry in changes[kind]):
        check_int("id", entry["id"], 0)
        words += [entry["name"], *entry["keywords"]]
    lists = all(isinstance(changes[kind], list) for kind in kinds)
    expect(lists and all(isinstance(word, str) for word in words), "its last report is wrong")
    return LastUpdate(check_int("digest", digest, 0), changes)


def _history(stored: dict[str, Any]) -> History:
    def amount(name: str) -> float:
        expect(0 <= stored[name] < 1e18, f"{name} is out of range")
        return stored[name]

    half_life, names = stored["half_life"], stored["field_names"]
    expect(all(isinstance(name, str | None) for name in names.values()), "a field's name is wrong")
    return History(
        day=check_int("day", stored["day"], *stored_table.DAYS),
        half_life=None if half_life is None else check_positive("half_life", half_life),
        inputs=check_int("inputs", stored["inputs"], 0),
        poor_fit=amount("poor_fit"),
        built_documents=amount("built_documents"),
        added_documents=amount("added_documents"),
        added_poor=amount("added_poor"),
        recent_weight=amount("recent_weight"),
        folders=tuple(check_int("folder", key, 0) for key in stored["folders"]),
        field_names=Names(**names),
        last_update=None if stored["last_update"] is None else _last_update(*stored["last_update"]),
        revision=check_int("revision", stored["revision"], 1, 2**31 - 2),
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
    grid = Grid.checked(meta["shape"], meta["topology"], meta["toroidal"])
    hits = file.array("hits", np.float64, grid.size, within=(0, 1e18))
    tokenizer, lexicon = stored.restore(file, meta["text"], segmenter)
    terms = len(lexicon.vocabulary)
    topics, term_vectors = _topics(file, grid, terms), None
    dimensions = 0
    recent = None
    topic_term_weights = np.empty(0, np.float32)
    if meta["term_vectors"]:
        term_vectors = _term_vectors(file, terms)
        dimensions = TERM_DIMENSIONS + len(term_vectors.embedding_mean)
        topic_term_weights = file.array("topics.weights", np.float32, terms, within=(0, 1000))
    sums = _sums(file, "sums", grid, terms=terms, dimensions=dimensions)
    expect(sums.masses.any(), "it holds no documents")
    if meta["recent"]:
        recent = Tally(
            _sums(file, "recent", grid, terms=terms, dimensions=dimensions),
            file.array("recent.hits", np.float64, grid.size, within=(0, 1e18)),
        )
    return State(
        tokenizer=tokenizer,
        lexicon=lexicon,
        limits=_limits(meta["limits"]),
        grid=grid,
        smoothing=0.0
        if meta["smoothing"] == 0
        else check_positive("sigma", meta["smoothing"], 100),
        metric_name=check_choice("metric", meta["metric"], NAMES),
        sums=sums,
        recent=recent,
        squared_norms=file.array("squares", np.float64, grid.size, within=(0, 1e30)),
        term_weights=file.array("weights", np.float32, terms, within=(1e-30, 100)),
        hits=hits,
        labelling=Labelling.of(*meta["labelling"]),
        neuron_keywords=file.rows("labels", grid.size, terms),
        term_vectors=term_vectors,
        topic_term_weights=topic_term_weights,
        topics=topics,
        subtopics=_subtopics(file, topics, terms),
        lineage=_lineage(file, topics),
        documents=stored_table.restore(
            file, meta["documents"], neurons=grid.size, dimensions=dimensions
        ),
        archive=stored_table.restore_archive(file, meta["archive"]),
        history=_history(meta["history"]),
        seed=check_int("seed", meta["seed"], 0),
    )


def _upgrade_topics_from_1(file: Container) -> None:
    """It had no term vectors, subtopics or anchors, and a name was the first keywords."""
    count = check_int("next_topic", file.meta["next_topic"], most=FIRST_ID)
    ids = file.array("topics.ids", np.int32, within=(0, count - 1))
    lineage = Lineage.blank(count)
    lineage.successors[ids] = ids
    keywords = file.rows("topics.keywords", len(ids), 2**31)
    none = Subtopics.blank()
    file.meta |= {"term_vectors": False, "recent": False, "next_subtopic": none.next_id}
    file.put(
        rows_arrays("topics.names", keywords.firsts(NAME_WORDS))
        | _lineage_arrays(lineage)
        | _subtopics_arrays(none)
    )


def upgrade_from_1(file: Container) -> None:
    """Bring a map of format 1 to format 2."""
    stored.upgrade_from_1(file)
    format1.upgrade_from_1(file)
    _upgrade_topics_from_1(file)
    # Format 1 stored parameters that were set after the build, and that the map never had.
    meta, params = file.meta, file.meta["params"]
    meta["history"]["recent_weight"] = 1
    meta["edits"] = _edits_meta(Edits())
    meta["archive"], arrays = stored_table.archive_contents(Archive())
    file.put(arrays)
    meta["topology"], meta["toroidal"] = "rectangular", False
    params["shape"] = params["shape"] and meta["shape"]
    if (params["metric"], meta["metric"]) != ("auto", "idf-cosine"):
        params["metric"] = meta["metric"]


def upgrade_from_2(file: Container) -> None:
    """Bring a map of format 2 to format 3."""
    stored_table.upgrade_from_2(file)
    file.meta["history"] |= {"field_names": {}, "last_update": None, "revision": 1}
    file.meta["edits"]["split"] = []
