"""Term vectors, users' embeddings, and topic ids that keep their meaning."""

import json
import random
from dataclasses import replace
from functools import partial

import corpora
import numpy as np
import pytest
from corpora import day, documents, saved, subject_of, topics_of
from reference import batch_codebook, distances, neighbourhood, unit
from scipy import sparse
from scipy.cluster import hierarchy

import kcm
from kcm.errors import InputError
from kcm.kernels import core
from kcm.kernels.linalg import transposed
from kcm.kernels.rows import Rows
from kcm.som.blocks import Block, Part
from kcm.som.codebook import NEAR_TIES, NEVER, Codebook
from kcm.som.grid import Grid
from kcm.som.metric import Blend, Metric
from kcm.som.sums import Sums
from kcm.topics.comparison import Clusters
from kcm.topics.neuron_vectors import topicality
from kcm.topics.stories import STORY_COSINE, find_stories


@pytest.mark.parametrize("shape", [(1, 3), (5, 13)])
def test_blended_scores_match_the_reference(shape):
    rng, size, X = np.random.default_rng(0), np.prod(shape), corpora.binary_matrix(200, 150)[0]
    dense = rng.integers(-30, 30, (200, 70), np.int8)
    winners, groups = rng.integers(size, size=200, dtype=np.int32), np.arange(size) % 3
    by_group = rng.random((200, 3), np.float32)
    metric = Metric(cosine=True, term_weights=np.ones(150, np.float32), blend=Blend(2, 0.5, 0.7))
    block = Block.of(Part(Rows.from_scipy(X).binary(), dense=dense), metric, 1)
    codebook = Codebook(block.sums(winners, size, 1), metric, Grid(*shape), 0.75, groups=groups)
    found = codebook.search(
        block.rows, dense=dense, by_group=by_group, inverse_norms=block.inverse_norms, every=True
    )

    means = batch_codebook(X.toarray(), winners, block.inverse_norms, Grid(*shape), 0.75)
    wanted = 1 - distances(X.toarray(), means, 1, "cosine") + by_group[:, groups]
    for part, weight in (
        (dense[:, :64], 2 / np.sqrt(X.sum(axis=1))[:, None]),
        (dense[:, 64:], 0.7),
    ):
        wanted += (
            weight * (part / 127) @ unit(neighbourhood(Grid(*shape), 0.75)[:, winners] @ part).T
        )
    np.testing.assert_allclose(found.every * block.inverse_norms[:, None], wanted, atol=3e-4)


@pytest.mark.parametrize("spread", [0.01, 1, 10])
def test_neurons_that_are_skipped_could_not_have_won(spread):
    rng, grid, X = np.random.default_rng(0), Grid(9, 13), corpora.binary_matrix(900, 150)[0]
    dense = rng.integers(-30, 30, (900, 70), np.int8)
    metric = Metric(cosine=True, term_weights=np.ones(150, np.float32), blend=Blend(2, 0.5, 0.7))
    block = Block.of(Part(Rows.from_scipy(X).binary(), dense=dense), metric, 1)
    sums = block.sums(rng.integers(grid.size, size=900), grid.size, 1)
    groups = rng.choice([0, 1, 2, 4, 5, 6, 8], grid.size)  # some have no neurons
    search = partial(
        Codebook(sums, metric, grid, 0.75, groups=groups).search,
        block.rows,
        dense=dense,
        by_group=spread * rng.random((900, 10), np.float32),
        inverse_norms=block.inverse_norms,
    )
    for tolerance in (NEVER, NEAR_TIES):
        every = search(tie_tolerance=tolerance, every=True)
        found = search(tie_tolerance=tolerance)
        assert every.every.min() > -1e30
        np.testing.assert_array_equal(found.winners, every.winners)
        np.testing.assert_array_equal(found.scores, every.scores)


@pytest.mark.parametrize("seed", range(4))
def test_average_linkage_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    X = unit(rng.random((60, 25)) * (rng.random((60, 25)) < 0.15) + 1e-3 * rng.random((60, 25)))
    rows = Rows.from_scipy(sparse.csr_array(X))
    roots = core.average_linkage(rows, transposed(rows), 0.3)
    wanted = hierarchy.fcluster(hierarchy.linkage(X, "average", "cosine"), 0.7, "distance")
    np.testing.assert_array_equal(roots == roots[:, None], wanted == wanted[:, None])


