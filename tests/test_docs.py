"""Runs the code that the README, the docs and the examples show."""

import re
import runpy
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]


def run_blocks(page, keep=lambda block: True):
    namespace = {}
    for block in filter(
        keep, re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    ):
        exec(block, namespace)
    return namespace


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_readme_example_trains():
    np.testing.assert_allclose(run_blocks("README.md")["w"], [1, -2, 3], atol=0.01)


def test_recipes():
    names = run_blocks("docs/recipes.md", lambda block: "nnx" not in block)
    assert names["loss"](names["state"].params) < 0.05
    assert 0 <= names["metrics"]["conflict_rate/params/layers_0"] <= 1


def test_nnx_recipe():
    names = run_blocks("docs/recipes.md", lambda block: "nnx" in block or "import jax" in block)
    assert names["last_loss"] < 0.05


def test_prediction_from_python(command):
    command("train", "--epochs 3 --out runs/a")
    names = run_blocks("docs/runs.md")
    assert np.mean(names["labels"] == names["digits"].y_test) > 0.8


def test_linen_example():
    assert example("linen_train_state")["accuracy"] > 0.88


def test_rescue_example():
    errors = example("rescue_a_high_rate")["errors"]
    assert errors["adagcr"] < errors["sgd"] / 3


def test_federated_example():
    results = example("federated")["results"]
    assert max(results[0.3, "FedAvg"], results[0.3, "with_gcr"]) < 0.4
