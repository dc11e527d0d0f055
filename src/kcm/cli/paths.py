"""Open what a command reads, and guard what it writes."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import IO, TYPE_CHECKING, Any

import kcm
from kcm.errors import InputError
from kcm.storage.container import stamp_of
from kcm.storage.files import Drafts

if TYPE_CHECKING:
    from kcm.corpus.reader import Corpus
    from kcm.model import KeywordClusterMap


def open_map(path: str, jobs: int | None) -> "KeywordClusterMap":
    model = kcm.load(path, n_jobs=jobs)
    if not isinstance(model, kcm.KeywordClusterMap):
        raise InputError(f"{path} holds a classifier, not a map: use `kcm classifier predict`")
    return model


def open_inputs(options: Namespace) -> "Corpus":
    roles = ("text", "title", "id", "url", "date", "embedding")
    names = ("format", "encoding", "max_errors", *(f"{role}_field" for role in roles))
    return kcm.read(options.inputs, **{name: getattr(options, name) for name in names})


def _guard(path: str, options: Namespace, corpus: "Corpus | None") -> None:
    """Refuse to write over anything that the command reads."""
    if not os.path.isfile(path):
        return
    word_lists = [getattr(options, n, None) for n in ("user_dict", "stop_words", "seed_topics")]
    files = [file.path or 0 for file in corpus.files] if corpus else []  # 0 is standard input
    target = os.stat(path)
    for source in word_lists + files:
        with suppress(OSError):
            if source is not None and os.path.samestat(target, os.stat(source)):
                raise InputError(
                    f"{path} is an input, and is never overwritten: choose another output"
                )


@contextmanager
def model_output(
    path: str, options: Namespace, corpus: "Corpus | None", *, force: bool
) -> Iterator[IO[bytes]]:
    """Other runs that write the same file wait until this one is done."""
    if path in ("", "-"):
        raise InputError("a model needs a file's name as its output")
    if stamp_of(path) is None:  # a model in a crawl's folder is no document
        _guard(path, options, corpus)
    with options.drafts.open(path) as stream:
        if os.path.isfile(path) and not force:
            raise InputError(f"{path} exists: add --force to replace it")
        yield stream


def other_output(path: str | None, options: Namespace, corpus: "Corpus | None") -> Any:
    """A file for anything but a model; standard output for None or "-"."""
    if path in (None, "-"):
        return nullcontext(sys.stdout.buffer)
    if not path:
        raise InputError("the output's name is empty")
    if stamp_of(path) is not None:
        raise InputError(f"{path} holds a map or a classifier: choose another output")
    _guard(path, options, corpus)
    return options.drafts.open(path)


def _check_distinct(options: Namespace) -> None:
    """Two outputs to one file would wait for each other for ever."""
    named: dict[str, str] = {}
    for option in ("output", "summary", "annotate", "plot"):
        if path := getattr(options, option, None):
            other = named.setdefault(os.path.realpath(path), option)
            if other != option:
                raise InputError(f"--{option} and --{other} name the same file")


@contextmanager
def all_or_nothing(options: Namespace) -> Iterator[None]:
    """Around a command: no file is replaced unless the block ends well.

    The one exception is that `--summary` reports a failure.
    """
    _check_distinct(options)
    options.report_failure = None
    try:
        with Drafts() as options.drafts:
            yield
    except Exception as error:
        if options.report_failure:
            with suppress(OSError), Drafts() as options.drafts:
                options.report_failure(error)
        raise


def _write_summary(stream: IO[bytes], summary: dict[str, Any]) -> None:
    text = json.dumps(summary, ensure_ascii=False, indent=2)
    stream.write(text.encode(errors="backslashreplace") + b"\n")


@contextmanager
def summary_output(options: Namespace, corpus: "Corpus | None") -> Iterator[dict[str, Any]]:
    """A summary to fill in, which is written if `--summary` asks for it."""
    summary: dict[str, Any] = {"status": "ok"}
    if options.summary is None:
        yield summary
        return

    def report_failure(error: Exception) -> None:
        counts = {}
        if corpus:
            counts = {"records": corpus.account.records, "unreadable": corpus.account.unreadable}
        with other_output(options.summary, options, corpus) as stream:
            _write_summary(stream, {"status": "failed", "error": str(error), "counts": counts})

    with other_output(options.summary, options, corpus) as stream:
        options.report_failure = report_failure
        yield summary
        _write_summary(stream, summary)


def row_format(path: str | None, given: str | None = None) -> str:
    """The format of a file of rows: the one `given`, or else by the file's name."""
    suffix = os.path.splitext(path or "")[1].lower().lstrip(".")
    if given or suffix in ("csv", "tsv", "parquet"):
        return given or suffix
    if suffix in ("", "jsonl", "ndjson", "json", "txt", "out"):
        return "jsonl"
    raise InputError(f"cannot write .{suffix}: use .jsonl, .csv, .tsv or .parquet")


@contextmanager
def changing(options: Namespace, corpus: Any = None) -> Iterator["KeywordClusterMap"]:
    """The map to change, which is saved if the block ends well."""
    path = options.output or options.map
    in_place = os.path.realpath(path) == os.path.realpath(options.map)
    # The map is loaded only once it is ours to write, so a waiting run builds on this one.
    with model_output(path, options, corpus, force=options.force or in_place) as stream:
        model = open_map(options.map, options.jobs)
        yield model
        model.save(stream)


def listed(arguments: list[str]) -> list[str]:
    """The arguments, or for a lone - the lines of standard input."""
    return [line.strip() for line in sys.stdin if line.strip()] if arguments == ["-"] else arguments


def save_figure(figure: Any, path: str, options: Namespace, corpus: "Corpus | None") -> None:
    form = os.path.splitext(path)[1][1:].lower() or "png"
    if form not in figure.canvas.get_supported_filetypes():
        raise InputError(f"cannot draw a .{form} file: use .png, .svg or .pdf")
    with other_output(path, options, corpus) as stream:
        figure.savefig(stream, format=form, dpi=150)
