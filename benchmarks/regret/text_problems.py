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
    fine_tuning,
    problem,
    read_text,
    split,
)
from models import MLP
from models.sequence import GRU, Transformer


def transformer(data_dir: Path, length: int, width: int, layers: int, heads: int) -> Problem:
    vocabulary, parts = characters(data_dir, length)
    return problem(Transformer(vocabulary, width, layers, heads), cross_entropy, parts)


def gru(data_dir: Path) -> Problem:
    vocabulary, parts = characters(data_dir, 16)
    return problem(GRU(vocabulary, 32), cross_entropy, parts)


def backwards(data_dir: Path) -> Problem:
    """Fine-tunes a transformer that has learnt the text to read it from right to left."""
    vocabulary, parts = characters(data_dir, 8)
    model, turned = Transformer(vocabulary, 24, 1, 2), [(y[:, ::-1], x[:, ::-1]) for x, y in parts]
    return fine_tuning(problem(model, cross_entropy, parts), problem(model, cross_entropy, turned))


def next_character(data_dir: Path) -> Problem:
    vocabulary, parts = characters(data_dir, 4)
    model = nn.Sequential([nn.Embed(vocabulary, 8), MLP(vocabulary, (48,))])
    return problem(model, cross_entropy, [(x, y[:, -1]) for x, y in parts])


def word_embeddings(data_dir: Path) -> Problem:
    words = re.findall(r"[a-z']+", read_text(data_dir).lower())
    ids = {word: index for index, (word, _) in enumerate(Counter(words).most_common(300))}
    tokens = np.array([ids.get(word, 300) for word in words], np.int32)
    rows = np.random.default_rng(0).permutation(np.lib.stride_tricks.sliding_window_view(tokens, 3))
    model = nn.Sequential([nn.Embed(301, 16), lambda x: x.reshape(len(x), -1), nn.Dense(301)])
    return problem(model, cross_entropy, split((rows[:, :2], rows[:, 2])))


def missing_character(data_dir: Path) -> Problem:
    vocabulary, parts = characters(data_dir, 7)
    model = nn.Sequential([nn.Embed(vocabulary, 12), MLP(vocabulary, (96,))])
    return problem(model, cross_entropy, [(np.delete(x, 3, axis=1), x[:, 3]) for x, _ in parts])


def lstm(data_dir: Path) -> Problem:
    vocabulary, parts = characters(data_dir, 10)
    layers = [nn.Embed(vocabulary, 16), nn.RNN(nn.OptimizedLSTMCell(32)), nn.Dense(vocabulary)]
    return problem(nn.Sequential(layers), cross_entropy, parts)


def character_convnet(data_dir: Path) -> Problem:
    vocabulary, parts = characters(data_dir, 9)
    layers = [
        layer
        for gap in (1, 2)
        for layer in (nn.Conv(24, 2, kernel_dilation=gap, padding="CAUSAL"), nn.gelu)
    ]
    model = nn.Sequential([nn.Embed(vocabulary, 16), *layers, nn.Dense(vocabulary)])
    return problem(model, cross_entropy, parts)
