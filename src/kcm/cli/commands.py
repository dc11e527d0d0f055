"""The command line. Nothing heavy is imported until a command runs."""

import argparse
from importlib import import_module
from typing import Any, NoReturn

import kcm
from kcm.cli import arguments


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see `{self.prog} --help`)\n")


def _command(commands: Any, name: str, module: str, summary: str, example: str) -> Any:
    command = commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=f"Example: {example}",
    )

    def run(options: argparse.Namespace) -> None:
        function = getattr(import_module(f"kcm.cli.{module}"), name.replace("-", "_"))
        function(options)

    command.set_defaults(command=run)
    command.add_argument(
        "--jobs", type=int, metavar="N", help="cores to use (default: all allowed)"
    )
    command.add_argument("-q", "--quiet", action="store_true", help="no progress or closing line")
    return command


def _building(commands: Any) -> None:
    command = _command(
        commands,
        "build",
        "building",
        "build a map from documents",
        "kcm build news.jsonl.gz -o news.kcm",
    )
    arguments.add_inputs(command)
    add = command.add_argument
    add("-o", "--output", required=True, metavar="MAP", help="the map file to write")
    add(
        "--shape",
        type=arguments.parse_shape,
        metavar="RxC",
        help="such as 20x20 (default: grows with the corpus)",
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
    arguments.add_run_options(command)
    arguments.add_text_options(command)
    add = command.add_argument_group("the paper's method").add_argument
    add(
        "--metric",
        choices=("auto", "idf-cosine", "cosine", "euclidean"),
        help="(default: idf-cosine)",
    )
    add("--algorithm", choices=("batch", "online"), help="(default: batch)")
    add("--epochs", type=int, metavar="N", help="passes over the documents")
    add("--labelling", choices=("distinctive", "norm", "fixed"), help="(default: distinctive)")
    add("--threshold", type=float, metavar="X", help="the level that a keyword must pass")


def _changing(commands: Any) -> None:
    def changing(name: str, summary: str, example: str) -> Any:
        command = _command(commands, name, "building", summary, f"kcm {name} news.kcm {example}")
        command.add_argument("map", metavar="MAP")
        command.add_argument("-o", "--output", metavar="MAP", help="(default: replace MAP)")
        return command

    command = changing("update", "add new documents to a map, keeping its topic ids", "today.jsonl")
    arguments.add_inputs(command)
    arguments.add_run_options(command)
    command.add_argument("--user-dict", metavar="FILE", help="more words for the map's dictionary")

    command = changing("refit", "train a map again on the documents that it holds", "--shape 30x30")
    command.add_argument(
        "--shape", type=arguments.parse_shape, metavar="RxC", help="(default: as for the build)"
    )
    command.add_argument(
        "--topics",
        type=int,
        metavar="K",
        help="(default: the count that was given, or the map decides)",
    )
    arguments.add_date_options(command)
    arguments.add_result_options(command)

    command = changing(
        "remove", "take documents out of a map, with the words that only they held", "a17 a18"
    )
    command.add_argument(
        "ids", nargs="+", metavar="ID", help="ids, or - to read one a line from standard input"
    )
    arguments.add_result_options(command)


def _edits(commands: Any) -> None:
    summary = "correct a map's topics and keywords"
    group = commands.add_parser("edit", help=summary, description=f"{summary.capitalize()}.")
    group.add_argument("map", metavar="MAP")
    edits = group.add_subparsers(required=True, metavar="EDIT")

    def edit(name: str, summary: str, example: str) -> Any:
        command = _command(edits, name, "editing", summary, f"kcm edit news.kcm {name} {example}")
        command.add_argument("-o", "--output", metavar="MAP", help="(default: replace MAP)")
        arguments.add_force(command)
        arguments.add_json(command)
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
        count = arguments.parse_result_count if name == "search" else int
        command.add_argument("-n", type=count, default=10, help=f"how many {what} (default: 10)")
        arguments.add_json(command)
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
    arguments.add_filters(command)


def _outputs(commands: Any) -> None:
    command = _command(
        commands,
        "annotate",
        "outputs",
        "give each document its topic, fit and keywords",
        "kcm annotate news.kcm today.jsonl -o today.csv --keep title",
    )
    command.add_argument("map", metavar="MAP")
    arguments.add_inputs(command)
    arguments.add_row_output(command)
    command.add_argument(
        "-n", type=int, default=10, help="how many keywords of each kind (default: 10)"
    )
    command.add_argument(
        "--keep",
        action="extend",
        type=arguments.parse_names,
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
    arguments.add_filters(command)
    command.add_argument(
        "--changed-since",
        type=int,
        metavar="REVISION",
        help="only those that were added or changed after this revision of the map",
    )
    arguments.add_row_output(command)
    arguments.add_json(command)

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
    arguments.add_filters(command)
    arguments.add_row_output(command, "a table")
    arguments.add_json(command)

    command = _command(
        commands,
        "enrich",
        "outputs",
        "copy HTML pages, adding keywords and JSON-LD",
        "kcm enrich site.kcm site/ -o enriched/",
    )
    command.add_argument("map", metavar="MAP")
    arguments.add_inputs(command)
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
        arguments.add_inputs(command)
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
        arguments.add_decimal(command)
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
                type=arguments.parse_hidden,
                metavar="N",
                help="hidden neurons, or auto (default: auto for tables)",
            )
        arguments.add_json(command)
        arguments.add_text_options(command)
        return command

    command = learning(
        "train", "train a classifier and report how well it does", "welds.csv -o welds.kcm"
    )
    command.add_argument(
        "-o", "--output", required=True, metavar="MODEL", help="the classifier file to write"
    )
    arguments.add_force(command)

    command = _command(
        commands,
        "predict",
        "classifier",
        "classify new rows or documents",
        "kcm classifier predict welds.kcm new.csv",
    )
    command.add_argument("model", metavar="MODEL")
    arguments.add_inputs(command)
    arguments.add_row_output(command)
    arguments.add_decimal(command)

    command = learning("sweep", "compare hidden sizes", "welds.csv --sizes 1-20 --plot sweep.png")
    command.add_argument(
        "--sizes", type=arguments.parse_sizes, metavar="LIST", help="such as 1-20 or 4,8,16"
    )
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
