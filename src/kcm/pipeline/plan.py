"""What a batch's records are to a map, what they weigh, and which of them are trained on."""

import logging
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kcm.corpus.dates import UNDATED
from kcm.documents.identity import Identities, identify
from kcm.documents.records import Records
from kcm.documents.repeated_ids import settle_names
from kcm.documents.table import DocumentTable
from kcm.documents.versions import Texts
from kcm.kernels.keys import combine, isin
from kcm.maps.state import State
from kcm.parallel.chunks import Sequential
from kcm.pipeline import dates
from kcm.pipeline.batch import Counts
from kcm.pipeline.options import RunOptions
from kcm.pipeline.reading import Reading
from kcm.text import reprints
from kcm.text.tokens import Tokens
from kcm.text.vocabulary import Vocabulary
from kcm.upkeep import fading

logger = logging.getLogger("kcm")


class Roles(NamedTuple):
    """Each record is new, a revision of a row, a repeat of one, or outdated by a later record."""

    identities: Identities
    known: np.ndarray  # the positions of the revisions and the repeats
    changed: np.ndarray  # bool: it has another text than its row
    edited: np.ndarray  # bool: that differs only a little, if at all
    entering: np.ndarray  # bool: it gets a row of its own, being new or a revision
    ambiguous_ids: np.ndarray

    @property
    def repeats(self) -> np.ndarray:
        return self.known[~self.entering[self.known]]

    @property
    def revised_rows(self) -> np.ndarray:
        return self.identities.rows[self.known[self.entering[self.known]]]


class Weights(NamedTuple):
    """An entry for each record."""

    today: np.ndarray  # float32: what the half-life leaves of it
    sent_later: np.ndarray  # bool: whether it comes on a later day than it last did


class Training(NamedTuple):
    """Which records are trained on: one of each text, and some of those on a template."""

    chosen: np.ndarray  # bool
    templated: int  # those on a template that are left out


class Plan(NamedTuple):
    roles: Roles
    run_day: int
    day: int  # the map's date after the run
    weights: np.ndarray  # float32: of each record
    table: DocumentTable  # the map's earlier rows on `day`, with the repeats renewed
    trained: np.ndarray  # bool: the records that count in training from now on
    added_weights: np.ndarray  # float32: what each record adds to the map
    train_mask: np.ndarray  # bool: `trained`, and repeats that add to the sums through their text
    counts: Counts
    changes_map: bool


def _roles(texts: Texts, signatures: np.ndarray, run: RunOptions, *, indexed: bool) -> Roles:
    table, records = texts.table, texts.records
    names = settle_names(texts, run.repeated_ids, strict=indexed)
    if (more := len(names.ambiguous) - len(table.ambiguous_ids)) > 0:
        logger.warning(
            "ids or URLs that come with unrelated texts: %d. Each text is kept as a document", more
        )
    found = identify(records, names, table, whole_batch=True)
    known = np.flatnonzero(found.latest & (found.rows >= 0))
    rows = found.rows[known]
    changed, edited = np.zeros((2, len(found.rows)), bool)
    changed[known] = table.digests[rows] != records.digests[known]
    edited[known] = reprints.agree(
        table.signatures[rows], signatures[known], reprints.EDIT_AGREEMENT
    )
    # Without an index the old version cannot be taken out, so it stands for a small edit.
    replacing = changed & (indexed | ~edited)
    entering = found.latest & ((found.rows < 0) | replacing)
    return Roles(found, known, changed, edited, entering, names.ambiguous)


def _days(roles: Roles, records: Records, old: State | None, run: RunOptions) -> tuple[int, int]:
    """The run's date, and the map's after it.

    The new documents' dates decide. If there are none the revisions' do, or else the repeats'.
    """
    latest = roles.identities.latest
    kinds = latest & (roles.identities.rows < 0), roles.entering
    deciding = next((kind for kind in kinds if kind.any()), latest)
    days = Counter(records.index.dates[deciding].tolist() if run.half_life else ())
    run_day, day = dates.run_and_map_days(days, old=old, run=run)
    if days and not old:
        dates.check_build_date(days, day, run)
    return run_day, day


def _weights(
    roles: Roles,
    own: np.ndarray,
    table: DocumentTable,
    days: tuple[int, int],
    half_life: float | None,
) -> Weights:
    """A document weighs what its `own` date leaves it. One that is sent again has not aged since
    it last came, unless it comes with another date."""
    (run_day, day), known = days, roles.known
    weights = fading.weights(fading.dated(own, run_day), day, half_life)
    rows = roles.identities.rows[known]
    later = np.zeros(len(own), bool)
    later[known] = (run_day > table.last_sent[rows]) & bool(half_life)
    since = np.where(later[known], table.last_sent[rows], day)
    unaged = np.minimum(table.weights[rows] / fading.weights(since, day, half_life), 1)
    redated = table.has_words[rows] & (own[known] != UNDATED) & (own[known] != table.dates[rows])
    renewed = np.where(roles.entering[known], np.maximum(weights[known], unaged), unaged)
    weights[known] = np.where(redated & bool(half_life), weights[known], renewed)
    return Weights(weights, later)


