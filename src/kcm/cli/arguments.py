"""The types of arguments, and the groups of them that several commands have."""

import argparse
import re
from typing import Any

_INPUT_FORMATS = "jsonl json csv tsv parquet html feed excel mail warc text lines".split()


def parse_shape(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"([1-9]\d*)[xX×,]([1-9]\d*)", text)):
        raise argparse.ArgumentTypeError(f"expected rows and columns such as 20x20, not {text!r}")
    return int(found[1]), int(found[2])


def parse_error_limit(text: str) -> float:
    if text.lower() == "none":
        return 0
    if not re.fullmatch(r"\d*\.?\d+%?", text):
        raise argparse.ArgumentTypeError(f"expected a share such as 5% or a count, not {text!r}")
    return min(float(text[:-1]) / 100, 1 - 1e-12) if text.endswith("%") else float(text)


def parse_sizes(text: str) -> list[int]:
    if not re.fullmatch(r"\d{1,4}(-\d{1,4})?(,\d{1,4}(-\d{1,4})?)*", text):
        raise argparse.ArgumentTypeError(f"expected sizes such as 2-20 or 4,8,16, not {text!r}")
    ends = [[int(end) for end in part.split("-")] for part in text.split(",")]
    return [size for part in ends for size in range(part[0], part[-1] + 1)]


def parse_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def parse_condition(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise argparse.ArgumentTypeError(f"expected FIELD=VALUE, such as source=AP, not {text!r}")
    return name.strip(), value


def parse_result_count(text: str) -> int | None:
    if text != "all" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a number or all, not {text!r}")
    return None if text == "all" else int(text)


def parse_hidden(text: str) -> int | str:
    if text != "auto" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a number or auto, not {text!r}")
    return text if text == "auto" else int(text)


def add_inputs(command: Any) -> None:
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
        type=parse_error_limit,
        default=0.05,
        metavar="LIMIT",
        help="unreadable records to bear: a share such as 1%%, a count, or 0 (default: 5%%)",
    )


def add_text_options(command: Any) -> None:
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


def add_json(command: Any) -> None:
    command.add_argument("--json", action="store_true", help="print the result as JSON")


def add_force(command: Any) -> None:
    command.add_argument(
        "--force", action="store_true", help="replace an existing file at --output"
    )


def add_decimal(command: Any) -> None:
    command.add_argument(
        "--decimal", choices=(".", ","), help="the decimal mark, where the table leaves it in doubt"
    )


def add_run_options(command: Any) -> None:
    command.add_argument(
        "--half-life",
        type=float,
        metavar="DAYS",
        help="fade documents to half their weight in so many days",
    )
    command.add_argument(
        "--fields",
        action="extend",
        type=parse_names,
        metavar="FIELDS",
        help="input fields to store with each document, separated by commas",
    )
    command.add_argument(
        "--annotate",
        metavar="FILE",
        help="also write what `kcm annotate` would, without reading again",
    )
    command.add_argument(
        "--repeated-ids",
        choices=("auto", "replace", "keep"),
        default="auto",
        help="whether another text under a known id replaces the old one, or is kept beside it "
        "(default: it replaces, unless the repeats mostly carry unrelated texts)",
    )
    add_date_options(command)
    add_result_options(command)


def add_date_options(command: Any) -> None:
    command.add_argument("--as-of", metavar="DATE", help="the run's date, such as 2026-12-31")
    command.add_argument(
        "--force-date",
        action="store_true",
        help="take a date that is far ahead, fades most of the map, or moves the map's date back",
    )


def add_result_options(command: Any) -> None:
    command.add_argument("--summary", metavar="FILE", help="write the run's summary there, as JSON")
    add_force(command)
    add_json(command)


def add_filters(command: Any) -> None:
    add = command.add_argument_group("filters").add_argument
    add("--topic", type=int, metavar="ID", help="only this topic's documents")
    add("--since", metavar="DATE", help="only those dated on or after this day")
    add("--until", metavar="DATE", help="only those dated on or before this day")
    add(
        "--where",
        action="append",
        type=parse_condition,
        default=[],
        metavar="FIELD=VALUE",
        help="only those with this value in a stored field; repeat a field for any of several",
    )


def add_row_output(command: Any, default: str = "JSON Lines") -> None:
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
