from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from hypothesis import example, given, settings
from hypothesis import strategies as st

from models import MLP, ResNet18
from models.convolution import Conv
from models.layers import max_pool


@pytest.mark.parametrize(
    ("model", "shape", "size"),
    [
        (MLP(10, dtype=jnp.bfloat16), (2, 28, 28, 1), 494_710),
        (ResNet18(10), (2, 32, 32, 3), 11_181_642),
        (ResNet18(10, stem="cifar", dtype=jnp.bfloat16), (2, 32, 32, 3), 11_173_962),
    ],
)
def test_sizes_and_dtypes(model, shape, size):
    logits, variables = jax.eval_shape(model.init_with_output, jax.random.key(0), jnp.ones(shape))
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == size
    assert (logits.shape, logits.dtype) == ((2, 10), jnp.float32)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(variables)} == {"float32"}


def assert_same_value_and_gradients(actual, expected, *inputs):
    @jax.jit
    def both(*inputs):
        return [
            (f(*inputs), jax.grad(lambda inputs, f=f: jnp.sin(f(*inputs)).sum())(inputs))
            for f in (actual, expected)
        ]

    values, gradients = zip(*both(*inputs), strict=True)
    np.testing.assert_allclose(*values, atol=1e-4)
    chex.assert_trees_all_close(*gradients, atol=1e-3)


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@settings(max_examples=10)
@example(4, 3, 3, 2)
@example(8, 7, 3, 2)
@example(10, 9, 7, 2)
@example(12, 6, 1, 2)
@given(st.integers(1, 11), st.integers(1, 11), st.sampled_from([1, 3, 7]), st.integers(1, 2))
def test_convolution_matches_flax(height, width, size, stride):
    native = nn.Conv(5, (size, size), stride, size // 2, use_bias=False)
    variables = {"params": {"kernel": noise(size, size, 3, 5)}}
    x = noise(2, height, width, 3)
    assert_same_value_and_gradients(Conv(5, size, stride).apply, native.apply, variables, x)


@settings(max_examples=8)
@given(st.integers(1, 7), st.integers(1, 7))
def test_max_pool_matches_flax(height, width):
    native = partial(nn.max_pool, window_shape=(3, 3), strides=(2, 2), padding=[(1, 1)] * 2)
    assert_same_value_and_gradients(max_pool, native, noise(2, height, width, 3))