@pytest.mark.parametrize("weight", [0.01, 0.5, 30])
def test_a_centre_is_as_near_however_far_it_has_faded(weight):
    centres = np.array([[3.0, 4.0], [weight, 0]])
    cosines = Clusters(centres @ centres.T, sizes=np.zeros(2), own=1).cosines()
    assert cosines[0, 1] == pytest.approx(0.6)


def test_a_word_that_fills_its_own_language_says_nothing_of_the_topic():
    halves = np.repeat(np.eye(2), 50, axis=1)
    totals = Rows.from_dense(np.vstack([halves, 0.1 * (np.arange(100) < 10)]))
    sums, is_chinese = Sums(totals, np.ones(100)), np.array([False, True, False])
    blind, aware = (topicality(sums, Grid(10, 10), 1, None, mask) for mask in (None, is_chinese))
    assert aware[:2].max() < 0.1 < 0.5 < min(blind[:2].min(), aware[2])


def test_plurals_and_hyphens_are_one_term():
    pairs = ["card cards", "city cities", "box boxes", "movie movies", "class classes"]
    keys = kcm.KeywordClusterMap().fit(["moon"]).state_.tokenizer.alphabet.keys
    assert all(len(set(keys(pair.split()).tolist())) == 1 for pair in pairs)
    assert len(set(keys(["news", "new", "plane", "plan"]).tolist())) == 4
    model = kcm.KeywordClusterMap().fit(
        [f"top up cards, n{n}x" for n in range(4)] + ["top-up card"]
    )
    assert {"cards", "top up"} <= set(model.vocabulary_)
    assert not {"card", "top-up"} & set(model.vocabulary_)


def test_short_texts_match_without_sharing_a_word():
    rng = random.Random(0)
    made = [
        kcm.Document(f"{s}-{n}", "，".join(rng.sample(corpora.words_of(s), 3)))
        for s in corpora.USUAL
        for n in range(150)
    ]
    model, texts = (
        kcm.KeywordClusterMap(n_topics=5).fit(made),
        {d.id: set(d.text.split("，")) for d in made},
    )
    assert corpora.purity(topics_of(model, made), list(map(subject_of, made))) > 0.98
    found = [identifier for identifier, _ in model.similar(made[0].id, 100)]
    assert set(map(subject_of, found)) == {"travel"}
    assert sum(not texts[identifier] & texts[made[0].id] for identifier in found) > 15


def encoder(texts):
    """It knows what the words do not show: whether a text's length is odd."""
    return [[len(text) % 2, 1 - len(text) % 2, 0.5] for text in texts]


def test_embeddings_come_from_records_or_an_encoder(cli, tmp_path):
    made = documents(120, ["space"])
    embedded = [
        replace(d, embedding=v) for d, v in zip(made, encoder([d.text for d in made]), strict=True)
    ]
    model = kcm.KeywordClusterMap(n_topics=2, encoder=encoder).fit(made)
    assert corpora.purity(topics_of(model, made), [len(d.text) % 2 for d in made]) > 0.98
    lines = (
        json.dumps({"id": d.id, "text": d.text, "vector": d.embedding}) + "\n" for d in embedded
    )
    (tmp_path / "a.jsonl").write_text("".join(lines))
    cli("build", "a.jsonl", "--embedding-field", "vector", "--topics", 2, "-o", "a.kcm")
    loaded = kcm.load("a.kcm")
    assert loaded.predict(embedded).tolist() == model.labels_.tolist()
    assert loaded.search("moon")
    for bad, message in (
        (None, "no embedding"),
        ([1, 2], "2 numbers"),
        ([1, np.nan, 0], "NaN"),
        ("x", "not a list"),
    ):
        with pytest.raises(InputError, match=message):
            loaded.partial_fit([kcm.Document("p", "moon", embedding=bad)])
    new = documents(20, ["space"], seed=1)
    loaded.set_params(encoder=encoder).partial_fit(new).remove(made[0].id).refit()
    assert corpora.purity(topics_of(loaded, new), [len(d.text) % 2 for d in new]) > 0.98
    assert saved(loaded)


def overlapping(subject, count, rng):
    """A third of each text's words are those of another subject."""
    return [
        kcm.Document(
            f"{subject}-{rng.random()}",
            corpora.text_on(subject, rng, 14) + corpora.text_on("health", rng, 7),
        )
        for _ in range(count)
    ]


