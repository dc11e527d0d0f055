"""The text stage in the container, and back. Maps and text classifiers both hold one."""

from typing import Any

import numpy as np

from kcm.errors import SegmenterNeededError
from kcm.options import choice, positive
from kcm.storage import Container, expect
from kcm.text.keys import KeySet
from kcm.text.learning import Candidates
from kcm.text.segmenter import NAMES
from kcm.text.tokenizer import Settings, Tokenizer
from kcm.text.vectors import Lexicon
from kcm.text.vocabulary import Terms, Vocabulary

_OWN = "own"


def parts(tokenizer: Tokenizer, lexicon: Lexicon) -> tuple[dict[str, Any], dict[str, Any]]:
    """The JSON and the arrays to store."""
    settings, vocabulary = tokenizer.settings, lexicon.vocabulary
    if not isinstance(settings.segmenter, str):
        settings = settings._replace(segmenter=_OWN)
    arrays = {
        "notices": lexicon.notices.keys,
        "terms": vocabulary.terms,
        "spellings": vocabulary.spellings,
        "candidates": lexicon.candidates,
    }
    return {"settings": settings._asdict(), "documents": vocabulary.documents}, arrays


def _settings(stored: dict[str, Any], segmenter: Any) -> Settings:
    name, *lists = Settings(**stored)
    expect(
        all(isinstance(w, str) and w.strip() for words in lists for w in words),
        "a word list is wrong",
    )
    if choice("segmenter", name, (*NAMES, _OWN)) == _OWN and segmenter is None:
        raise SegmenterNeededError(
            "this file was built with your own jieba.Tokenizer: pass it again, as "
            "kcm.load(path, segmenter=tokenizer)"
        )
    return Settings(segmenter or name, *map(tuple, lists))


def restore(file: Container, meta: dict[str, Any], segmenter: Any) -> tuple[Tokenizer, Lexicon]:
    keys = file.array("terms.keys", np.uint64)
    terms = Terms(
        keys,
        file.array("terms.frequencies", np.float32, len(keys), within=(0, 1e18)),
        file.array("terms.marginal", np.float32, len(keys), within=(0, 1e18)),
        file.array("terms.sizes", np.uint8, len(keys)),
    )
    documents = positive("documents", meta["documents"], 1e18)
    vocabulary = Vocabulary(terms, file.strings("spellings", len(keys)), documents)
    expect(0 < len(keys) == len(vocabulary.known), "its terms are not distinct")
    ages = file.array("candidates.ages", np.uint8)
    candidates = Candidates(
        file.array("candidates.keys", np.uint64, len(ages)),
        file.array("candidates.counts", np.float32, len(ages), within=(0, 1e18)),
        ages,
    )
    lexicon = Lexicon(KeySet(file.array("notices", np.uint64)), vocabulary, candidates)
    return Tokenizer(_settings(meta["settings"], segmenter)), lexicon
