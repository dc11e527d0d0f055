"""The command line. Nothing heavy is imported until a command runs."""

import argparse
import re
from importlib import import_module
from typing import Any, NoReturn

import kcm

_INPUT_FORMATS = (
    "jsonl",
    "json",
    "csv",
    "tsv",
    "parquet",
    "html",
    "feed",
    "excel",
    "mail",
    "warc",
    "text",
    "lines",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see `{self.prog} --help`)\n")


def _shape(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"([1-9]\d*)[xX×,]([1-9]\d*)", text)):
        raise argparse.ArgumentTypeError(f"expected rows and columns such as 20x20, not {text!r}")
    return int(found[1]), int(found[2])


def _error_limit(text: str) -> float:
    if text.lower() == "none":
        return 0
    if not re.fullmatch(r"\d*\.?\d+%?", text):
        raise argparse.ArgumentTypeError(f"expected a share such as 5% or a count, not {text!r}")
    return min(float(text[:-1]) / 100, 1 - 1e-12) if text.endswith("%") else float(text)


def _sizes(text: str) -> list[int]:
    if not re.fullmatch(r"\d{1,4}(-\d{1,4})?(,\d{1,4}(-\d{1,4})?)*", text):
        raise argparse.ArgumentTypeError(f"expected sizes such as 2-20 or 4,8,16, not {text!r}")
    ends = [[int(end) for end in part.split("-")] for part in text.split(",")]
    return [size for part in ends for size in range(part[0], part[-1] + 1)]


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _condition(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise argparse.ArgumentTypeError(f"expected FIELD=VALUE, such as source=AP, not {text!r}")
    return name.strip(), value


def _result_count(text: str) -> int | None:
    if text != "all" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a number or all, not {text!r}")
    return None if text == "all" else int(text)


def _hidden(text: str) -> int | str:
    if text != "auto" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a number or auto, not {text!r}")
    return text if text == "auto" else int(text)


def _command(commands: Any, name: str, module: str, summary: str, example: str) -> Any:
    command = commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=f"Example: {example}",
    )
    command.set_defaults(
        command=lambda options: getattr(import_module(f"kcm.cli.{module}"), name.replace("-", "_"))(
            options
        )
    )
    command.add_argument(
        "--jobs", type=int, metavar="N", help="cores to use (default: all allowed)"
    )
    command.add_argument("-q", "--quiet", action="store_true", help="no progress or closing line")
    return command


def _inputs(command: Any) -> None:
    command.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="files, folders, globs, or - for standard input"
    )
    add = command.add_argument_group("input").add_argument
    add(
        "--format",
        choices=_INPUT_FORMATS,
        help="text is a document a file, lines a document a line (default: by name and content)",
    )
    add("--encoding", help="such as gb18030 or big5 (default: detected)")
    for role in ("text", "title", "id", "url", "date", "embedding"):
        add(
            f"--{role}-field",
            metavar="NAME",
            help=f"the field that holds the {role}, if its name is unusual",
        )
    add(
        "--max-errors",
        type=_error_limit,
        default=0.05,
        metavar="LIMIT",
        help="unreadable records to bear: a share such as 1%%, a count, or 0 (default: 5%%)",
    )


def _text_options(command: Any) -> None:
    add = command.add_argument_group("vocabulary").add_argument
    add("--user-dict", metavar="FILE", help="a dictionary in jieba's format, stored in the model")
    add("--stop-words", metavar="FILE", help="more stop words, one a line, stored in the model")
    add("--segmenter", choices=("rjieba", "jieba"), help="(default: rjieba)")
    add(
        "--min-df",
        type=int,
        metavar="N",
        help="fewest documents for a term (default: grows with the corpus)",
    )
    add(
        "--max-terms",
        type=int,
        metavar="N",
        help="(default: 100000 for a map, 200000 for a classifier)",
    )
    add("--no-phrases", action="store_true", help="learn single words only")


def _json(command: Any) -> None:
    command.add_argument("--json", action="store_true", help="print the result as JSON")


def _force(command: Any) -> None:
    command.add_argument(
        "--force", action="store_true", help="replace an existing file at --output"
    )


def _decimal(command: Any) -> None:
    command.add_argument(
        "--decimal", choices=(".", ","), help="the decimal mark, where the table leaves it in doubt"
    )


