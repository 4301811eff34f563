"""Problems on images without their labels. Each function builds one from the data folder."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn

from benchmarks.regret.workload import (
    Problem,
    cross_entropy,
    images,
    own_loss,
    problem,
    split,
    squared_error,
)
from models import MLP
from models.convolution import Conv
from training.trainer import Batch


def autoencoder(data_dir: Path) -> Problem:
    x = images("fashion_mnist", data_dir, 2)[0].reshape(-1, 196)
    return problem(MLP(196, (64, 16, 64)), squared_error, split((x, x)))


class _VAE(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array, noise: jax.Array | float = 0.0) -> jax.Array:
        """Returns each example's negative evidence lower bound."""
        mean, log_variance = jnp.split(MLP(16, (64,))(x), 2, axis=1)
        logits = MLP(x.shape[1], (64,))(mean + jnp.exp(log_variance / 2) * noise)
        divergence = (mean**2 + jnp.exp(log_variance) - 1 - log_variance).sum(axis=1) / 2
        return optax.sigmoid_binary_cross_entropy(logits, x).sum(axis=1) + divergence


def vae(data_dir: Path) -> Problem:
    def bound(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        return apply(batch[0], jax.random.normal(key, (len(batch[0]), 8)))

    x, _ = images("mnist", data_dir, 2)
    return problem(_VAE(), bound, split((np.float32(x.reshape(len(x), -1) > 0.5),)))


def diffusion(data_dir: Path) -> Problem:
    def noise_error(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        clean = batch[0][:, :-1]
        noise_key, time_key = jax.random.split(key)
        noise = jax.random.normal(noise_key, clean.shape)
        angle = jax.random.uniform(time_key, (len(clean), 1), maxval=jnp.pi / 2)
        noisy = jnp.cos(angle) * clean + jnp.sin(angle) * noise
        return squared_error(apply, (jnp.hstack([noisy, angle]), noise), key)

    x = images("fashion_mnist", data_dir, 4)[0].reshape(-1, 49) * 2 - 1
    with_room_for_time = np.pad(x, [(0, 0), (0, 1)])
    return problem(MLP(49, (96, 96)), noise_error, split((with_room_for_time,)))


def inpainting(data_dir: Path) -> Problem:
    def pixel_surprise(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        return optax.sigmoid_binary_cross_entropy(apply(batch[0]), batch[1]).sum(axis=1)

    top, bottom = np.split(images("mnist", data_dir, 2)[0].reshape(-1, 196), 2, axis=1)
    return problem(MLP(98, (96,)), pixel_surprise, split((top, np.float32(bottom > 0.5))))


def super_resolution(data_dir: Path) -> Problem:
    coarse, fine = (images("fashion_mnist", data_dir, shrink)[0] for shrink in (4, 2))
    return problem(MLP(196, (80, 80)), squared_error, split((coarse, fine.reshape(-1, 196))))


def coordinate_network(data_dir: Path) -> Problem:
    """Fits the colours of a mosaic of nine photographs from half of its pixels."""
    tiles = images("cifar10", data_dir, 1)[0][:9].reshape(3, 3, 32, 32, 3)
    colours, rng = tiles.swapaxes(1, 2).reshape(-1, 3), np.random.default_rng(0)
    angles = np.indices((96, 96)).reshape(2, -1).T @ rng.normal(0, 0.2, (2, 16))
    features = np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)
    order = rng.permutation(len(colours))
    return problem(MLP(3, (48, 48)), squared_error, split((features[order], colours[order]), 2304))


class _HalvesMatcher(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Returns the contrastive loss of finding each image's right half from its left one."""
        left, right = (MLP(16, (64,))(half) for half in jnp.split(x, 2, axis=2))
        return -jnp.diag(jax.nn.log_softmax(left @ right.T))


def matching_halves(data_dir: Path) -> Problem:
    return problem(_HalvesMatcher(), own_loss, split(images("fashion_mnist", data_dir, 2)[:1]))


def denoising(data_dir: Path) -> Problem:
    def error(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        (clean,) = batch
        return squared_error(apply, (clean + 0.4 * jax.random.normal(key, clean.shape), clean), key)

    x = images("mnist", data_dir, 2)[0].reshape(-1, 196)
    return problem(MLP(196, (96,)), error, split((x,)))


def colouring(data_dir: Path) -> Problem:
    x = 4 * images("cifar10", data_dir, 4)[0] - 2
    grey = x.mean(axis=3, keepdims=True)
    return problem(MLP(192, (64, 64)), squared_error, split((grey, (x - grey).reshape(-1, 192))))


class _PixelModel(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Returns each image's negative log-likelihood, a pixel given those before it."""
        shape, init = (x.shape[1], 16), nn.initializers.normal(0.1)
        inputs = x[..., None] * self.param("inward", init, shape)
        seen = nn.sigmoid(jnp.cumsum(inputs, axis=1) - inputs)
        logits = (seen * self.param("outward", init, shape)).sum(axis=2)
        logits += self.param("bias", nn.initializers.zeros, shape[:1])
        return optax.sigmoid_binary_cross_entropy(logits, x).sum(axis=1)


def pixel_model(data_dir: Path) -> Problem:
    x = images("fashion_mnist", data_dir, 4)[0].reshape(-1, 49)
    return problem(_PixelModel(), own_loss, split((np.float32(x > 0.3),)))


def masked_pixels(data_dir: Path) -> Problem:
    def error(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        (whole,) = batch
        shown = jax.random.bernoulli(key, 0.4, whole.shape)
        return squared_error(apply, (shown * whole, whole), key)

    x = images("fashion_mnist", data_dir, 4)[0].reshape(-1, 49) * 2 - 1
    model = nn.Sequential([nn.Dense(64), nn.LayerNorm(), nn.gelu, MLP(49, (64,))])
    return problem(model, error, split((x,)))


def triplets(data_dir: Path) -> Problem:
    """Embeds an image nearer to its shifted copy than to another image."""

    def margin(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        anchors, shifted = apply(batch[0]), apply(jnp.roll(batch[0], (1, 1), (1, 2)))
        near, far = (
            jnp.square(anchors - x).sum(axis=1) for x in (shifted, jnp.roll(shifted, 1, axis=0))
        )
        return nn.softplus(near - far + 1)

    return problem(MLP(8, (48, 48)), margin, split(images("fashion_mnist", data_dir, 4)[:1]))


def outlines(data_dir: Path) -> Problem:
    """Marks the pixels that a garment covers, in a noisy image."""

    def pixel_surprise(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        logits = apply(batch[0] + 0.3 * jax.random.normal(key, batch[0].shape))
        return optax.sigmoid_binary_cross_entropy(logits, batch[0] > 0.1).mean(axis=(1, 2, 3))

    model = nn.Sequential([Conv(8, 3, 1), nn.elu, Conv(8, 3, 1), nn.elu, nn.Dense(1)])
    return problem(model, pixel_surprise, split(images("fashion_mnist", data_dir, 4)[:1]))


def rotations(data_dir: Path) -> Problem:
    """Tells by how many quarters a photograph was turned."""
    x = 4 * images("cifar10", data_dir, 4)[0] - 2
    quarters = np.random.default_rng(0).integers(0, 4, len(x), np.int32)
    turned = np.stack([np.rot90(image, k) for image, k in zip(x, quarters, strict=True)])
    model = nn.Sequential([Conv(12, 3, 2), nn.gelu, MLP(4, (32,))])
    return problem(model, cross_entropy, split((turned, quarters)))
