"""Problems on Tiny Shakespeare. Each function builds one from the data folder."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
from flax import linen as nn

from benchmarks.regret.workload import (
    Problem,
    characters,
    cross_entropy,
    problem,
    read_text,
    split,
)
from models.sequence import GRU, Transformer


def transformer(data_dir: Path, length: int, width: int, layers: int, heads: int) -> Problem:
    vocabulary, parts = characters(data_dir, length)
    return problem(Transformer(vocabulary, width, layers, heads), cross_entropy, parts)


def gru(data_dir: Path) -> Problem:
    vocabulary, parts = characters(data_dir, 16)
    return problem(GRU(vocabulary, 32), cross_entropy, parts)


def word_embeddings(data_dir: Path) -> Problem:
    words = re.findall(r"[a-z']+", read_text(data_dir).lower())
    ids = {word: index for index, (word, _) in enumerate(Counter(words).most_common(300))}
    tokens = np.array([ids.get(word, 300) for word in words], np.int32)
    rows = np.random.default_rng(0).permutation(np.lib.stride_tricks.sliding_window_view(tokens, 3))
    model = nn.Sequential([nn.Embed(301, 16), lambda x: x.reshape(len(x), -1), nn.Dense(301)])
    return problem(model, cross_entropy, split((rows[:, :2], rows[:, 2])))