def _run_options(command: Any) -> None:
    command.add_argument(
        "--half-life",
        type=float,
        metavar="DAYS",
        help="fade documents to half their weight in so many days",
    )
    command.add_argument(
        "--fields",
        action="extend",
        type=_names,
        metavar="FIELDS",
        help="input fields to store with each document, separated by commas",
    )
    command.add_argument(
        "--annotate",
        metavar="FILE",
        help="also write what `kcm annotate` would, without reading again",
    )
    _date_options(command)
    _result_options(command)


def _date_options(command: Any) -> None:
    command.add_argument("--as-of", metavar="DATE", help="the run's date, such as 2026-12-31")
    command.add_argument(
        "--force-date",
        action="store_true",
        help="take a date that is far ahead, fades most of the map, or moves the map's date back",
    )


def _result_options(command: Any) -> None:
    command.add_argument("--summary", metavar="FILE", help="write the run's summary there, as JSON")
    _force(command)
    _json(command)


def _filters(command: Any) -> None:
    add = command.add_argument_group("filters").add_argument
    add("--topic", type=int, metavar="ID", help="only this topic's documents")
    add("--since", metavar="DATE", help="only those dated on or after this day")
    add("--until", metavar="DATE", help="only those dated on or before this day")
    add(
        "--where",
        action="append",
        type=_condition,
        default=[],
        metavar="FIELD=VALUE",
        help="only those with this value in a stored field; repeat a field for any of several",
    )


def _row_output(command: Any, default: str = "JSON Lines") -> None:
    command.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help=f".jsonl, .csv, .tsv or .parquet (default: {default} on standard output)",
    )
    command.add_argument(
        "--output-format",
        choices=("jsonl", "csv", "tsv", "parquet"),
        help="whatever the file's name",
    )


def _building(commands: Any) -> None:
    command = _command(
        commands,
        "build",
        "building",
        "build a map from documents",
        "kcm build news.jsonl.gz -o news.kcm",
    )
    _inputs(command)
    add = command.add_argument
    add("-o", "--output", required=True, metavar="MAP", help="the map file to write")
    add(
        "--shape", type=_shape, metavar="RxC", help="such as 20x20 (default: grows with the corpus)"
    )
    add(
        "--topology",
        choices=("rectangular", "hexagonal"),
        help="of the grid (default: rectangular)",
    )
    add("--toroidal", action="store_true", default=None, help="join the grid's opposite edges")
    add("--topics", type=int, metavar="K", help="how many topics (default: the map decides)")
    add(
        "--seed-topics",
        metavar="FILE",
        help="topics of your own: JSON, or lines such as `Oil: crude, OPEC`",
    )
    add("--seed", type=int, metavar="N", help="(default: 0)")
    add(
        "--from",
        dest="earlier",
        metavar="MAP",
        help="inherit an earlier map's layout, topic ids and options",
    )
    add("--no-index", action="store_true", help="store no ids, titles or words of documents")
    _run_options(command)
    _text_options(command)
    add = command.add_argument_group("the paper's method").add_argument
    add(
        "--metric",
        choices=("auto", "idf-cosine", "cosine", "euclidean"),
        help="(default: idf-cosine)",
    )
    add("--algorithm", choices=("batch", "online"), help="(default: batch)")
    add("--epochs", type=int, metavar="N", help="passes over the documents")
    add(
        "--labelling",
        choices=("distinctive", "norm", "fixed"),
        help="(default: distinctive)",
    )
    add("--threshold", type=float, metavar="X", help="the level that a keyword must pass")


def _changing(commands: Any) -> None:
    def changing(name: str, summary: str, example: str) -> Any:
        command = _command(commands, name, "building", summary, f"kcm {name} news.kcm {example}")
        command.add_argument("map", metavar="MAP")
        command.add_argument("-o", "--output", metavar="MAP", help="(default: replace MAP)")
        return command

    command = changing("update", "add new documents to a map, keeping its topic ids", "today.jsonl")
    _inputs(command)
    _run_options(command)
    command.add_argument("--user-dict", metavar="FILE", help="more words for the map's dictionary")

    command = changing("refit", "train a map again on the documents that it holds", "--shape 30x30")
    command.add_argument("--shape", type=_shape, metavar="RxC", help="(default: as for the build)")
    command.add_argument("--topics", type=int, metavar="K", help="(default: those that it has)")
    _date_options(command)
    _result_options(command)

    command = changing(
        "remove", "take documents out of a map, with the words that only they held", "a17 a18"
    )
    command.add_argument(
        "ids", nargs="+", metavar="ID", help="ids, or - to read one a line from standard input"
    )
    _result_options(command)


