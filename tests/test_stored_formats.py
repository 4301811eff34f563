"""Files that releases wrote, which every later one must open. Never write them again."""

import json
import shutil
from functools import partial
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import serialization

import optax_gcr as gcr
from models import MLP
from training.data import load_dataset
from training.errors import UserError
from training.predictor import Predictor
from training.run_folder import RunFolder

STORED = Path(__file__).parent / "stored"
PARAMS = {"dense": {"w": np.ones(3, np.float32)}, "head": {"w": np.ones(2, np.float32)}}
OPTIMIZERS = {
    "adagcr": gcr.adagcr(0.1, 3, momentum=0.9),
    "with_gcr": gcr.with_gcr(optax.adam(0.1), 3, groups="layer"),
    "track_gcr": gcr.track_gcr(optax.sgd(0.1), 3),
    "auto_gcr": gcr.auto_gcr(optax.scale_by_rms(), None),
    "auto_sgd": gcr.auto_sgd(100, momentum=0.9),
    "auto_adamw": gcr.auto_adamw(100),
}
# Each run of this sweep was stopped after its first epoch.
SWEEP = "--optimizer adagcr,sgd,adagrad,adadelta,adamw,auto-sgd,auto-adamw --epochs 2"


@pytest.fixture(autouse=True)
def narrow_mlp(monkeypatch):
    """The stored runs have 4 hidden units, to keep them small."""
    monkeypatch.setattr("training.classification.MLP", partial(MLP, hidden=(4,)))


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizer_state(name):
    tx, saved = OPTIMIZERS[name], (STORED / "states" / f"{name}.msgpack").read_bytes()
    state = serialization.from_bytes(tx.init(PARAMS), saved)
    chex.assert_trees_all_equal(
        serialization.to_state_dict(state), serialization.msgpack_restore(saved)
    )
    chex.assert_trees_all_equal_shapes_and_dtypes(state, tx.init(PARAMS))
    _, state = jax.jit(tx.update)(PARAMS, state, PARAMS)
    assert 0 < gcr.gcr_metrics(state)["conflict_rate"] <= 1


def resume(tx, name):
    """Returns a stored state, and the updates and state of its next step."""
    saved = (STORED / "states" / f"{name}.msgpack").read_bytes()
    restored = serialization.from_bytes({"params": PARAMS, "state": tx.init(PARAMS)}, saved)
    return restored["state"], *jax.jit(tx.update)(PARAMS, restored["state"], restored["params"])


def test_state_that_holds_the_length_of_the_first_descent():
    stored, _, state = resume(gcr.auto_adamw(100), "after_descent_0.5.0")
    assert gcr.gcr_metrics(state)["searching"]
    assert state.search.searching == stored.search.searching
    assert state.search.searching.view(np.float32) == pytest.approx(0.046, rel=0.01)


@pytest.mark.parametrize(("release", "pushes"), [("0.3.0", False), ("0.4.0", True)])
def test_state_after_the_search(release, pushes):
    """Both took 65 steps. The first kept its early origin, which must not be pushed away from."""
    stored, updates, state = resume(gcr.auto_sgd(100), f"after_search_{release}")
    metrics = gcr.gcr_metrics(state)
    assert not metrics["searching"]
    assert metrics["found_lr"] == stored.search.found_scale
    assert np.allclose(updates["head"]["w"], -metrics["lr_scale"]) != pushes


def test_finished_run():
    digits, (last,) = load_dataset("digits"), RunFolder(STORED / "run").read_metrics()[-1:]
    probabilities = Predictor(STORED / "run").probabilities(digits.x_test)
    loss = -jnp.log(probabilities[np.arange(len(probabilities)), digits.y_test]).mean()
    assert loss == pytest.approx(last.test_loss, rel=1e-4)


def test_stopped_run_of_each_optimizer(command):
    shutil.copytree(STORED / "sweep", "sweep")
    output, error = command("train", f"{SWEEP} --out sweep --resume")
    assert error is None
    assert (output.count("epoch 1/2"), output.count("epoch 2/2")) == (0, 7)
    for path in (STORED / "sweep").iterdir():
        first, second = RunFolder(Path("sweep", path.name)).read_metrics()
        assert [first] == RunFolder(path).read_metrics()
        assert second.train_loss < first.train_loss


def test_newer_or_damaged_folder_is_named(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    (run / "weights.msgpack").write_bytes((run / "weights.msgpack").read_bytes()[:100])
    with pytest.raises(UserError, match=r"weights\.msgpack is damaged"):
        Predictor(run)
    config = json.loads((run / "config.json").read_text())
    (run / "config.json").write_text(json.dumps(config | {"format_version": 99}))
    with pytest.raises(UserError, match="format 99"):
        Predictor(run)
    (run / "config.json").write_text("{")
    with pytest.raises(UserError, match=r"config\.json is damaged"):
        Predictor(run)
