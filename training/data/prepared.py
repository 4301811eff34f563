"""Image-classification sets already prepared with TFDS, read without TensorFlow or a network."""

import io
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from training.data.checks import Split, as_dataset, as_split
from training.data.dataset import Dataset
from training.data.streams import check_size, read_bytes, reading
from training.errors import UserError

HELD_OUT_SPLITS = ("test", "validation")


def load_prepared(name: str, data_dir: Path | None) -> Dataset:
    import tensorflow_datasets as tfds

    root = data_dir or tfds.core.constants.get_default_data_dir()
    with reading(f"tfds:{name} in {root}"):
        try:
            # Unlike tfds.builder, this never asks Google Cloud Storage about a missing set.
            builder = tfds.core.read_only_builder.builder_from_files(name, data_dir=str(root))
        except tfds.core.DatasetNotFoundError:
            raise UserError(
                f"tfds:{name} is not prepared in {root}; run `tfds build {name}` or pass --data-dir"
            ) from None
    info, where = builder.info, builder.data_dir
    features = dict(info.features) if isinstance(info.features, tfds.features.FeaturesDict) else {}
    keys = info.supervised_keys or ("image", "label")
    kinds = [type(features.get(key)) if isinstance(key, str) else None for key in keys]
    if kinds != [tfds.features.Image, tfds.features.ClassLabel]:
        raise UserError(f"{where}: has no pair of image and class label among {sorted(features)}")
    held_out = next((split for split in HELD_OUT_SPLITS if split in info.splits), None)
    if "train" not in info.splits or held_out is None:
        raise UserError(
            f"{where}: needs a train split and a test or validation split, "
            f"but has {sorted(map(str, info.splits))}"
        )
    train, test = (_read_split(builder, split, *keys) for split in ("train", held_out))
    return as_dataset(train, test, where)


def read_tfrecord(path: Path) -> Iterator[bytes]:
    """Yields the records of TFDS's default format, which TFDS reads only through TensorFlow."""
    with reading(path), path.open("rb") as stream:
        while stream.peek(1):
            # The length and the record are each followed by a 4-byte CRC.
            (size,) = struct.unpack("<Q4x", read_bytes(stream, 12, path))
            yield bytes(read_bytes(stream, size + 4, path)[:size])


def _examples(builder: Any, split: str, image_key: str) -> Iterator[dict[str, Any]]:
    """Yields examples whose image is still encoded: TFDS would take a palette for pixels."""
    import tensorflow_datasets as tfds

    decoders = {image_key: tfds.decode.SkipDecoding()}
    if builder.info.file_format == tfds.core.FileFormat.TFRECORD:
        for path in builder.info.splits[split].filepaths:
            for record in read_tfrecord(Path(path)):
                yield builder.info.features.deserialize_example_np(record, decoders=decoders)
    else:
        yield from builder.as_data_source(split, decoders=decoders)


def _read_split(builder: Any, split: str, image_key: str, label_key: str) -> Split:
    from PIL import Image

    where = f"{builder.data_dir}[{split}]"
    feature, count = builder.info.features[image_key], builder.info.splits[split].num_examples
    if feature.np_dtype != np.uint8:
        raise UserError(f"{where}: its images are not uint8; save them as floats in a .npz file")
    mode = {1: "L", 2: "LA", 4: "RGBA"}.get(feature.shape[-1], "RGB")
    pixels, labels, shape = bytearray(), [], None
    with reading(where):
        for example in _examples(builder, split, image_key):
            image = Image.open(io.BytesIO(example[image_key]))
            found = (image.height, image.width, len(mode))
            shape = shape or found
            if found != shape:
                raise UserError(
                    f"{where}: has images of different sizes, {shape} and {found}; "
                    "resize them and save a .npz file"
                )
            check_size(count * math.prod(shape), where)
            pixels += image.convert(mode).tobytes()
            labels.append(example[label_key])
    if shape is None or len(labels) != count:
        raise UserError(f"{where}: holds {len(labels):,} examples of {count:,} listed")
    images = np.frombuffer(pixels, np.uint8).reshape(count, *shape)
    return as_split(images, np.array(labels), where, where)
