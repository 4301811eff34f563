"""The paper's multilayer perceptron."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike

from models.layers import dense


class MLP(nn.Module):
    """ReLU network over flattened inputs. The default widths are the paper's."""

    num_classes: int
    hidden: Sequence[int] = (500, 200)
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        x = x.reshape(x.shape[0], -1)
        for width in self.hidden:
            x = nn.relu(dense(x, width, self.dtype))
        return dense(x, self.num_classes, self.dtype).astype(jnp.float32)
