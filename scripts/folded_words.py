"""Write src/kcm/text/data/folded_words.txt again. Needs jieba, and kcm installed as editable."""

import textwrap
from pathlib import Path

import jieba

from kcm.text import folding
from kcm.text.characters import Alphabet, is_common_han

HEADER = """\
# The words of jieba's dictionary (MIT licence, by Sun Junyi) that folding turns into a string
# which the dictionary lacks, has as rarer or cuts apart. Written by scripts/folded_words.py.
"""

with jieba.dt.get_dict_file() as lines:
    frequencies = {word: int(count) for word, count, _ in (line.decode().split() for line in lines)}
words = [word for word in frequencies if len(word) > 1 and all(map(is_common_han, word))]
folded = Alphabet(folding.current_folds().as_dict()).fold(" ".join(words)).split()
damaged = sorted(
    word
    for word, form in zip(words, folded, strict=True)
    if frequencies.get(form, 0) < frequencies[word] or (form != word and jieba.lcut(form) != [form])
)
text = HEADER + textwrap.fill(" ".join(damaged), 60) + "\n"
Path(folding.__file__).with_name("data").joinpath("folded_words.txt").write_text(text, "utf-8")
