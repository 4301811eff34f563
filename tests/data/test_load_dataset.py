import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.data.files import assert_holds, refusal
from training.data import load_dataset


def test_digits_has_a_fixed_split():
    data = load_dataset("digits")
    assert (data.x_train.shape, data.x_test.shape) == ((1437, 8, 8, 1), (360, 8, 8, 1))
    assert (data.x_train.dtype, data.y_train.dtype) == (np.float32, np.int32)
    assert (data.x_train.min(), data.x_train.max(), data.num_classes) == (0, 1, 10)
    assert data.y_test[:8].tolist() == [2, 8, 2, 6, 6, 7, 1, 9]
    assert_holds(load_dataset("digits"), vars(data))


def test_unknown_name_lists_the_choices():
    assert "'minst': choose digits, mnist, fashion_mnist" in refusal(load_dataset, "minst")


def test_missing_folder(tmp_path):
    assert refusal(load_dataset, "mnist", tmp_path / "no") == f"{tmp_path / 'no'}: no such folder"


def test_import_loads_no_heavy_package():
    code = "import sys, training.data; print(*sys.modules)"
    root = Path(__file__).parents[2]
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True).split()
    assert not {"jax", "sklearn", "tensorflow_datasets"} & set(modules)
