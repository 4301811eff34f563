"""Checks arrays as users save them, and brings them into `Dataset`'s layout."""

import numpy as np

from training.data.dataset import Dataset
from training.errors import UserError

MAX_CHANNELS = 4
MAX_CLASSES = 1_000_000
# Non-negative floats that pass this were more likely left in 0..255 than normalised.
MAX_NORMALISED = 32

Split = tuple[np.ndarray, np.ndarray]


def as_images(images: np.ndarray, where: object) -> np.ndarray:
    """Returns contiguous (N, H, W, C) images, uint8 or float32."""
    low, high = _value_range(images, where)
    images = _channels_last(images, where)
    if images.dtype == bool:
        return np.ascontiguousarray(images, np.uint8) * np.uint8(255)
    in_byte_range = low >= 0 and high <= 255
    if images.dtype.kind != "f":
        if not in_byte_range:
            raise UserError(
                f"{where}: integer pixels span {low:g}..{high:g}, not 0..255; save scaled floats"
            )
        return np.ascontiguousarray(images, np.uint8)
    if in_byte_range and high > 1:
        pixels = np.ascontiguousarray(images, np.uint8)
        if np.array_equal(pixels, images):
            return pixels
        if high > MAX_NORMALISED:
            raise UserError(
                f"{where}: float pixels span {low:g}..{high:g} and look unscaled; "
                "divide them by 255 or save them as uint8"
            )
    return np.ascontiguousarray(images, np.float32)


def as_labels(labels: np.ndarray, where: object, max_classes: int) -> np.ndarray:
    """Returns (N,) int32 class numbers."""
    low, high = _value_range(labels, where)
    if labels.ndim == 2 and labels.shape[1] > 1:
        if low < 0 or (np.count_nonzero(labels, axis=1) != 1).any() or (labels.max(1) != 1).any():
            raise UserError(f"{where}: labels of shape {labels.shape} are not one-hot rows")
        return labels.argmax(axis=1).astype(np.int32)
    if labels.ndim not in (1, 2):
        raise UserError(f"{where}: labels have shape {labels.shape}, expected (N,)")
    if low < 0:
        raise UserError(f"{where}: has the negative label {low:g}; number the classes from 0")
    if high >= max_classes:
        raise UserError(f"{where}: has the label {high:.0f}; labels must be below {max_classes:,}")
    numbers = labels.astype(np.int32)
    if not np.array_equal(numbers, labels):
        raise UserError(f"{where}: labels are not whole numbers")
    return numbers.ravel()


def as_split(
    images: np.ndarray,
    labels: np.ndarray,
    images_from: object,
    labels_from: object,
    max_classes: int = MAX_CLASSES,
) -> Split:
    images, labels = as_images(images, images_from), as_labels(labels, labels_from, max_classes)
    if len(images) != len(labels):
        raise UserError(
            f"{images_from} has {len(images):,} images but {labels_from} has {len(labels):,} labels"
        )
    return images, labels


def as_dataset(train: Split, test: Split, where: object) -> Dataset:
    data = Dataset(*train, *test)
    if data.x_train.shape[1:] != data.x_test.shape[1:]:
        raise UserError(
            f"{where}: training images have shape {data.x_train.shape[1:]} "
            f"but test images {data.x_test.shape[1:]}"
        )
    if data.x_train.dtype != data.x_test.dtype:
        raise UserError(
            f"{where}: one split has pixels in 0..255 and the other scaled floats; scale both alike"
        )
    if data.num_classes < 2:
        raise UserError(f"{where}: every label is 0; training needs two classes or more")
    return data


def _value_range(values: np.ndarray, where: object) -> tuple[float, float]:
    if values.dtype.kind not in "buif":
        raise UserError(f"{where}: holds {values.dtype.name} values, not real numbers")
    if values.size == 0:
        raise UserError(f"{where}: is empty (shape {values.shape})")
    low, high = float(values.min()), float(values.max())  # A NaN spreads to both.
    if not max(-low, high) <= float(np.finfo(np.float32).max):
        raise UserError(f"{where}: holds NaNs, or values that are infinite in float32")
    return low, high


def _channels_last(images: np.ndarray, where: object) -> np.ndarray:
    if images.ndim == 3:
        return images[..., None]
    if images.ndim == 4 and images.shape[3] <= MAX_CHANNELS:
        return images
    if images.ndim == 4 and images.shape[1] <= MAX_CHANNELS:
        return images.transpose(0, 2, 3, 1)
    raise UserError(
        f"{where}: images have shape {images.shape}; "
        f"reshape them to (N, H, W) or (N, H, W, C) with 1 to {MAX_CHANNELS} channels"
    )
