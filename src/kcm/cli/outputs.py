"""`kcm annotate`, `kcm documents`, `kcm trends`, `kcm enrich` and `kcm view`."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from kcm.base.progress import Progress
from kcm.cli import paths
from kcm.cli.queries import filters
from kcm.cli.terminal import progress_bars, say, show_json, show_table
from kcm.errors import InputError
from kcm.maps.subtopics import FIRST_ID
from kcm.queries import annotating
from kcm.queries.listing import COLUMNS, field_column
from kcm.queries.trends import PERIODS, trend_columns
from kcm.report.tables import write_rows

_LEFT_OUT = " ({unreadable:,} unreadable, {skipped_files:,} other files skipped)"


def _counted(rows: Iterator[Any], advance: Callable[[int], None]) -> Iterator[Any]:
    for number, row in enumerate(rows, 1):
        if number % 200 == 0:
            advance(200)
        yield row


def annotate(options: Namespace) -> None:
    model = paths.open_map(options.map, options.jobs)
    corpus = paths.open_inputs(options)
    keep = options.keep
    columns = annotating.columns(keep)
    form = paths.row_format(options.output, options.output_format)
    with paths.summary_output(options, corpus) as summary:
        with (
            paths.other_output(options.output, options, corpus) as stream,
            progress_bars(options.quiet or stream.isatty()) as watcher,
            (progress := Progress(watcher)).stage("annotating") as advance,
        ):
            rows = model.annotate(corpus, n_keywords=options.n, keep=keep)
            write_rows(stream, _counted(rows, advance), columns, form)
        account = corpus.account
        counts = {
            "records": account.records,
            "unreadable": account.unreadable,
            "skipped_files": account.skipped,
        }
        summary |= {"counts": counts, "seconds": progress.seconds}
    if not options.quiet:
        say(f"annotated {account.records:,} documents{_LEFT_OUT.format(**counts)}")


def documents(options: Namespace) -> None:
    model = paths.open_map(options.map, options.jobs)
    rows = model.documents(**filters(options), changed_since=options.changed_since)
    first = list(islice(rows, 1))
    if options.changed_since is not None and not options.quiet:
        say(f"kcm: next time, give --changed-since {model.revision_}")
    elif not first and not options.quiet:
        say("kcm: no document matches")
    rows = chain(first, rows)
    if options.json and not options.output:
        return show_json(list(rows))
    columns = COLUMNS | dict.fromkeys(map(field_column, model.state_.index.fields))
    form = paths.row_format(options.output, options.output_format)
    with paths.other_output(options.output, options, None) as stream:
        write_rows(stream, rows, columns, form)


def trends(options: Namespace) -> None:
    model = paths.open_map(options.map, options.jobs)
    by = options.by
    if options.rising and by not in PERIODS:
        raise InputError("--rising goes with --by day, week or month")
    chosen = filters(options) | {"subtopics": options.subtopics}
    rows = [row for row in model.trends(by, **chosen) if not options.rising or row["rising"]]
    by_subtopic = options.subtopics or (options.topic or 0) >= FIRST_ID
    columns = trend_columns(model.state_, by, subtopics=by_subtopic)
    if options.plot:
        ax = model.plot_trends(by, n=options.n, **chosen)
        paths.save_figure(ax.figure, options.plot, options, None)
    if options.output or options.output_format:
        form = paths.row_format(options.output, options.output_format)
        with paths.other_output(options.output, options, None) as stream:
            write_rows(stream, rows, columns, form)
    elif options.json:
        show_json(rows)
    elif not options.plot:
        names = [*(name for name in columns if name != "name"), "name"]
        shown = (
            row | {"share": f"{row['share']:.1%}", "rising": "yes" * row.get("rising", False)}
            for row in rows
        )
        cells = [["-" if row[name] is None else row[name] for name in names] for row in shown]
        show_table(names, cells)


def enrich(options: Namespace) -> None:
    model = paths.open_map(options.map, options.jobs)
    corpus = paths.open_inputs(options)
    with progress_bars(options.quiet) as watcher:
        counts = model.enrich(corpus, options.output, progress=watcher)
    if not options.quiet:
        say(f"wrote {counts['written']:,} pages{_LEFT_OUT.format(**counts)}")


def view(options: Namespace) -> None:
    model = paths.open_map(options.map, options.jobs)
    with paths.other_output(options.output, options, None) as stream:
        page = model.to_html(options.title or Path(options.map).stem)
        stream.write(page.encode(errors="xmlcharrefreplace"))
    if not options.quiet:
        say(f"wrote {options.output}")
