from dataclasses import replace

import chex
import jax
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import optax_gcr as gcr
from models import MLP, ResNet18
from training.classification import classification_task, crop_and_flip
from training.data import load_dataset
from training.trainer import Trainer, shuffled_batches

pytestmark = pytest.mark.usefixtures("use_devices")
DIGITS = load_dataset("digits")
TASK = classification_task(MLP(10, (16,)), (DIGITS.x_train, DIGITS.y_train))


def train(task, runs, batch_size=32, steps=12):
    trainer = Trainer(task, lambda lr: gcr.adagcr(lr, 4))
    batches = [shuffled_batches(1437, batch_size, seed, 0)[:steps] for _, seed in runs]
    return jax.device_get(trainer.train([trainer.init(*run) for run in runs], batches))


@given(st.integers(1, 200), st.integers(1, 200), st.integers(0, 2**32 - 1))
def test_an_epoch_holds_no_example_twice(examples, batch_size, seed):
    batches = shuffled_batches(examples, batch_size, seed, 0)
    assert batches.shape == (examples // batch_size, batch_size)
    assert len(set(batches.flat) & set(range(examples))) == batches.size


@pytest.mark.parametrize(("backend", "tolerance"), [("cpu", 0), ("gpu", 1e-5)])
@pytest.mark.cpu
def test_grouped_runs_equal_single_ones_beside_a_diverged_one(monkeypatch, backend, tolerance):
    monkeypatch.setattr("jax.default_backend", lambda: backend)
    runs = [(0.1, 0), (1e30, 1), (0.3, 2)]
    states, losses = train(TASK, runs)
    assert np.isfinite(losses).tolist() == [True, False, True]
    for index in (0, 2):
        (alone,), _ = train(TASK, [runs[index]])
        chex.assert_trees_all_close(states[index], alone, rtol=0, atol=tolerance)


def group_sizes():
    return [len(group) for group in Trainer(TASK, optax.sgd).in_groups(range(5))]


@pytest.mark.cpu
def test_runs_are_grouped_within_an_accelerators_memory(monkeypatch):
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    assert group_sizes() == [1] * 5  # this device reports no memory
    monkeypatch.setattr("training.devices.free_bytes", lambda: 100_000)
    assert group_sizes() == [2, 2, 1]


@pytest.mark.cpu
def test_a_cpu_takes_a_run_a_core_within_memory(monkeypatch, use_devices):
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    assert group_sizes() == [3, 2]
    monkeypatch.setattr("training.trainer._CPU_GROUP_BYTES", 100_000)
    assert group_sizes() == [2, 2, 1]
    use_devices(2)  # the collectives of two runs could wait for each other
    assert group_sizes() == [1] * 5


def test_short_scans_equal_one_long_scan():
    steps = 40  # two whole calls and a shorter one
    in_parts = train(replace(TASK, has_convolutions=True), [(0.1, 0)], steps=steps)
    chex.assert_trees_all_close(in_parts, train(TASK, [(0.1, 0)], steps=steps), atol=1e-5)


@pytest.mark.parametrize("batch_size", [7, 100, 1000])
def test_evaluation_covers_every_example_once(batch_size):
    trainer = Trainer(TASK, optax.sgd)
    variables, data = trainer.init(0.1, 0).variables, (DIGITS.x_test, DIGITS.y_test)
    expected = {name: float(x.mean()) for name, x in jax.jit(TASK.score)(variables, data).items()}
    assert trainer.evaluate(variables, trainer.place(data), batch_size) == pytest.approx(expected)


@pytest.mark.parametrize("batch_size", [16, 13])
@pytest.mark.cpu
def test_eight_devices_share_batch_norm_and_conflicts(use_devices, batch_size):
    model = ResNet18(10, stem="cifar", widths=(4,), blocks_per_stage=1)
    task = classification_task(model, TASK.train_data, augment=True)
    expected = train(task, [(0.1, 0)], batch_size, steps=9)
    use_devices(8)
    chex.assert_trees_all_close(train(task, [(0.1, 0)], batch_size, steps=9), expected, atol=1e-4)
    assert expected[0][0].opt_state.applied_scale < 1


def test_crop_and_flip_gives_every_shift_and_mirror():
    image = np.arange(1, 65, dtype=np.uint8).reshape(8, 8, 1)
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)])
    crops = [padded[y : y + 8, x : x + 8] for y in range(3) for x in range(3)]
    expected = {crop[:, ::step].tobytes() for crop in crops for step in (1, -1)}
    actual = jax.jit(crop_and_flip)(np.stack([image] * 500), jax.random.key(0))
    assert {crop.tobytes() for crop in np.asarray(actual)} == expected