def _renewed(
    table: DocumentTable, roles: Roles, records: Records, weights: Weights, day: int
) -> DocumentTable:
    """The table with the repeated rows' new weights and metadata."""
    found, repeats = roles.identities, roles.repeats
    rows, own = found.rows[repeats], repeats[~found.text_only[repeats]]
    index = table.index and table.index.with_metadata(found.rows[own], records.index, own)
    return (
        replace(table, index=index)
        .with_rows(found.rows[own], keys=found.keys[own], scopes=records.scopes[own])
        .with_rows(rows, digests=records.digests[repeats], weights=weights.today[repeats])
        .with_rows(rows[weights.sent_later[repeats]], last_sent=day)
    )


def _training(
    roles: Roles, reading: Reading, tokens: Sequential[Tokens], known: np.ndarray
) -> Training:
    """`known` are the signatures of the texts that the map is trained on already."""
    eligible = roles.entering & reading.has_tokens
    originals = np.full(len(eligible), reprints.NO_ORIGINAL)
    originals[eligible] = reprints.find_originals(reading.signatures[eligible], known)
    chosen = eligible & (originals == reprints.NO_ORIGINAL)
    if np.count_nonzero(eligible & ~chosen) <= reprints.VARIABLE_DOCUMENTS:
        return Training(chosen, 0)

    def near_copies(chunk: Tokens, span: slice) -> reprints.NearCopies:
        return reprints.NearCopies(chunk, originals[span], np.arange(span.start, span.stop))

    templated = reprints.find_templated(tokens.paired(reading.spans, near_copies))
    chosen[templated.positions] = True
    return Training(chosen, templated.left_out)


def _counts(roles: Roles, reading: Reading, training: Training) -> Counts:
    found, readable = roles.identities, reading.records.readable
    versions = combine(found.keys, reading.records.digests)
    superseded = ~isin(versions[readable & ~found.latest], versions[found.latest])
    revisions = int(roles.changed.sum() + superseded.sum())
    left_out = roles.entering & reading.has_tokens & ~training.chosen
    return Counts(
        len(readable),
        trained=int(training.chosen.sum()),
        duplicates=int(left_out.sum()) - training.templated,
        templated=training.templated,
        repeats=len(roles.known) + len(superseded) - revisions,
        revisions=revisions,
        empty=int((roles.entering & ~reading.has_tokens).sum()),
        unreadable=reading.counts.unreadable,
        skipped_files=reading.counts.skipped,
    )


def _check_fading(old: State, plan: Plan, run: RunOptions) -> None:
    weights, known = plan.table.weights.copy(), plan.roles.known
    weights[plan.roles.identities.rows[known]] = plan.weights[known]
    before = old.documents.weights.sum(dtype=np.float64)
    share = weights.sum(dtype=np.float64) / before if before else 1.0
    dates.check_surviving(share, since=old.history.day, day=plan.day, run=run)


def make_plan(
    reading: Reading,
    tokens: Sequential[Tokens],
    old: State | None,
    run: RunOptions,
    *,
    indexed: bool,
) -> Plan:
    """The plan for a build, or for an update of `old`. A batch that would do harm is refused."""
    records, half_life = reading.records, run.half_life
    earlier = (old.documents, old.vocabulary) if old else (DocumentTable(), Vocabulary.blank())
    roles = _roles(Texts(*earlier, records, tokens), reading.signatures, run, indexed=indexed)
    run_day, day = _days(roles, records, old, run)
    faded = fading.table_on(old, day, half_life)
    index = faded.index and faded.index.with_fields(run.fields)
    faded = replace(faded, index=index, ambiguous_ids=roles.ambiguous_ids)
    weights = _weights(roles, records.index.dates, faded, (run_day, day), half_life)
    table = _renewed(faded, roles, records, weights, day)

    # Once a text has half faded, a reprint of it counts again.
    known = table.trained & (table.last_sent > day - (half_life or np.inf))
    known[roles.revised_rows] = False
    training = _training(roles, reading, tokens, table.signatures[known])

    # A row without words regains its weight through the text that has just come.
    repeats = roles.repeats[~faded.has_words[roles.identities.rows[roles.repeats]]]
    rows, added, train_mask = (
        roles.identities.rows[repeats],
        weights.today * roles.entering,
        training.chosen.copy(),
    )
    added[repeats] = table.weights[rows] - faded.weights[rows]
    train_mask[repeats] = (added[repeats] > 0) & faded.trained[rows]

    renews = table.index is not index or (weights.sent_later | roles.changed)[roles.repeats].any()
    plan = Plan(
        roles=roles,
        run_day=run_day,
        day=day,
        weights=weights.today,
        table=table,
        trained=training.chosen,
        added_weights=added,
        train_mask=train_mask,
        counts=_counts(roles, reading, training),
        changes_map=bool(roles.entering.any() or renews or (old and day < old.history.day)),
    )
    if old and plan.changes_map:
        _check_fading(old, plan, run)
    return plan
