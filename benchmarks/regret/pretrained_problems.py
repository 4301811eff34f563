"""Fine-tuning of published models, which are fetched from the Hugging Face Hub.

Only these problems need the `pretrained` dependency group, so they import it when they are built.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
from flax import linen as nn
from flax.traverse_util import flatten_dict, unflatten_dict

from benchmarks.regret.workload import (
    Problem,
    cross_entropy,
    cut_into_rows,
    images,
    problem,
    read_text,
    split,
)
from models import ResNet18, published
from training.classification import classification_task
from training.trainer import Variables

_NOT_TRAINED = ("position_ids", ".attn.bias", "pooler.", "decoder.", "lm_head.", "cls.")


def _weights(model: str) -> dict[str, np.ndarray]:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    weights = load_file(hf_hub_download(model, "model.safetensors"))
    return {name: x for name, x in weights.items() if not any(p in name for p in _NOT_TRAINED)}


def _passages(data_dir: Path, model: str, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the text's passages, shuffled, and the tenth of the text that each comes from."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(model).compile()
    tokens = np.array(tokenizer.encode(read_text(data_dir), truncation=None).ids, np.int32)
    rows = cut_into_rows(tokens, length)
    order = np.random.default_rng(0).permutation(len(rows)).astype(np.int32)
    return rows[order], order * 10 // len(rows)


class LoRA(nn.Module):
    """Freezes weights, and adds a trained product of low rank to the attention's matrices."""

    rank: int

    @nn.compact
    def __call__(self, weights: published.Weights) -> published.Weights:
        adapted = dict(self.variable("frozen", "weights", lambda: weights).value)
        draw = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")  # as PEFT does
        for name, matrix in weights.items():
            if ".attention." in name and matrix.ndim == 2:
                outputs, inputs = matrix.shape
                down = self.param(f"{name}.down", draw, (inputs, self.rank))
                up = self.param(f"{name}.up", nn.initializers.zeros, (self.rank, outputs))
                adapted[name] = adapted[name] + 2 * (down @ up).T
        return adapted


def encoder(
    data_dir: Path, model: str, network: Callable[..., jax.Array], lora_rank: int = 0
) -> Problem:
    """Trains an encoder with a new head to tell which tenth of the text a passage comes from."""
    weights = _weights(model)

    class Classifier(nn.Module):
        @nn.compact
        def __call__(self, tokens: jax.Array) -> jax.Array:
            tuned = LoRA(lora_rank)(weights) if lora_rank else self.param("bert", lambda _: weights)
            return nn.Dense(10)(network(tuned, tokens).mean(axis=1))

    return problem(Classifier(), cross_entropy, split(_passages(data_dir, model, 24), 500))


def language_model(data_dir: Path, model: str) -> Problem:
    weights, (rows, _) = _weights(model), _passages(data_dir, model, 33)

    class Predictor(nn.Module):
        @nn.compact
        def __call__(self, tokens: jax.Array) -> jax.Array:
            return published.gpt2(self.param("gpt2", lambda key: weights), tokens)

    return problem(Predictor(), cross_entropy, split((rows[:, :-1], rows[:, 1:]), 100))


def resnet18(data_dir: Path, model: str) -> Problem:
    """Trains an ImageNet ResNet18 with a new head on CIFAR-10."""
    trained, (x, y) = published.resnet18_variables(_weights(model)), images("cifar10", data_dir, 1)
    train, validation, test = split(((x - 0.45) / 0.225, y), 1000)
    task = classification_task(ResNet18(10), train)

    def init(key: jax.Array) -> Variables:
        return unflatten_dict(flatten_dict(task.init(key)) | trained)

    return Problem(replace(task, init=init), validation, test)
