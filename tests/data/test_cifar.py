import gzip
import pickle
import tarfile

import pytest
from hypothesis import given

from tests.data import files as f
from training.data import load_dataset

DATA = f.arrays((32, 32, 3))
FILES = f.cifar_files(DATA)
ARCHIVE = "cifar-10-binary.tar.gz"
PACKED = gzip.compress(f.tar(FILES | {"readme.html": b"<p>"}), mtime=0)
PICKLE = pickle.dumps({"data": []}, protocol=2)


@pytest.mark.parametrize("subfolder", [".", "cifar10"])
@pytest.mark.parametrize(
    "layout",
    [
        FILES,
        {f"cifar-10-batches-bin/{name}": data for name, data in FILES.items()},
        {ARCHIVE: PACKED},
        {"cifar-10-binary.tar": f.tar(FILES)},
        {ARCHIVE: PACKED, "cifar-10-python.tar.gz": b"", "test_batch.bin": b""},
    ],
)
def test_every_layout_gives_the_same_arrays(tmp_path, subfolder, layout):
    f.write(tmp_path / subfolder, layout)
    f.assert_holds(load_dataset("cifar10", tmp_path), DATA)


@pytest.mark.parametrize(
    "layout",
    [
        {"cifar-10-python.tar.gz": b""},
        {"cifar-10-batches-py/data_batch_1": PICKLE},
        {ARCHIVE: f.tar({"data_batch_1": PICKLE})},
        dict.fromkeys(FILES, PICKLE),
    ],
)
def test_python_version_names_the_right_download(tmp_path, layout):
    line = f.refusal(load_dataset, "cifar10", f.write(tmp_path, layout))
    assert "Python version" in line and line.endswith(ARCHIVE)


def oversized_member():
    member = tarfile.TarInfo("data_batch_1.bin")
    member.size = 2**40
    return member.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({}, f"needs {ARCHIVE}"),
        (dict(list(FILES.items())[:5]), "lacks test_batch.bin"),
        ({ARCHIVE: f.tar(dict(list(FILES.items())[1:]))}, "lacks data_batch_1.bin"),
        ({ARCHIVE: oversized_member()}, "limit of 64 GiB"),
        (FILES | {"test_batch.bin": b""}, "test_batch.bin: is empty"),
        (FILES | {"test_batch.bin": bytes(3072)}, "test_batch.bin: is cut short"),
        (FILES | {"test_batch.bin": b"\x0a" * 3073}, "test_batch.bin: has the label 10"),
    ],
)
def test_bad_files(tmp_path, layout, message):
    assert message in f.refusal(load_dataset, "cifar10", f.write(tmp_path, layout))


@f.quick
@given(f.cuts(PACKED) | f.flips(PACKED))
def test_damaged_archive_never_gives_other_pixels(tmp_path, content):
    f.write(tmp_path, {ARCHIVE: content})
    f.assert_intact_or_refused(lambda: load_dataset("cifar10", tmp_path), DATA, tmp_path / ARCHIVE)
