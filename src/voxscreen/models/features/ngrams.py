"""A text's character n-grams, counted in hashed buckets so that a model of them holds no words."""

import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import HashingVectorizer

from voxscreen.models.features.words import split_words

BUCKETS = 2**15
_LENGTHS = (2, 5)  # with the spaces, that is up to three characters of a script that is written without them
_HASHER = HashingVectorizer(
    analyzer="char", ngram_range=_LENGTHS, n_features=BUCKETS, alternate_sign=False, norm=None, dtype=np.float32
)


def describe_ngrams(texts: Sequence[str]) -> NDArray[np.float32]:
    """Return a row for each text: the logarithms of its counts, scaled to a length of one."""
    spaced = (" ".join(["", *split_words(unicodedata.normalize("NFKC", text), punctuation=True), ""]) for text in texts)
    rows = _HASHER.transform(spaced).log1p().toarray()
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-9)
