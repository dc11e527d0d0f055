# What a character is to the tokenizer. Everything from DIGIT up belongs to a word outside Chinese.

cpdef enum:
    UNSEEN  # not in the table yet
    EXPANDS  # a ligature
    OTHER
    BLANK
    STOP  # it ends a sentence or a line
    HAN  # one that the segmenter cuts
    WHOLE_START  # it starts a token that is taken whole
    WHOLE_REST
    LINK  # it may stand inside a word
    DOT
    SUFFIX  # as in C++ and C#
    DIGIT
    MARK  # an accent
    LETTER
