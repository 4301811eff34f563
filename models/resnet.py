"""ResNet-18 (He et al., 2016), laid out as in torchvision."""

from collections.abc import Sequence
from typing import Literal

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike

from models.convolution import Conv
from models.layers import dense, max_pool


def _conv_norm(x: jax.Array, features: int, size: int, stride: int, train: bool) -> jax.Array:
    norm = nn.BatchNorm(use_running_average=not train, momentum=0.9, epsilon=1e-5, dtype=x.dtype)
    return norm(Conv(features, size, stride)(x))


class Block(nn.Module):
    """Two 3x3 convolutions and a shortcut."""

    features: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        y = nn.relu(_conv_norm(x, self.features, 3, self.stride, train))
        y = _conv_norm(y, self.features, 3, 1, train)
        if x.shape != y.shape:
            x = _conv_norm(x, self.features, 1, self.stride, train)
        return nn.relu(x + y)


class ResNet18(nn.Module):
    """ResNet-18 with batch norm.

    The `"imagenet"` stem (7x7, stride 2, max-pool) is the paper's. The `"cifar"` stem (3x3,
    stride 1) keeps small images at full size, and costs 15 times the arithmetic. `widths` and
    `blocks_per_stage` give smaller networks of the same design.
    """

    num_classes: int
    stem: Literal["imagenet", "cifar"] = "imagenet"
    widths: Sequence[int] = (64, 128, 256, 512)
    blocks_per_stage: int = 2
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        size, stride = {"imagenet": (7, 2), "cifar": (3, 1)}[self.stem]
        x = _conv_norm(x.astype(self.dtype), self.widths[0], size, stride, train)
        x = nn.relu(max_pool(x) if self.stem == "imagenet" else x)  # the two commute
        for stage, width in enumerate(self.widths):
            for block in range(self.blocks_per_stage):
                x = Block(width, stride=2 if stage > 0 and block == 0 else 1)(x, train)
        return dense(x.mean(axis=(1, 2)), self.num_classes, self.dtype).astype(jnp.float32)
