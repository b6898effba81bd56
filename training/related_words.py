"""Remakes the table of related words that recall ships with: `python training/related_words.py`."""

import re
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer

from chimein.agents.embedding import embed
from chimein.agents.keywords import keywords
from chimein.runtime.word_forms import RELATED_WORDS, stem

MODEL = "sentence-transformers/all-MiniLM-L12-v2"
MIN_COSINE = 0.62
MAX_RELATED = 3


def write_table(words: list[str], vectors: np.ndarray, path: Path) -> None:
    lines, rows = (
        [],
        (row for at in range(0, len(words), 1000) for row in vectors[at : at + 1000] @ vectors.T),
    )
    for word, cosines in zip(words, rows, strict=True):
        close = sorted(np.flatnonzero(cosines >= MIN_COSINE), key=lambda at: -cosines[at])
        kept = [word]
        for other in (words[at] for at in close):
            # The index finds plurals and tenses by itself.
            if keywords(other) and stem(other) not in map(stem, kept):
                kept.append(other)
        if keywords(word) and len(kept) > 1:
            lines.append(" ".join(kept[: MAX_RELATED + 1]))
    path.write_text("".join(f"{line}\n" for line in sorted(lines)), "ascii")


if __name__ == "__main__":
    vocabulary = AutoTokenizer.from_pretrained(MODEL).get_vocab()
    words = sorted((word for word in vocabulary if re.fullmatch("[a-z]{3,}", word)), key=vocabulary.get)
    write_table(words, embed(MODEL, words).numpy(), RELATED_WORDS)
