import json
import random
import struct
from contextlib import suppress
from pathlib import Path

import corpora
import numpy as np
import pytest
import recorded
import xxhash

import kcm
from kcm.errors import BusyError, MapFileError
from kcm.storage import container

RECORDED = Path(__file__).parent / "format1"
FORMAT_2 = RECORDED.with_name("format2")
ANSWERS_2 = json.loads((FORMAT_2 / "answers.json").read_text("utf-8"))


def test_a_loaded_map_answers_exactly_as_the_saved_one(model, map_file):
    loaded, new = kcm.load(map_file), corpora.documents(10, seed=1)
    assert list(loaded.annotate(new)) == list(model.annotate(new))
    assert [loaded.predict([d])[0] for d in new] == model.predict(new).tolist()
    assert loaded.topics_ == model.topics_
    assert loaded.search("旅游") == model.search("旅游")
    assert loaded.related("orbit") == model.related("orbit")
    assert loaded.get_params() == model.get_params()


def test_foreign_newer_and_cut_files_are_explained(map_file):
    data = map_file.read_bytes()
    cases = {
        b"": "not a kcm file",
        b"\x80\x04pickle": "not a kcm file",
        data[:8]
        + struct.pack("<Q", container.FORMAT_VERSION + 1)
        + data[16:]: "newer than this kcm reads",
        data + b"x": "past its end",
        **{data[:size]: "cut short" for size in (5, 20, 200, len(data) // 2, len(data) - 1)},
    }
    for content, message in cases.items():
        map_file.write_bytes(content)
        with pytest.raises(MapFileError, match=message):
            kcm.load(map_file)


def test_any_flipped_bit_is_caught(map_file):
    data, rng = map_file.read_bytes(), random.Random(0)
    for _ in range(300):
        damaged = bytearray(data)
        damaged[rng.randrange(rng.choice([64, len(data)]))] ^= 1 << rng.randrange(8)
        map_file.write_bytes(damaged)
        with pytest.raises(MapFileError):
            kcm.load(map_file)


def forged(data, rng):
    """A file with one wrong value, under checksums that are right."""
    length = struct.unpack("<Q", data[16:24])[0]
    header, body = json.loads(data[32 : 32 + length]), bytearray(data[32 + length :])
    if rng.random() < 0.6:
        entry = rng.choice([e for e in header["arrays"].values() if np.prod(e[1])])
        array = np.frombuffer(body, entry[0], np.prod(entry[1]), entry[2])
        odd = [np.nan, -1, 0, 3e38] if array.dtype.kind == "f" else [-1, 0, 255, 70_000, 2**31 - 1]
        array[rng.randrange(len(array))] = np.array(rng.choice(odd)).astype(array.dtype)
        entry[3] = xxhash.xxh3_64_hexdigest(array)
    else:
        node = header
        while (
            isinstance(
                child := node[
                    key := rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
                ],
                dict | list,
            )
            and child
            and rng.random() < 0.85
        ):
            node = child
        node[key] = rng.choice([None, -1, 0, 3, 10**12, 1e300, "x", [], {}, [[]], True])
    encoded = json.dumps(header).encode()
    encoded += b" " * (-(32 + len(encoded)) % 64)
    return (
        data[:16]
        + struct.pack("<QQ", len(encoded), xxhash.xxh3_64_intdigest(encoded))
        + encoded
        + body
    )


def used_in_every_way(model):
    texts = ["rocket, moon, orbit, zeppelin", "旅游，酒店，门票"]
    list(model.annotate(texts))
    _ = model.topics_, model.subtopics_, model.related("moon"), model.directory_
    model.split(model.topics_[0].id)
    model.partial_fit(texts, as_of=model.state_.overview["as_of"])
    _ = model.search("moon"), model.trends(), model.to_html()
    model.remove([next(model.documents())["id"]]).refit()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "source",
    [
        *(RECORDED / f"{name}.kcm" for name in ("map", "table", "text")),
        *sorted(FORMAT_2.glob("*.kcm")),
    ],
    ids=lambda path: f"{path.parent.name} {path.stem}",
)
def test_a_forged_file_gives_a_clear_error_or_works(tmp_path, source, fuzz_rounds):
    data, inputs = source.read_bytes(), recorded.inputs_for(recorded.opened(source))
    rng, refused = random.Random(1), 0
    for number in range(fuzz_rounds):
        (path := tmp_path / f"{number % 2}.kcm").write_bytes(forged(data, rng))
        try:
            loaded = recorded.opened(path)
        except kcm.KcmError:
            refused += 1
            continue
        with suppress(kcm.KcmError):
            loaded.predict(inputs)
            if isinstance(loaded, kcm.KeywordClusterMap):
                used_in_every_way(loaded)
        loaded = None
    assert fuzz_rounds / 5 < refused < fuzz_rounds


@pytest.mark.parametrize("name", ANSWERS_2)
def test_format_2_answers_as_recorded(name, tmp_path):
    inputs, wanted = ANSWERS_2[name]["inputs"], ANSWERS_2[name]["answers"]
    wanted = wanted | {"numbers": pytest.approx(wanted["numbers"], abs=2e-4)}
    model = recorded.opened(FORMAT_2 / f"{name}.kcm")
    assert recorded.answers(model, inputs) == wanted
    model.save(tmp_path / "again.kcm")
    assert recorded.answers(recorded.opened(tmp_path / "again.kcm"), inputs) == wanted


@pytest.mark.parametrize("name", [name for name in ANSWERS_2 if name.startswith("map")])
def test_a_map_of_format_2_takes_updates(name):
    model = recorded.opened(FORMAT_2 / f"{name}.kcm")
    day, new = model.state_.overview["as_of"], corpora.documents(2, ("space",), seed=77)
    before, documents = corpora.topics_of(model, new), model.hits_.sum()
    model.partial_fit(new, as_of=day)
    assert model.hits_.sum() == pytest.approx(documents + 2, abs=0.01)
    assert corpora.topics_of(model, new).tolist() == list(map(model.current_topic, before.tolist()))


def test_a_save_never_discards_another_runs_update(map_file):
    first, second = kcm.load(map_file), kcm.load(map_file)
    first.partial_fit(corpora.documents(2, seed=1)).save(map_file)
    first.save(map_file)
    with pytest.raises(BusyError, match="load it again"):
        second.partial_fit(corpora.documents(3, seed=2)).save(map_file)
    assert kcm.load(map_file).hits_.sum() == 210
    assert [path.name for path in map_file.parent.iterdir()] == ["map.kcm"]


def test_format_1_answers_as_recorded():
    answers = json.loads((RECORDED / "answers.json").read_text("utf-8"))
    model, table, text = (kcm.load(RECORDED / f"{name}.kcm") for name in ("map", "table", "text"))
    for row, wanted in zip(model.annotate(answers["texts"]), answers["annotations"], strict=True):
        # A document's keywords are chosen by today's method, and all else is the map's.
        keywords, _ = wanted.pop("keywords"), wanted.pop("related_keywords")
        assert bool(set(row["keywords"][:3]) & set(keywords)) == bool(keywords)
        assert {name: row[name] for name in wanted} == wanted | {
            "score": pytest.approx(wanted["score"], abs=2e-4)
        }
    assert [[t.id, t.size, t.name, t.documents] for t in model.topics_] == answers["topics"]
    assert [word for word, _ in model.related("旅遊")] == answers["related"]
    assert [identifier for identifier, _ in model.search("rocket 手机")] == answers["search"]
    assert model.partial_fit(answers["known"]).summary_["counts"]["repeats"] == len(
        answers["known"]
    )
    np.testing.assert_allclose(table.outputs(answers["rows"]), answers["table_outputs"], atol=1e-5)
    np.testing.assert_allclose(text.outputs(answers["texts"]), answers["text_outputs"], atol=1e-5)


@pytest.mark.parametrize("name", ["map.kcm", "table.kcm", "text.kcm"])
def test_a_later_release_upgrades_step_by_step(monkeypatch, name):
    model_class, today, ran = type(kcm.load(RECORDED / name)), container.FORMAT_VERSION, []

    def step(file):
        ran.append(file.meta["params"]["random_state"])
        file.meta["params"]["random_state"] = len(ran)

    steps = {**model_class._UPGRADES, today: step, today + 2: step}
    monkeypatch.setattr(container, "FORMAT_VERSION", today + 3)
    monkeypatch.setattr(model_class, "_UPGRADES", steps)
    assert kcm.load(RECORDED / name).random_state == 2
    assert ran[1:] == [1]
