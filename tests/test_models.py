import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models import MLP, ResNet18
from models.layers import Conv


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


@settings(max_examples=15)
@given(st.integers(1, 4), st.integers(1, 4), st.sampled_from([1, 3, 7]), st.integers(1, 2))
def test_small_maps_match_the_native_convolution(height, width, size, stride):
    rng = np.random.default_rng(0)
    x = np.float32(rng.normal(size=(2, height, width, 3)))
    kernel = np.float32(rng.normal(size=(size, size, 3, 5)))
    expected = jax.lax.conv_general_dilated(
        x, kernel, (stride,) * 2, [(size // 2,) * 2] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    actual = jax.jit(Conv(5, size, stride).apply)({"params": {"kernel": kernel}}, x)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
