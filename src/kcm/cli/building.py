"""`kcm build`, `kcm update`, `kcm refit` and `kcm remove`."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from kcm.cli import paths
from kcm.cli.terminal import counted, described, progress_bars, say, show, show_json
from kcm.corpus.seeds import read_seeds
from kcm.errors import InputError
from kcm.model import KeywordClusterMap
from kcm.pipeline.runs import count_kept
from kcm.queries import annotating
from kcm.report.tables import write_rows

_STORIES_SHOWN = 10
_COUNTS = {
    "duplicates": "copied or reprinted",
    "templated": "more on one template",
    "repeats": "seen before",
    "revisions": "revised",
    "empty": "without words",
    "unreadable": "unreadable",
    "skipped_files": "skipped as not text",
}


def _given(options: Namespace, *names: str, **renamed: Any) -> dict[str, Any]:
    params = {name: getattr(options, name) for name in names} | renamed
    return {name: value for name, value in params.items() if value is not None}


def text_params(options: Namespace) -> dict[str, Any]:
    names = ("user_dict", "stop_words", "segmenter", "min_df", "max_terms")
    return _given(options, *names, phrases=False if options.no_phrases else None)


def _closing_line(path: str, summary: dict[str, Any]) -> str:
    counts, overview = summary["counts"], summary["map"]
    notes = ", ".join(
        f"{counts[name]:,} {label}" for name, label in _COUNTS.items() if counts[name]
    )
    rows, columns = overview["shape"]
    return (
        f"read {counted(counts['records'], 'document')}{notes and f' ({notes})'}; "
        f"{path}: {overview['topics']} topics, {overview['terms']:,} terms, "
        f"{rows}x{columns} neurons, {summary['seconds']['total']:.1f} s"
    )


def _print_changes(changes: dict[str, Any], trained: int, names: Mapping[int, str]) -> None:
    for kind in ("new", "growing", "fading", "retired"):
        for topic in changes[f"{kind}_topics"]:
            sizes = f"{counted(topic['size'], 'document')}, {topic['added']:,} new"
            if topic.get("successor") is not None:
                sizes += f"; now topic {topic['successor']}"
            if topic.get("split_from") is not None:
                sizes += f"; mostly from topic {topic['split_from']}"
            if topic.get("returned"):
                sizes += "; it has returned"
            words = described(names.get(topic["id"]), ", ".join(topic["keywords"]))
            show(f"{kind} topic {topic['id']} ({sizes}): {words}")
    stories = changes["new_subtopics"]
    for story in stories[:_STORIES_SHOWN]:
        place = f"{counted(story['size'], 'document')}, in topic {story['topic']}"
        show(f"new subtopic {story['id']} ({place}): {', '.join(story['keywords'])}")
    if len(stories) > _STORIES_SHOWN:
        show(f"and {len(stories) - _STORIES_SHOWN:,} smaller new subtopics")
    if changes["trained_again"]:
        show("the map had outgrown its topics, and was trained again from them")
    if changes["moved_documents"]:
        show(f"{counted(changes['moved_documents'], 'earlier document')} moved to another topic")
    if changes["rising_keywords"]:
        show(f"rising keywords: {', '.join(changes['rising_keywords'])}")
    if trained:
        show(f"{changes['poor_fit_share']:.1%} of the new documents fitted badly (5% is usual)")
    if changes["advice"]:
        show(f"advice: {changes['advice']}")


def _timed(summary: dict[str, Any], started: float) -> dict[str, Any]:
    total = round(time.perf_counter() - started, 4)
    return summary | {"seconds": summary["seconds"] | {"total": total}}


def _finish(options: Namespace, model: KeywordClusterMap, summary: dict[str, Any]) -> None:
    if options.json:
        show_json(summary)
    elif "changes" in summary and getattr(options, "annotate", None) != "-":
        names = model.state_.topics.edits.names
        if summary["retry"]:
            show("this is a retry of the last update, whose report follows")
        _print_changes(summary["changes"], summary["counts"]["trained"], names)
    sys.stdout.flush()
    if not options.quiet:
        say(_closing_line(options.output or options.map, summary))


@contextmanager
def _run_arguments(options: Namespace, corpus: Any) -> Iterator[dict[str, Any]]:
    """The keyword arguments of a build or an update.

    Annotations are kept if the block ends well.
    """
    with ExitStack() as stack:
        arguments = _given(options, "as_of", "force_date", "repeated_ids")
        if options.annotate is not None:
            form = paths.row_format(options.annotate)
            stream = stack.enter_context(paths.other_output(options.annotate, options, corpus))
            columns = annotating.columns()
            arguments["annotations"] = lambda rows: write_rows(stream, rows, columns, form)
        yield arguments


def build(options: Namespace) -> None:
    started = time.perf_counter()
    corpus = paths.open_inputs(options)
    if options.no_index and options.fields:
        raise InputError("--fields are stored in the index, so they cannot go with --no-index")
    params = _given(
        options,
        *("shape", "topology", "toroidal", "half_life", "fields"),
        *("metric", "algorithm", "epochs", "labelling", "threshold"),
        n_topics=options.topics,
        random_state=options.seed,
        index=False if options.no_index else None,
        seed_topics=options.seed_topics and read_seeds(options.seed_topics),
    )
    with paths.summary_output(options, corpus) as summary:
        with (
            _run_arguments(options, corpus) as arguments,
            paths.model_output(options.output, options, corpus, force=options.force) as stream,
        ):
            earlier = paths.open_map(options.earlier, options.jobs) if options.earlier else None
            inherited: dict[str, Any] = earlier.get_params() if earlier else {}
            if earlier:
                inherited["n_topics"] = count_kept(earlier.n_topics, earlier.state_)
            model = KeywordClusterMap(**inherited | params | text_params(options))
            model.n_jobs = options.jobs
            with progress_bars(options.quiet) as watcher:
                model.fit(corpus, start_from=earlier, progress=watcher, **arguments)
            model.save(stream)
        summary |= _timed(model.summary_, started)
    if summary["counts"]["records"] == 1:
        say("kcm: the input was one document; if each line is one, add --format lines")
    _finish(options, model, summary)


def update(options: Namespace) -> None:
    started = time.perf_counter()
    corpus = paths.open_inputs(options)
    with paths.summary_output(options, corpus) as summary:
        with _run_arguments(options, corpus) as arguments, paths.changing(options, corpus) as model:
            model.set_params(**_given(options, "half_life"))
            model.add_words(options.user_dict)
            if options.fields:
                model.fields = list(dict.fromkeys([*model.state_.index.fields, *options.fields]))
            with progress_bars(options.quiet) as watcher:
                model.partial_fit(corpus, progress=watcher, **arguments)
        summary |= _timed(model.summary_, started)
    _finish(options, model, summary)


def refit(options: Namespace) -> None:
    started = time.perf_counter()
    with paths.summary_output(options, None) as summary:
        with paths.changing(options) as model, progress_bars(options.quiet) as watcher:
            model.set_params(**_given(options, n_topics=options.topics))
            model.refit(
                options.shape, as_of=options.as_of, force_date=options.force_date, progress=watcher
            )
        summary |= _timed(model.summary_, started)
    _finish(options, model, summary)


def remove(options: Namespace) -> None:
    ids = paths.listed(options.ids)
    with paths.summary_output(options, None) as summary:
        with paths.changing(options) as model:
            model.remove(ids)
        summary |= model.summary_
    if options.json:
        show_json(summary)
    if copies := summary["copies"]:
        say(f"kcm: the same text is still in the map under other ids: {', '.join(copies)}")
    if not options.quiet:
        path = options.output or options.map
        say(f"removed {counted(summary['counts']['removed'], 'document')} from {path}")
