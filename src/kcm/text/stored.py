"""The text stage in the container, and back. Maps and text classifiers both hold one."""

import re
from typing import Any

import numpy as np

from kcm.base.checks import check_choice, check_positive
from kcm.errors import SegmenterNeededError
from kcm.kernels.keys import KeySet
from kcm.storage.container import Arrays, Container, expect, strings_arrays
from kcm.text.boilerplate import Boilerplate
from kcm.text.characters import Alphabet, code_points, from_code_points
from kcm.text.folding import OPENCC_1_4_0, OPENCC_1_4_2, HanFolds, opencc_folds
from kcm.text.learning import Candidates
from kcm.text.parts_of_speech import TAG_COUNT
from kcm.text.segmenter import NAMES
from kcm.text.tokenizer import Settings, Tokenizer
from kcm.text.vectors import Lexicon
from kcm.text.vocabulary import Terms, Vocabulary

_OWN = "own"


def _folds_arrays(folds: HanFolds) -> Arrays:
    return {"han_folds": np.stack([code_points(folds.sources), code_points(folds.targets)])}


def contents(tokenizer: Tokenizer, lexicon: Lexicon) -> tuple[dict[str, Any], Arrays]:
    """The JSON and the arrays to store."""
    settings, vocabulary, candidates = tokenizer.settings, lexicon.vocabulary, lexicon.candidates
    stored_settings = {
        "segmenter": settings.segmenter if isinstance(settings.segmenter, str) else _OWN,
        "user_dict": settings.user_dict,
        "stop_words": settings.stop_words,
        "packaged_stop_words": settings.packaged_stop_words,
        "packaged_whole_words": settings.packaged_whole_words,
        "packaged_dictionary": settings.packaged_dictionary,
        "folded_words": settings.folded_words,
        "singular": settings.singular,
        "particles": settings.particles,
        "posts": settings.posts,
        "dropped_words": settings.dropped_words,
        "added_words": settings.added_words,
    }
    arrays = {
        **_folds_arrays(settings.han_folds),
        "notices": lexicon.boilerplate.known.keys,
        "notices.counts": lexicon.boilerplate.counts,
        "terms.keys": vocabulary.terms.keys,
        "terms.frequencies": vocabulary.terms.frequencies,
        "terms.marginal": vocabulary.terms.in_margins,
        "terms.sizes": vocabulary.terms.sizes,
        "terms.tags": vocabulary.terms.tags,
        **strings_arrays("spellings", vocabulary.spellings),
        "candidates.keys": candidates.keys,
        "candidates.counts": candidates.counts,
        "candidates.ages": candidates.ages,
    }
    return {"settings": stored_settings, "documents": vocabulary.documents}, arrays


def _settings(file: Container, stored: dict[str, Any], segmenter: Any) -> Settings:
    def words(name: str) -> tuple[str, ...]:
        expect(all(isinstance(w, str) and w.strip() for w in stored[name]), f"{name} is wrong")
        return tuple(stored[name])

    name = stored["segmenter"]
    if check_choice("segmenter", name, (*NAMES, _OWN)) == _OWN and segmenter is None:
        raise SegmenterNeededError(
            "this file was built with your own jieba.Tokenizer: pass it again, as "
            "kcm.load(path, segmenter=tokenizer)"
        )
    folds = file.array("han_folds", np.uint32, 2, None, within=(0x3400, 0x3FFFF))
    return Settings(
        han_folds=HanFolds(*map(from_code_points, folds)),
        segmenter=segmenter or name,
        user_dict=words("user_dict"),
        stop_words=words("stop_words"),
        packaged_stop_words=words("packaged_stop_words"),
        packaged_whole_words=words("packaged_whole_words"),
        packaged_dictionary=words("packaged_dictionary"),
        folded_words=words("folded_words"),
        singular=bool(stored["singular"]),
        particles=words("particles"),
        posts=bool(stored["posts"]),
        dropped_words=words("dropped_words"),
        added_words=words("added_words"),
    )


def restore(file: Container, meta: dict[str, Any], segmenter: Any) -> tuple[Tokenizer, Lexicon]:
    keys = file.array("terms.keys", np.uint64)
    terms = Terms(
        keys=keys,
        frequencies=file.array("terms.frequencies", np.float32, len(keys), within=(0, 1e18)),
        in_margins=file.array("terms.marginal", np.float32, len(keys), within=(0, 1e18)),
        sizes=file.array("terms.sizes", np.uint8, len(keys)),
        tags=file.array("terms.tags", np.uint8, len(keys), within=(0, TAG_COUNT - 1)),
    )
    documents = check_positive("documents", meta["documents"], 1e18)
    vocabulary = Vocabulary(terms, file.strings("spellings", len(keys)), documents)
    expect(0 < len(keys) == len(vocabulary.known), "its terms are not distinct")
    ages = file.array("candidates.ages", np.uint8)
    candidates = Candidates(
        keys=file.array("candidates.keys", np.uint64, len(ages)),
        counts=file.array("candidates.counts", np.float32, len(ages), within=(0, 1e18)),
        ages=ages,
    )
    passages = KeySet(file.array("notices", np.uint64))
    counts = file.array("notices.counts", np.float32, len(passages), within=(0, 1e18))
    lexicon = Lexicon(Boilerplate(passages, counts), vocabulary, candidates)
    return Tokenizer(_settings(file, meta["settings"], segmenter)), lexicon


def _format_1_folds(file: Container) -> HanFolds:
    """Format 1 folded with whichever OpenCC was installed. The stored keys may tell which."""
    installed = opencc_folds()
    keys = file.array("terms.keys", np.uint64)
    spellings = file.strings("spellings", len(keys))
    found = re.finditer("|".join(OPENCC_1_4_0).encode(), spellings.utf8.tobytes())
    terms = np.searchsorted(spellings.bounds, [match.start() for match in found], "right") - 1
    if not len(terms):
        return installed
    tries = [installed.as_dict() | release for release in ({}, OPENCC_1_4_0, OPENCC_1_4_2)]
    texts = spellings.get(terms)
    return HanFolds.of(max(tries, key=lambda t: (Alphabet(t).keys(texts) == keys[terms]).sum()))


def upgrade_from_1(file: Container) -> None:
    """Store the folding that the model had. How common its boilerplate was is not known."""
    file.meta["text"]["settings"] |= {
        "folded_words": [],
        "singular": False,
        "posts": False,
        "particles": [],
        "dropped_words": [],
        "added_words": [],
    }
    counts = np.zeros(len(file.array("notices", np.uint64)), np.float32)
    tags = np.zeros(len(file.array("terms.keys", np.uint64)), np.uint8)
    file.put(_folds_arrays(_format_1_folds(file)) | {"notices.counts": counts, "terms.tags": tags})