def _edits(commands: Any) -> None:
    summary = "correct a map's topics and keywords"
    group = commands.add_parser("edit", help=summary, description=f"{summary.capitalize()}.")
    group.add_argument("map", metavar="MAP")
    edits = group.add_subparsers(required=True, metavar="EDIT")

    def edit(name: str, summary: str, example: str) -> Any:
        command = _command(edits, name, "editing", summary, f"kcm edit news.kcm {name} {example}")
        command.add_argument("-o", "--output", metavar="MAP", help="(default: replace MAP)")
        _force(command)
        _json(command)
        return command.add_argument

    add = edit("rename", "name a topic or a subtopic", "3 'Oil prices'")
    add("topic", type=int, metavar="ID")
    add("name", metavar="NAME", help="an empty one brings the automatic name back")
    add = edit("merge", "make one topic of several", "3 17")
    add("topics", type=int, nargs="+", metavar="ID")
    add = edit("split", "divide a topic", "3")
    add("topic", type=int, metavar="ID")
    add("--parts", type=int, default=2, metavar="N", help="(default: 2)")
    for add in (
        edit("drop-keywords", "take words out of the map", "Reuter 'mln dlrs'"),
        edit("add-words", "add words to the map's dictionary", "石墨烯电池"),
    ):
        add(
            "words",
            nargs="+",
            metavar="WORD",
            help="words, or - to read one a line from standard input",
        )


def _queries(commands: Any) -> None:
    def query(name: str, summary: str, example: str, what: str) -> Any:
        command = _command(commands, name, "queries", summary, example)
        command.add_argument("map", metavar="MAP")
        count = _result_count if name == "search" else int
        command.add_argument("-n", type=count, default=10, help=f"how many {what} (default: 10)")
        _json(command)
        return command

    command = query("show", "print a map's topics", "kcm show news.kcm --tree", "keywords each")
    add = command.add_mutually_exclusive_group().add_argument
    add("--tree", action="store_true", help="as a directory of sections, topics and subtopics")
    add("--neurons", action="store_true", help="every neuron and its keywords")
    add("--topic", type=int, metavar="ID", help="one topic, with its documents and neurons")
    add("--keyword", metavar="WORD", help="the neurons that a keyword labels")

    command = query(
        "related", "print keywords related to some words", "kcm related news.kcm 旅游", "keywords"
    )
    command.add_argument("words", nargs="+", metavar="WORD")

    command = query(
        "search", "find indexed documents", "kcm search news.kcm '手机 资费'", "documents, or all"
    )
    command.add_argument("query", nargs="*", metavar="QUERY", help="keywords or free text")
    command.add_argument("--like", metavar="ID", help="the documents most like this one instead")
    command.add_argument(
        "--exact", action="store_true", help="only those that hold every word of the query"
    )
    _filters(command)