@pytest.mark.parametrize("half_life", [None, 20])
def test_a_subject_that_trickles_in_gets_an_id_and_the_others_keep_theirs(half_life):
    rng = random.Random(0)
    first = [d for subject in ("travel", "phones", "space") for d in overlapping(subject, 60, rng)]
    model = kcm.KeywordClusterMap(n_topics=3, half_life=half_life).fit(first, as_of=day(0))
    before, new, retrained = topics_of(model, first), [], False
    for night in range(1, 31):
        batch = [
            d for subject in ("travel", "phones", "space") for d in overlapping(subject, 3, rng)
        ]
        changes = model.partial_fit(
            batch + overlapping("sport", 1, rng), as_of=day(night)
        ).summary_["changes"]
        new, retrained = new + changes["new_topics"], retrained or changes["trained_again"]
    assert [topic["id"] for topic in new] == [3]
    assert retrained
    assert set(topics_of(model, overlapping("sport", 20, rng))) == {3}
    np.testing.assert_array_equal(topics_of(model, first), before)
    assert [model.current_topic(topic) for topic in (0, 3, 4)] == [0, 3, None]


@pytest.mark.parametrize("half_life", [None, 20])
def test_without_an_index_a_subject_that_trickles_in_gets_an_id_too(half_life, tmp_path):
    rng, subjects = random.Random(0), ("travel", "phones")
    first = [d for subject in subjects for d in overlapping(subject, 60, rng)]
    model = kcm.KeywordClusterMap(index=False, n_topics=2, half_life=half_life)
    before = topics_of(model.fit(first, as_of=day(0)), first)
    for night in range(1, 25):
        batch = [d for subject in (*subjects, "sport") for d in overlapping(subject, 2, rng)]
        model.partial_fit(batch, as_of=day(night)).save(tmp_path / "map.kcm")
        model = kcm.load(tmp_path / "map.kcm")
    assert set(topics_of(model, overlapping("sport", 20, rng))) == {2}
    np.testing.assert_array_equal(topics_of(model, first), before)


def test_a_story_gets_a_subtopic_that_lasts():
    rng = random.Random(0)

    def posts(count, words=""):
        return [
            kcm.Document(
                str(rng.random()),
                f"{words}moon, " + ", ".join(f"w{rng.randrange(400)}x" for _ in range(8)),
            )
            for _ in range(count)
        ]

    words = "zeppelin, hangar, helium, mooring, airship, "
    model, story = kcm.KeywordClusterMap(n_topics=1).fit(posts(400)), posts(6, words)
    reported = model.partial_fit(story).summary_["changes"]["new_subtopics"]
    (found,) = [entry for entry in reported if "zeppelin" in entry["keywords"]]
    assert {row["id"] for row in model.documents(topic=found["id"])} == {d.id for d in story}
    assert next(model.refit().annotate(posts(1, words)))["subtopic"] == found["id"]


def test_a_story_that_has_grown_is_found_again_under_its_id():
    rng = random.Random(0)

    def posts(count, words=""):
        noise = (", ".join(f"w{rng.randrange(900)}x" for _ in range(8)) for _ in range(count))
        return [kcm.Document(str(rng.random()), words + each) for each in noise]

    early, late = "zeppelin, hangar, helium, mooring, ", "inquiry, verdict, witness, blame, "
    model = kcm.KeywordClusterMap(n_topics=1).fit(posts(400) + posts(6, early))
    story = next(model.annotate(posts(1, early)))["subtopic"]
    model.partial_fit(posts(20, early + late))
    before = next(model.annotate(posts(1, late)))["subtopic"]
    after = [row["subtopic"] for row in model.refit().annotate(posts(1, early) + posts(1, late))]
    assert before != story and after == [story, story]


@pytest.mark.parametrize(("placed", "stories"), [(False, 1), (True, 0)])
def test_a_story_needs_enough_documents_that_can_join_it(placed, stories):
    rows = Rows.from_dense(np.full((5, 4), 0.5))
    topics = np.array([0, 0, 1, 2, 3], np.int32)
    parents, profiles = find_stories(rows, topics, np.full(5, placed), STORY_COSINE, 1)
    assert parents.tolist() == [0] * stories and profiles.height == stories
