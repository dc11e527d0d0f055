"""The text stage in the container, and back. Maps and text classifiers both hold one."""

from typing import Any

import numpy as np

from kcm.base.checks import check_choice, check_positive
from kcm.errors import SegmenterNeededError
from kcm.kernels.keys import KeySet
from kcm.storage.container import Arrays, Container, expect, strings_arrays
from kcm.text.learning import Candidates
from kcm.text.segmenter import NAMES
from kcm.text.tokenizer import Settings, Tokenizer
from kcm.text.vectors import Lexicon
from kcm.text.vocabulary import Terms, Vocabulary

_OWN = "own"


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
    }
    arrays = {
        "notices": lexicon.boilerplate.keys,
        "terms.keys": vocabulary.terms.keys,
        "terms.frequencies": vocabulary.terms.frequencies,
        "terms.marginal": vocabulary.terms.in_margins,
        "terms.sizes": vocabulary.terms.sizes,
        **strings_arrays("spellings", vocabulary.spellings),
        "candidates.keys": candidates.keys,
        "candidates.counts": candidates.counts,
        "candidates.ages": candidates.ages,
    }
    return {"settings": stored_settings, "documents": vocabulary.documents}, arrays


def _settings(stored: dict[str, Any], segmenter: Any) -> Settings:
    def words(name: str) -> tuple[str, ...]:
        expect(all(isinstance(w, str) and w.strip() for w in stored[name]), f"{name} is wrong")
        return tuple(stored[name])

    name = stored["segmenter"]
    if check_choice("segmenter", name, (*NAMES, _OWN)) == _OWN and segmenter is None:
        raise SegmenterNeededError(
            "this file was built with your own jieba.Tokenizer: pass it again, as "
            "kcm.load(path, segmenter=tokenizer)"
        )
    return Settings(
        segmenter=segmenter or name,
        user_dict=words("user_dict"),
        stop_words=words("stop_words"),
        packaged_stop_words=words("packaged_stop_words"),
        packaged_whole_words=words("packaged_whole_words"),
        packaged_dictionary=words("packaged_dictionary"),
    )


def restore(file: Container, meta: dict[str, Any], segmenter: Any) -> tuple[Tokenizer, Lexicon]:
    keys = file.array("terms.keys", np.uint64)
    terms = Terms(
        keys=keys,
        frequencies=file.array("terms.frequencies", np.float32, len(keys), within=(0, 1e18)),
        in_margins=file.array("terms.marginal", np.float32, len(keys), within=(0, 1e18)),
        sizes=file.array("terms.sizes", np.uint8, len(keys)),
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
    lexicon = Lexicon(KeySet(file.array("notices", np.uint64)), vocabulary, candidates)
    return Tokenizer(_settings(meta["settings"], segmenter)), lexicon
