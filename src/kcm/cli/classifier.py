"""`kcm classifier train | predict | sweep | relevance`."""

import re
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import kcm
from kcm.base.checks import check_int
from kcm.classifier.estimator import PatternClassifier
from kcm.classifier.labels import respelled, verdicts
from kcm.classifier.text import TextClassifier
from kcm.cli import paths
from kcm.cli.building import text_params
from kcm.cli.terminal import say, show, show_json, show_table
from kcm.corpus.document import Document
from kcm.corpus.fields import USUAL, as_string, plain
from kcm.corpus.measurements import LABELS, holds_documents, read_table
from kcm.corpus.reader import Corpus
from kcm.errors import InputError
from kcm.report.tables import write_rows

_NO_LABEL = "no column holds the classes: name it with --label"
_SCORES = ("training_accuracy", "training_error", "validation_accuracy", "validation_error")


def _params(options: Namespace, hidden: Any) -> dict[str, Any]:
    merge = {}
    for rule in options.merge:
        new, _, olds = rule.partition("=")
        if not new or not olds:
            raise InputError(f"--merge takes NEW=A,B, not {rule!r}")
        merge[new.strip()] = [old.strip() for old in olds.split(",")]
    return {
        "select_on": options.select_on,
        "optimizer": options.optimizer,
        "class_weight": "balanced" if options.balanced else None,
        "merge": merge or None,
        "random_state": options.seed,
        "n_jobs": options.jobs,
    } | ({} if hidden is None else {"n_hidden": hidden})


def _split(value: Any, separator: str | None) -> list[str] | None:
    """A cell's labels, if it is a list, is one written out, or is to be split."""
    if isinstance(value, str) and re.fullmatch(r"\s*\[\s*(?:['\"].*['\"]\s*)?\]\s*", value):
        value = [found[1] for found in re.findall(r"(['\"])(.*?)\1", value)]
    elif separator and not isinstance(value, list):
        value = (as_string(value) or "").split(separator)
    if not isinstance(value, list):
        return None
    labels = ((as_string(item) or "").strip() for item in value)
    return [label for label in labels if label]


def _label_of(options: Namespace, document: Document) -> str | list[str]:
    """A record's label or labels, or the folder that a file is in."""
    if not document.fields and "/" in (document.origin or ""):
        return str(document.origin).split("/")[0]
    fields = {plain(field): value for field, value in document.fields.items()}
    name = options.label
    field = next((n for n in (LABELS if name is None else [plain(name)]) if n in fields), None)
    if field and (several := _split(fields[field], options.label_separator)) is not None:
        return several
    if not (label := field and (as_string(fields[field]) or "").strip()):
        raise InputError(f"{document.origin}: {'its label is empty' if field else _NO_LABEL}")
    return label


def _fitted(options: Namespace, corpus: Corpus, hidden: Any) -> tuple[Any, Any, Any]:
    """A classifier and, for a table, its features and labels."""
    params = _params(options, hidden)
    if not options.features and holds_documents(corpus):
        model = TextClassifier(**params, **text_params(options))
        return model.fit(corpus, partial(_label_of, options)), None, None
    wanted = [name.strip() for name in options.features.split(",")] if options.features else []
    table = read_table(corpus, [*wanted, *filter(None, [options.label])])
    if (label := table.column(options.label, LABELS)) is None:
        raise InputError(f"{_NO_LABEL}; the columns are {', '.join(table.columns.values())}")
    others = (label, table.column(options.id_field, USUAL["id"]), "")
    if wanted:
        columns = [str(table.column(name)) for name in wanted]
    else:
        columns = [column for column in table.columns if column not in others]
    if label in columns:
        raise InputError("the column of classes cannot be a feature too")
    lists = [_split(row.cells.get(label), options.label_separator) for row in table.rows]
    X = table.numbers(columns, options.decimal)
    y = respelled(table.strings(label) if None in lists else lists)
    classifier = PatternClassifier(**params).fit(X, y)
    classifier.feature_names_in_ = np.array([table.columns[column] for column in columns], object)
    return classifier, X, y


def _network(model: Any) -> PatternClassifier:
    return getattr(model, "network_", model)


