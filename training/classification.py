"""Image classification as a task for the trainer."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn

from models import MLP, ResNet18
from training.settings import Settings
from training.trainer import Batch, Task, Variables


def build_model(settings: Settings, num_classes: int) -> nn.Module:
    """Returns the model that `settings` names."""
    dtype = jnp.bfloat16 if settings.bf16 else jnp.float32
    if settings.model == "mlp":
        return MLP(num_classes, dtype=dtype)
    if settings.model == "resnet18-cifar":
        return ResNet18(num_classes, stem="cifar", dtype=dtype)
    return ResNet18(num_classes, dtype=dtype)


def evaluation_batch_size(settings: Settings, image_shape: tuple[int, ...]) -> int:
    """Returns a batch size that is efficient, and that fits in memory wherever training does."""
    return max(settings.batch_size, 2**19 // math.prod(image_shape))


def to_inputs(images: jax.Array) -> jax.Array:
    """Scales bytes to [0, 1] and leaves floats alone."""
    return images.astype(jnp.float32) / 255 if images.dtype == jnp.uint8 else images


def input_range(images: np.ndarray) -> list[float]:
    """Returns the lowest and highest value that the model would see."""
    extremes = to_inputs(jnp.array([images.min(), images.max()]))
    return [round(value, 4) for value in extremes.tolist()]


def crop_and_flip(images: jax.Array, key: jax.Array) -> jax.Array:
    """Shifts each image by up to an eighth of its size, filling with 0, and mirrors half."""
    count, height, width, _ = images.shape
    shift_key, flip_key = jax.random.split(key)
    top, left = height // 8, width // 8
    padded = jnp.pad(images, [(0, 0), (top, top), (left, left), (0, 0)])
    corners = jax.random.randint(shift_key, (count, 3), 0, jnp.array([2 * top, 2 * left, 0]) + 1)
    crops = jax.vmap(lambda image, at: jax.lax.dynamic_slice(image, at, images.shape[1:]))(
        padded, corners
    )
    flips = jax.random.bernoulli(flip_key, shape=(count, 1, 1, 1))
    return jnp.where(flips, crops[:, :, ::-1], crops)


def classification_task(model: nn.Module, train_data: Batch, augment: bool = False) -> Task:
    """Returns cross-entropy training of `model` on a pair of images and labels."""
    cross_entropy = optax.softmax_cross_entropy_with_integer_labels
    image_shape = train_data[0].shape[1:]

    def init(key: jax.Array) -> Variables:
        return dict(model.init(key, jnp.zeros((1, *image_shape))))

    def loss(variables: Variables, batch: Batch, key: jax.Array) -> tuple[jax.Array, Variables]:
        images, labels = batch
        inputs = to_inputs(crop_and_flip(images, key) if augment else images)
        logits, updated = model.apply(variables, inputs, train=True, mutable=["batch_stats"])
        return cross_entropy(logits, labels).mean(), dict(updated)

    def score(variables: Variables, batch: Batch) -> dict[str, jax.Array]:
        images, labels = batch
        logits = jnp.asarray(model.apply(variables, to_inputs(images)))
        return {"loss": cross_entropy(logits, labels), "accuracy": logits.argmax(-1) == labels}

    return Task(init, loss, score, train_data, has_convolutions=isinstance(model, ResNet18))
