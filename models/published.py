"""Published networks, computed from the weights in their `model.safetensors` files."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import numpy as np

Weights = Mapping[str, Any]


def _norm(weights: Weights, name: str, x: jax.Array, epsilon: float) -> jax.Array:
    x = jax.nn.standardize(x, epsilon=epsilon)
    return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def _attend(
    query: jax.Array, key: jax.Array, value: jax.Array, heads: int, **options: Any
) -> jax.Array:
    by_head = (x.reshape(*x.shape[:2], heads, -1) for x in (query, key, value))
    return jax.nn.dot_product_attention(*by_head, **options).reshape(query.shape)


def bert(weights: Weights, tokens: jax.Array) -> jax.Array:
    """Returns BERT's last hidden states for passages without padding. There is no dropout."""

    def linear(name: str, x: jax.Array) -> jax.Array:
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    norm = partial(_norm, weights, epsilon=1e-12)
    x = weights["embeddings.word_embeddings.weight"][tokens]
    x += weights["embeddings.position_embeddings.weight"][: tokens.shape[1]]
    x = norm("embeddings.LayerNorm", x + weights["embeddings.token_type_embeddings.weight"][0])
    for index in range(sum(name.endswith("query.bias") for name in weights)):
        at = f"encoder.layer.{index}"
        query, key, value = (
            linear(f"{at}.attention.self.{part}", x) for part in ("query", "key", "value")
        )
        x += linear(f"{at}.attention.output.dense", _attend(query, key, value, heads=12))
        x = norm(f"{at}.attention.output.LayerNorm", x)
        hidden = jax.nn.gelu(linear(f"{at}.intermediate.dense", x), approximate=False)
        x = norm(f"{at}.output.LayerNorm", x + linear(f"{at}.output.dense", hidden))
    return x


def roberta(weights: Weights, tokens: jax.Array) -> jax.Array:
    """Returns the same for RoBERTa, which is BERT with positions that start at 2."""
    renamed = {name.removeprefix("roberta."): x for name, x in weights.items()}
    positions = "embeddings.position_embeddings.weight"
    return bert(renamed | {positions: renamed[positions][2:]}, tokens)


def original_bert(weights: Weights, tokens: jax.Array) -> jax.Array:
    """Returns the same from Google's files, which have older names for the norms' weights."""
    renamed = {
        name.removeprefix("bert.").replace("gamma", "weight").replace("beta", "bias"): x
        for name, x in weights.items()
    }
    return bert(renamed, tokens)


def gpt2(weights: Weights, tokens: jax.Array) -> jax.Array:
    """Returns GPT-2's logits of each next token. There is no dropout."""

    def linear(name: str, x: jax.Array) -> jax.Array:
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    norm, words = partial(_norm, weights, epsilon=1e-5), weights["transformer.wte.weight"]
    x = words[tokens] + weights["transformer.wpe.weight"][: tokens.shape[1]]
    for index in range(sum(name.endswith("ln_1.bias") for name in weights)):
        at = f"transformer.h.{index}"
        query, key, value = jax.numpy.split(
            linear(f"{at}.attn.c_attn", norm(f"{at}.ln_1", x)), 3, axis=-1
        )
        x += linear(f"{at}.attn.c_proj", _attend(query, key, value, heads=12, is_causal=True))
        hidden = jax.nn.gelu(linear(f"{at}.mlp.c_fc", norm(f"{at}.ln_2", x)))
        x += linear(f"{at}.mlp.c_proj", hidden)
    return norm("transformer.ln_f", x) @ words.T


def _t5_buckets(length: int) -> np.ndarray:
    """Returns each query's and key's row in the table of biases: exact up to 8 apart, then log."""
    offset = np.arange(length) - np.arange(length)[:, None]
    distance = np.abs(offset)
    coarse = np.minimum(8 + 2 * np.log2(np.maximum(distance, 8) / 8), 15).astype(int)
    return np.where(distance < 8, distance, coarse) + 16 * (offset > 0)


def t5_encoder(weights: Weights, tokens: jax.Array) -> jax.Array:
    """Returns the original T5 encoder's last hidden states. There is no padding or dropout."""

    def linear(name: str, x: jax.Array) -> jax.Array:
        return x @ weights[f"encoder.{name}.weight"].T

    def norm(name: str, x: jax.Array) -> jax.Array:
        mean_square = (x * x).mean(axis=-1, keepdims=True)
        return x * jax.lax.rsqrt(mean_square + 1e-6) * weights[f"encoder.{name}.weight"]

    table = weights["encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight"]
    bias = table[_t5_buckets(tokens.shape[1])].transpose(2, 0, 1)
    x = weights["shared.weight"][tokens]
    for index in range(sum(name.endswith("wi.weight") for name in weights)):
        at = f"block.{index}.layer"
        normed = norm(f"{at}.0.layer_norm", x)
        query, key, value = (linear(f"{at}.0.SelfAttention.{part}", normed) for part in "qkv")
        attended = _attend(query, key, value, len(bias), bias=bias[None], scale=1.0)
        x += linear(f"{at}.0.SelfAttention.o", attended)
        hidden = linear(f"{at}.1.DenseReluDense.wi", norm(f"{at}.1.layer_norm", x))
        x += linear(f"{at}.1.DenseReluDense.wo", jax.nn.relu(hidden))
    return norm("final_layer_norm", x)


def resnet18_variables(weights: Weights) -> dict[tuple[str, ...], np.ndarray]:
    """Returns `ResNet18`'s flattened variables, less its head, from torchvision's layout."""
    variables: dict[tuple[str, ...], np.ndarray] = {}

    def add(path: tuple[str, ...], index: int, conv: str, norm: str) -> None:
        kernel = weights[f"{conv}.weight"].transpose(2, 3, 1, 0)
        ours = (*path, f"BatchNorm_{index}")
        variables["params", *path, f"Conv_{index}", "kernel"] = kernel
        variables["params", *ours, "scale"] = weights[f"{norm}.weight"]
        variables["params", *ours, "bias"] = weights[f"{norm}.bias"]
        variables["batch_stats", *ours, "mean"] = weights[f"{norm}.running_mean"]
        variables["batch_stats", *ours, "var"] = weights[f"{norm}.running_var"]

    add((), 0, "conv1", "bn1")
    for block in range(8):
        path, at = (f"Block_{block}",), f"layer{block // 2 + 1}.{block % 2}"
        add(path, 0, f"{at}.conv1", f"{at}.bn1")
        add(path, 1, f"{at}.conv2", f"{at}.bn2")
        if f"{at}.downsample.0.weight" in weights:
            add(path, 2, f"{at}.downsample.0", f"{at}.downsample.1")
    return variables
