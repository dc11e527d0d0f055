"""`kcm build` and `kcm update`."""

import os
import time
from argparse import Namespace
from typing import Any

from kcm.cli import paths
from kcm.cli.terminal import progress_bars, say, show, show_json
from kcm.model import KeywordClusterMap

_COUNTS = {
    "duplicates": "copied or reprinted",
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
        f"read {counts['records']:,} document{'s' * (counts['records'] != 1)}"
        f"{f' ({notes})' if notes else ''}; "
        f"{path}: {overview['topics']} topics, {overview['terms']:,} terms, "
        f"{rows}x{columns} neurons, {summary['seconds']['total']:.1f} s"
    )


def _print_changes(changes: dict[str, Any], trained: int) -> None:
    for kind in ("new", "growing", "fading", "retired"):
        for topic in changes[f"{kind}_topics"]:
            sizes = f"{topic['size']:,} documents, {topic['added']:,} new"
            show(f"{kind} topic {topic['id']} ({sizes}): {', '.join(topic['keywords'])}")
    if changes["rising_keywords"]:
        show(f"rising keywords: {', '.join(changes['rising_keywords'])}")
    if trained:
        show(f"{changes['poor_fit_share']:.1%} of the new documents fitted badly (5% is usual)")
    if changes["advice"]:
        show(f"advice: {changes['advice']}")


def _finish(options: Namespace, path: str, summary: dict[str, Any], started: float) -> None:
    summary["seconds"]["total"] = round(time.perf_counter() - started, 4)
    if options.json:
        show_json(summary)
    elif "changes" in summary:
        _print_changes(summary["changes"], summary["counts"]["trained"])
    if not options.quiet:
        say(_closing_line(path, summary))


def build(options: Namespace) -> None:
    started, corpus = time.perf_counter(), paths.open_inputs(options)
    names = ("shape", "metric", "algorithm", "epochs", "labelling", "threshold", "half_life")
    index = False if options.no_index else None
    params = _given(
        options, *names, n_topics=options.topics, random_state=options.seed, index=index
    )
    with paths.summary_output(options, corpus) as summary:
        with paths.model_output(options.output, options, corpus, options.force) as stream:
            earlier = paths.open_map(options.earlier, options.jobs) if options.earlier else None
            inherited: dict[str, Any] = earlier.get_params() | {"n_topics": None} if earlier else {}
            model = KeywordClusterMap(**inherited | params | text_params(options))
            model.n_jobs = options.jobs
            with progress_bars(options.quiet) as watcher:
                model.fit(corpus, start_from=earlier, as_of=options.as_of, progress=watcher)
            model.save(stream)
        summary |= model.summary_
        if summary["counts"]["records"] == 1:
            say("kcm: the input was one document; if each line is one, add --format lines")
        _finish(options, options.output, summary, started)


def update(options: Namespace) -> None:
    started, corpus = time.perf_counter(), paths.open_inputs(options)
    path = options.output or options.map
    in_place = os.path.realpath(path) == os.path.realpath(options.map)
    with paths.summary_output(options, corpus) as summary:
        # The map is loaded only once it is ours to write, so a waiting run builds on this one.
        with paths.model_output(path, options, corpus, options.force or in_place) as stream:
            model = paths.open_map(options.map, options.jobs)
            if options.half_life is not None:
                model.half_life = options.half_life
            with progress_bars(options.quiet) as watcher:
                model.partial_fit(corpus, as_of=options.as_of, progress=watcher)
            model.save(stream)
        summary |= model.summary_
        _finish(options, path, summary, started)