def _outputs(commands: Any) -> None:
    command = _command(
        commands,
        "annotate",
        "outputs",
        "give each document its topic, fit and keywords",
        "kcm annotate news.kcm today.jsonl -o today.csv --keep title",
    )
    command.add_argument("map", metavar="MAP")
    _inputs(command)
    _row_output(command)
    command.add_argument(
        "-n", type=int, default=10, help="how many keywords of each kind (default: 10)"
    )
    command.add_argument(
        "--keep",
        action="extend",
        type=_names,
        default=[],
        metavar="FIELDS",
        help="input fields to carry through, separated by commas",
    )
    command.add_argument("--summary", metavar="FILE", help="write the run's counts there, as JSON")

    command = _command(
        commands,
        "documents",
        "outputs",
        "list a map's documents",
        "kcm documents news.kcm --topic 3 --since 2026-12-01 -o three.csv",
    )
    command.add_argument("map", metavar="MAP")
    _filters(command)
    _row_output(command)
    _json(command)

    command = _command(
        commands,
        "trends",
        "outputs",
        "count each topic's documents over time",
        "kcm trends news.kcm --by week -o weeks.csv --plot weeks.png",
    )
    add = command.add_argument
    add("map", metavar="MAP")
    add("--by", default="week", help="day, week, month or a stored field (default: week)")
    add("--subtopics", action="store_true", help="count by subtopic")
    add("--rising", action="store_true", help="only the topics that rose beyond chance")
    add("--plot", metavar="FILE", help="draw a chart: .png, .svg or .pdf")
    add("-n", type=int, default=8, help="topics in the chart (default: 8)")
    _filters(command)
    _row_output(command, "a table")
    _json(command)

    command = _command(
        commands,
        "enrich",
        "outputs",
        "copy HTML pages, adding keywords and JSON-LD",
        "kcm enrich site.kcm site/ -o enriched/",
    )
    command.add_argument("map", metavar="MAP")
    _inputs(command)
    command.add_argument(
        "-o", "--output", required=True, metavar="DIR", help="the folder for the copies"
    )

    command = _command(
        commands,
        "view",
        "outputs",
        "write the map as one offline HTML page",
        "kcm view news.kcm -o map.html",
    )
    command.add_argument("map", metavar="MAP")
    command.add_argument("-o", "--output", required=True, metavar="FILE", help="the page to write")
    command.add_argument("--title", help="(default: the map's name)")


def _classifier(commands: Any) -> None:
    summary = "classify table rows or documents with a tanh network"
    group = commands.add_parser("classifier", help=summary, description=f"{summary.capitalize()}.")
    commands = group.add_subparsers(required=True, metavar="COMMAND")

    def learning(name: str, summary: str, example: str) -> Any:
        command = _command(
            commands, name, "classifier", summary, f"kcm classifier {name} {example}"
        )
        _inputs(command)
        add = command.add_argument
        add(
            "--label",
            metavar="NAME",
            help="the column of classes (default: label, class, category or 类别)",
        )
        add(
            "--label-separator",
            metavar="SEP",
            help="what stands between several labels in one cell",
        )
        add(
            "--features",
            metavar="NAMES",
            help="the numeric columns, separated by commas (default: all but label and id)",
        )
        _decimal(command)
        add(
            "--merge",
            action="append",
            default=[],
            metavar="NEW=A,B",
            help="treat classes A and B as one",
        )
        add("--balanced", action="store_true", help="weigh rare classes as much as common ones")
        add(
            "--optimizer",
            choices=("adam", "momentum"),
            default="adam",
            help="momentum is the paper's kind (default: adam)",
        )
        add(
            "--select-on",
            choices=("validation", "training"),
            default="validation",
            help="what chooses the hidden size (default: validation)",
        )
        add("--seed", type=int, default=0, metavar="N", help="(default: 0)")
        if name != "sweep":
            add(
                "--hidden",
                type=_hidden,
                metavar="N",
                help="hidden neurons, or auto (default: auto for tables)",
            )
        _json(command)
        _text_options(command)
        return command

    command = learning(
        "train", "train a classifier and report how well it does", "welds.csv -o welds.kcm"
    )
    command.add_argument(
        "-o", "--output", required=True, metavar="MODEL", help="the classifier file to write"
    )
    _force(command)

    command = _command(
        commands,
        "predict",
        "classifier",
        "classify new rows or documents",
        "kcm classifier predict welds.kcm new.csv",
    )
    command.add_argument("model", metavar="MODEL")
    _inputs(command)
    _row_output(command)
    _decimal(command)

    command = learning("sweep", "compare hidden sizes", "welds.csv --sizes 1-20 --plot sweep.png")
    command.add_argument("--sizes", type=_sizes, metavar="LIST", help="such as 1-20 or 4,8,16")
    command.add_argument(
        "--plot", metavar="FILE", help="draw neurons against performance and error"
    )

    command = learning("relevance", "rank features, or each class's keywords", "welds.csv")
    command.add_argument(
        "-n", type=int, default=10, help="keywords a class, for documents (default: 10)"
    )


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="kcm",
        description="Keyword cluster maps of Chinese and English text.",
        epilog="Exit codes: 0 done, 1 bad input, 2 bad usage, 3 damaged model, 4 out of room.",
    )
    top.add_argument("--version", action="version", version=f"kcm {kcm.__version__}")
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    for add in (_building, _changing, _edits, _queries, _outputs, _classifier):
        add(commands)
    return top
