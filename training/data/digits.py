"""The 8x8 handwritten digits embedded in scikit-learn."""

import numpy as np

from training.data.dataset import Dataset

TEST_EXAMPLES = 360


def load_digits() -> Dataset:
    from sklearn import datasets

    pixels, labels = datasets.load_digits(return_X_y=True)
    images = (pixels / 16).astype(np.float32).reshape(-1, 8, 8, 1)
    labels = labels.astype(np.int32)
    # RandomState, unlike default_rng, promises the same stream in every NumPy version.
    test, train = np.split(np.random.RandomState(0).permutation(len(labels)), [TEST_EXAMPLES])
    return Dataset(images[train], labels[train], images[test], labels[test])
