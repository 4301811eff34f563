import gzip
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tests.data import files as f
from training.data import load_dataset, mnist

DATA = f.arrays()
FILES = f.mnist_files(DATA)
IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
LAYOUTS = {
    "unpacked": FILES,
    "gzipped": f.gzipped(FILES),
    "unpacked but named .gz": {f"{name}.gz": data for name, data in FILES.items()},
    "kaggle": {name.replace("-idx", ".idx"): data for name, data in FILES.items()},
    "kaggle folders": {f"{name}/{name}": data for name, data in FILES.items()},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("subfolder", [".", "mnist", "MNIST/raw", "raw"])
def test_every_layout_gives_the_same_arrays(tmp_path, subfolder, layout):
    f.write(tmp_path / subfolder, LAYOUTS[layout])
    f.assert_holds(load_dataset("mnist", tmp_path), DATA)


def test_each_set_reads_its_own_folder(tmp_path):
    fashion = f.arrays(seed=1)
    f.write(tmp_path / "MNIST/raw", FILES)
    assert "fashion_mnist needs train-" in f.refusal(load_dataset, "fashion_mnist", tmp_path)
    f.write(tmp_path, FILES)
    f.write(tmp_path / "FashionMNIST/raw", f.mnist_files(fashion))
    f.assert_holds(load_dataset("fashion_mnist", tmp_path), fashion)


@pytest.mark.parametrize("key", f.KEYS)
@pytest.mark.parametrize(
    ("owner", "other"), [("mnist", "fashion_mnist"), ("fashion_mnist", "mnist")]
)
def test_a_file_of_the_other_set_is_refused(tmp_path, monkeypatch, owner, other, key):
    monkeypatch.setitem(mnist.FINGERPRINTS, owner, {mnist.fingerprint(DATA[key].astype(np.uint8))})
    f.assert_holds(load_dataset(owner, f.write(tmp_path, FILES)), DATA)
    assert f"belongs to {owner}, not {other}" in f.refusal(load_dataset, other, tmp_path)


def test_only_the_missing_file_is_named(tmp_path):
    (f.write(tmp_path / "mnist", FILES) / LABELS).unlink()
    assert f"needs {LABELS}.gz (" in f.refusal(load_dataset, "mnist", tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (IMAGES, b"", "is empty"),
        (IMAGES, FILES[IMAGES][:-1], "cut short"),
        (IMAGES, gzip.compress(FILES[IMAGES])[:-9], "is cut"),
        (IMAGES, FILES[IMAGES] + b"\0", "more data than its header"),
        (IMAGES, FILES[LABELS], "not an idx file of images"),
        (IMAGES, b"<!DOCTYPE html>", "not an idx file of images"),
        (IMAGES, struct.pack(">4I", 0x803, 2**31, 28, 28), "limit of 64 GiB"),
        (IMAGES, struct.pack(">4I", 0x803, 2**25, 28, 28), "cut short"),
        (LABELS, f.idx(np.arange(9)), "has 9 labels"),
        (LABELS, f.idx(np.arange(1, 11)), "below 10"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file_is_named_without_a_large_allocation(tmp_path, name, content, cause):
    f.write(tmp_path, FILES | {name: content})
    tracemalloc.start()
    try:
        line = f.refusal(load_dataset, "mnist", tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()
    assert name in line and cause in line


@f.quick
@given(hnp.arrays(np.uint8, hnp.array_shapes(max_dims=3, min_side=0)), st.data())
def test_idx_round_trips_and_no_prefix_of_it_is_read(tmp_path, values, data):
    content = data.draw(st.sampled_from([f.idx(values), gzip.compress(f.idx(values), mtime=0)]))
    path = f.write(tmp_path, {"idx": content}) / "idx"
    np.testing.assert_array_equal(mnist.read_idx(path, values.ndim), values, strict=True)
    path.write_bytes(data.draw(f.cuts(content)))
    assert str(path) in f.refusal(mnist.read_idx, path, values.ndim)


@f.quick
@given(f.flips(LAYOUTS["gzipped"][f"{IMAGES}.gz"]))
def test_damaged_gzip_never_gives_other_pixels(tmp_path, content):
    f.write(tmp_path, FILES | {IMAGES: content})
    f.assert_intact_or_refused(lambda: load_dataset("mnist", tmp_path), DATA, tmp_path / IMAGES)