def train(options: Namespace) -> None:
    corpus = paths.open_inputs(options)
    with paths.model_output(options.output, options, corpus, force=options.force) as stream:
        model = _fitted(options, corpus, options.hidden)[0]
        model.save(stream)
    report: dict[str, Any] = _network(model).validation_ | {"n_hidden": _network(model).n_hidden_}
    if options.json:
        return show_json(report)
    count = report["rows"] if "rows" in report else np.sum(report["confusion"])
    rows = f"{count:,} {'held-out' if report['held_out'] else 'training'} rows"
    show(f"{report['n_hidden']} hidden neurons; accuracy {report['accuracy']:.3f} on {rows}")
    show("no output positive: {none_positive}; more than one: {several_positive}".format(**report))
    show()
    if "confusion" not in report:
        show("micro-F1 {micro_f1:.3f}; macro-F1 {macro_f1:.3f}".format(**report))
        scores = zip(
            *(report[n] for n in ("support", "recall", "precision", "classes")), strict=True
        )
        return show_table(["support", "recall", "precision", "class"], list(map(list, scores)))
    lines = zip(
        report["confusion"], report["recall"], report["precision"], report["classes"], strict=True
    )
    show_table(
        ["", *map(str, range(1, len(report["classes"]) + 1)), "recall", "precision", "true class"],
        [[number, *counts, *rest] for number, (counts, *rest) in enumerate(lines, 1)],
    )


def sweep(options: Namespace) -> None:
    corpus = paths.open_inputs(options)
    network = _network(_fitted(options, corpus, options.sizes or "auto")[0])
    if options.plot:
        paths.save_figure(network.plot_sweep().figure, options.plot, options, corpus)
    if options.json:
        return show_json({"chosen": network.n_hidden_, "sweep": network.sweep_})
    rows = []
    for row in network.sweep_:
        mark = "chosen" if row["n_hidden"] == network.n_hidden_ else ""
        rows.append([row["n_hidden"], *(row[name] for name in _SCORES), mark])
    show_table(["neurons", *(name.replace("_", " ") for name in _SCORES), ""], rows)


def relevance(options: Namespace) -> None:
    model, X, y = _fitted(options, paths.open_inputs(options), options.hidden)
    if X is None:
        keywords = model.keywords(check_int("-n", options.n, 1, 100))
        if options.json:
            return show_json(keywords)
        for name, words in keywords.items():
            show(f"{name}: {', '.join(word for word, _ in words)}")
        return
    scores = dict(zip(model.feature_names_in_, model.relevance(X).tolist(), strict=True))
    sets = model.eliminate(X, y)
    ranked = {name: scores[name] for name in sets[0]["features"]}
    if options.json:
        return show_json({"relevance": ranked, "sets": sets})
    show_table(["relevance", "feature"], [[score, name] for name, score in ranked.items()])
    show()
    rows = [
        [len(s["features"]), s["training_accuracy"], s["validation_accuracy"], s["features"][-1]]
        for s in sets
    ]
    show_table(["features", "training accuracy", "validation accuracy", "least relevant"], rows)


def _batches(
    model: Any, corpus: Corpus, options: Namespace
) -> Iterator[tuple[list[Document], np.ndarray]]:
    if isinstance(model, TextClassifier):
        yield from model.stream(corpus)
        return
    names = list(getattr(model, "feature_names_in_", []))
    if not names:
        raise InputError("this classifier was trained without column names, so use it from Python")
    table = read_table(corpus, names)
    key = table.column(options.id_field, USUAL["id"])
    ids = [
        (key and as_string(row.cells.get(key))) or row.origin.replace(": row ", ":")
        for row in table.rows
    ]
    X = table.numbers([str(table.column(name)) for name in names], options.decimal)
    yield list(map(Document, ids)), model.outputs(X)


def predict(options: Namespace) -> None:
    model = kcm.load(options.model, n_jobs=options.jobs)
    corpus = paths.open_inputs(options)
    if not isinstance(model, PatternClassifier | TextClassifier):
        raise InputError(f"{options.model} holds a map, not a classifier: use `kcm annotate`")
    classes = model.classes_.tolist()
    count = 0
    network = _network(model)
    several = "micro_f1" in network.validation_

    def rows() -> Iterator[dict[str, Any]]:
        nonlocal count
        for documents, outputs in _batches(model, corpus, options):
            count += len(documents)
            columns = (
                outputs.argmax(axis=1).tolist(),
                outputs.max(axis=1).round(4).tolist(),
                verdicts(outputs).tolist(),
            )
            said = network._classes_for(outputs).tolist()
            for document, best, output, verdict, own in zip(documents, *columns, said, strict=True):
                answer = {"class": classes[best], "output": output, "positive": verdict}
                if several:
                    answer["classes"] = own
                if document.error:
                    answer = dict.fromkeys(answer) | {"error": document.error}
                yield {"id": document.id} | answer

    columns = {"id": str, "class": type(classes[0]), "output": float, "positive": str, "error": str}
    form = paths.row_format(options.output, options.output_format)
    with paths.other_output(options.output, options, corpus) as stream:
        write_rows(stream, rows(), columns | ({"classes": None} if several else {}), form)
    if not options.quiet:
        say(f"classified {count:,} rows")
