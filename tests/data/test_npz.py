import io
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tests.data import files as f
from training.data import load_dataset, load_images
from training.data.npz import read_npy

GREY, COLOUR = f.arrays(), f.arrays((6, 5, 3))
X, Y = GREY["x_train"], GREY["y_train"]


def saved(save, *args, **kwargs):
    buffer = io.BytesIO()
    save(buffer, *args, **kwargs)
    return buffer.getvalue()


def changed(data, prefix, change):
    return {key: change(value) if key[0] == prefix else value for key, value in data.items()}


@pytest.fixture
def load(tmp_path):
    def load(data):
        np.savez(tmp_path / "own.npz", **data)
        return load_dataset(str(tmp_path / "own.npz"))

    return load


@pytest.mark.parametrize(
    ("data", "prefix", "change"),
    [
        (GREY, "x", lambda x: x[..., 0]),
        (GREY, "x", lambda x: x.transpose(0, 3, 1, 2)),
        (COLOUR, "x", lambda x: x.transpose(0, 3, 1, 2)),
        (COLOUR, "x", np.asfortranarray),
        (COLOUR, "x", lambda x: x.astype(">i8")),
        (COLOUR, "x", lambda x: x.astype(np.float64)),
        (COLOUR, "x", lambda x: x.astype(np.float16)),
        (GREY, "y", lambda y: y[:, None].astype(np.uint8)),
        (GREY, "y", lambda y: y.astype(np.float64)),
        (GREY, "y", lambda y: np.eye(3)[y]),
        (GREY, "y", lambda y: np.eye(3, dtype=bool)[y]),
    ],
)
def test_common_variants_equal_the_clean_file(load, data, prefix, change):
    dataset = load(changed(data, prefix, change))
    f.assert_holds(dataset, data)
    assert dataset.num_classes == 3 and dataset.x_train.flags.c_contiguous


@pytest.mark.parametrize("scale", [lambda x: x / 255, lambda x: x - 127.5, lambda x: (x > 9) * 1.0])
def test_scaled_floats_are_used_as_they_are(load, scale):
    data = changed(COLOUR, "x", scale)
    f.assert_holds(load(data), changed(data, "x", np.float32))


def test_boolean_pixels_are_black_and_white(load):
    dataset = load(changed(GREY, "x", lambda x: x > 127))
    f.assert_holds(dataset, {"x_train": np.where(X > 127, 255, 0).astype(np.uint8)})


def test_a_class_seen_only_in_the_test_split_counts(load):
    assert load(GREY | {"y_test": [0, 1, 2, 299]}).num_classes == 300


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("x_train", X[:0], "is empty"),
        ("x_train", X[:9], "has 9 images but"),
        ("x_train", X.reshape(10, 30), "reshape them"),
        ("x_train", np.zeros((10, 5, 5, 5)), "1 to 4 channels"),
        ("x_train", np.where(X > 200, np.nan, X), "NaNs"),
        ("x_train", X * -1e300, "infinite"),
        ("x_train", X * 0.9, "divide them by 255"),
        ("x_train", X.astype(np.uint16) * 257, "not 0..255"),
        ("x_train", X.astype(object), "never unpickled"),
        ("x_train", X.astype(complex), "not real numbers"),
        ("y_train", Y - 1, "negative label -1"),
        ("y_train", Y / 2, "not whole numbers"),
        ("y_train", Y * np.nan, "NaNs"),
        ("y_train", Y * 2.0**40, "below 1,000,000"),
        ("y_train", Y.astype(str), "not real numbers"),
        ("y_train", np.eye(3)[Y] * 0.9, "not one-hot"),
        ("y_train", np.ones((10, 3)), "not one-hot"),
        ("y_train", np.array(1), "expected (N,)"),
    ],
)
def test_bad_array_is_named(load, key, value, cause):
    line = f.refusal(load, GREY | {key: value})
    assert f"own.npz[{key}]" in line and cause in line


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"x_train": X, "labels": Y}, "lacks y_train, x_test, y_test; it holds ['x_train', 'lab"),
        (GREY | {"x_train": X[:, 1:]}, "training images have shape (5, 5, 1)"),
        (GREY | {"x_train": X / 255}, "one split has pixels in 0..255"),
        (changed(GREY, "y", np.zeros_like), "every label is 0"),
    ],
)
def test_arrays_that_do_not_fit_together(load, data, cause):
    assert f"own.npz: {cause}" in f.refusal(load, data)


@pytest.mark.parametrize(("count", "cause"), [(2**40, "limit of 64 GiB"), (2**25, "cut short")])
def test_header_is_not_believed(tmp_path, count, cause):
    header = {"descr": "|u1", "fortran_order": False, "shape": (count, 28, 28)}
    with zipfile.ZipFile(tmp_path / "own.npz", "w") as archive:
        for key in f.KEYS:
            archive.writestr(f"{key}.npy", saved(np.lib.format.write_array_header_1_0, header))
    assert cause in f.refusal(load_dataset, "own.npz", tmp_path)


def test_missing_and_mislabelled_files(tmp_path):
    f.write(tmp_path, {"array.npz": saved(np.save, X), "zip.npy": saved(np.savez, X)})
    assert "no.npz: cannot be read (No such file" in f.refusal(load_dataset, "no.npz", tmp_path)
    assert "not a zip file" in f.refusal(load_dataset, "array.npz", tmp_path)
    assert "zip.npy: is not a plain array" in f.refusal(load_images, tmp_path / "zip.npy")


def test_load_images_checks_and_converts_like_x_test(tmp_path):
    np.save(tmp_path / "x.npy", X[..., 0].astype(float))
    np.testing.assert_array_equal(load_images(tmp_path / "x.npy"), X, strict=True)
    np.save(tmp_path / "x.npy", X * np.nan)
    assert "x.npy: holds NaNs" in f.refusal(load_images, tmp_path / "x.npy")


@f.quick
@given(
    hnp.arrays(hnp.integer_dtypes() | hnp.floating_dtypes(), hnp.array_shapes(min_side=0)),
    st.sampled_from("CF"),
)
def test_npy_round_trips(values, order):
    stream = io.BytesIO(saved(np.save, np.asarray(values, order=order)))
    np.testing.assert_array_equal(read_npy(stream, "array"), values, strict=True)


@f.quick
@given(f.cuts(saved(np.save, X)))
def test_no_prefix_of_an_npy_is_read(tmp_path, content):
    assert "x.npy: is " in f.refusal(load_images, f.write(tmp_path, {"x.npy": content}) / "x.npy")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@f.quick
@given(st.data())
def test_damaged_npz_never_gives_other_arrays(tmp_path, save, data):
    content = saved(save, **GREY)
    f.write(tmp_path, {"own.npz": data.draw(f.cuts(content) | f.flips(content))})
    f.assert_intact_or_refused(lambda: load_dataset("own.npz", tmp_path), GREY, "own.npz")
