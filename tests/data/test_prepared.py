import io
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.data import files as f
from training.data import load_dataset
from training.data.prepared import read_tfrecord

pytest.importorskip("array_record", reason="the one format TFDS writes well without TensorFlow")
DATA = f.arrays((6, 5, 3))


def png(image):
    """TFDS needs TensorFlow to encode an array, but not to store a file."""
    buffer = io.BytesIO()
    # A palette holds these few colours exactly, and is what TFDS's own decoder gets wrong.
    colours, indices = np.unique(image.reshape(-1, image.shape[-1]), axis=0, return_inverse=True)
    picture = Image.fromarray(np.uint8(indices).reshape(image.shape[:2]))
    picture.putpalette(np.broadcast_to(colours, (len(colours), 3)).tobytes())
    picture.save(buffer, "png")
    return buffer.getvalue()


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)

    def prepare(data=DATA, held_out="test", keys=("image", "label"), supervised_keys=None):
        class Tiny(tfds.core.GeneratorBasedBuilder, skip_registration=True):
            VERSION = tfds.core.Version("1.0.0")

            def _info(self):
                image = tfds.features.Image(shape=(None, None, data["x_test"].shape[-1]))
                features = {keys[0]: image, keys[1]: tfds.features.ClassLabel(num_classes=3)}
                return tfds.core.DatasetInfo(
                    builder=self,
                    features=tfds.features.FeaturesDict(features),
                    supervised_keys=supervised_keys,
                    disable_shuffling=True,
                )

            def _split_generators(self, manager):
                examples = self._generate_examples
                return {"train": examples("train"), held_out: examples("test")}

            def _generate_examples(self, split):
                for i, image in enumerate(data[f"x_{split}"]):
                    yield i, {keys[0]: png(image), keys[1]: data[f"y_{split}"][i]}

        builder = Tiny(data_dir=tmp_path / "tfds", file_format="array_record")
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(try_download_gcs=False)
        )
        return builder

    return prepare


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"data": f.arrays()},
        {"held_out": "validation"},
        {"keys": ("photo", "kind"), "supervised_keys": ("photo", "kind")},
    ],
)
def test_reads_a_prepared_set_from_the_default_folder(prepare, options):
    prepare(**options)
    f.assert_holds(load_dataset("tfds:tiny"), options.get("data", DATA))
    assert "tensorflow" not in sys.modules


def test_reads_tfrecord_shards_and_notices_lost_records(prepare, tmp_path):
    builder = prepare()
    folder = Path(builder.data_dir)
    # TFDS needs TensorFlow to write this format, so its records are reframed here.
    for split in ("test", "train"):
        raw = tfds.decode.DeserializeMethod.RAW_BYTES
        records = list(builder.as_data_source(split, deserialize_method=raw))
        shard = folder / f"tiny-{split}.tfrecord-00000-of-00001"
        shard.write_bytes(f.tfrecord(records))
    info = folder / "dataset_info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"fileFormat": "tfrecord"}))
    root = (tmp_path / "tfds").rename(tmp_path / "elsewhere")
    f.assert_holds(load_dataset("tfds:tiny:1.0.0", root), DATA)
    next(root.rglob(shard.name)).write_bytes(f.tfrecord(records[:-1]))
    assert "[train]: holds 9 examples of 10" in f.refusal(load_dataset, "tfds:tiny", root)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"held_out": "extra"}, "test or validation split, but has ['extra', 'train']"),
        ({"keys": ("photo", "kind")}, "no pair of image and class label among ['kind', 'photo']"),
        ({"data": DATA | {"y_test": np.full(4, -1)}}, "[test]: has the negative label -1"),
        (
            {"data": DATA | {"x_train": [*DATA["x_train"][1:], DATA["x_train"][0, 1:]]}},
            "different sizes, (6, 5, 3) and (5, 5, 3)",
        ),
    ],
)
def test_unsuitable_set(prepare, options, cause):
    folder = prepare(**options).data_dir
    line = f.refusal(load_dataset, "tfds:tiny")
    assert line.startswith(str(folder)) and cause in line


@pytest.mark.parametrize("pattern", ["*train.array_record*", "dataset_info.json"])
def test_cut_file(prepare, pattern):
    path = next(Path(prepare().data_dir).glob(pattern))
    path.write_bytes(path.read_bytes()[:100])
    assert "is cut, damaged" in f.refusal(load_dataset, "tfds:tiny")


@pytest.mark.parametrize("name", ["mnist", "absent/config"])
def test_set_that_is_not_prepared(tmp_path, name):
    assert f"is not prepared in {tmp_path}" in f.refusal(load_dataset, f"tfds:{name}", tmp_path)


@f.quick
@given(st.lists(st.binary(), min_size=1), st.integers(1, 15))
def test_tfrecord_round_trips_and_a_cut_record_is_refused(tmp_path, records, cut):
    path = f.write(tmp_path, {"shard": f.tfrecord(records)}) / "shard"
    assert list(read_tfrecord(path)) == records
    path.write_bytes(path.read_bytes()[:-cut])
    assert "shard: is cut short" in f.refusal(list, read_tfrecord(path))
