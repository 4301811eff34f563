import csv
import json
from pathlib import Path

import filelock
import jax
import numpy as np
import pytest

from training.data import load_dataset
from training.predictor import Predictor
from training.settings import OPTIMIZERS


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_run_and_its_folder(command):
    output, error = command("train", "--epochs 4 --out run")
    assert error is None
    assert output.count("epoch") == 4
    metrics = rows("run/metrics.csv")
    header = "epoch,train_loss,test_loss,test_accuracy,conflict_rate,lr_scale,seconds"
    assert ",".join(metrics[0]) == header
    assert float(metrics[-1]["test_accuracy"]) > 0.85
    assert float(metrics[-1]["lr_scale"]) < float(metrics[0]["lr_scale"]) == 1
    config = json.loads(Path("run/config.json").read_text())
    assert (config["settings"]["lr"], config["device"]["platform"]) == (0.2, jax.default_backend())
    assert Path("run/curves.png").read_bytes().startswith(b"\x89PNG")

    digits = load_dataset("digits")
    np.save("images.npy", digits.x_test[..., 0])
    output, _ = command("predict", "run images.npy")
    labels = [int(row["label"]) for row in csv.DictReader(output.splitlines())]
    assert np.mean(labels == digits.y_test) == pytest.approx(float(metrics[-1]["test_accuracy"]))
    np.save("images.npy", np.zeros((2, 9, 9), np.uint8))
    assert "(N, 8, 8, 1)" in command("predict", "run images.npy")[1]

    np.save("images.npy", digits.x_test * 2 - 1)
    assert "trained on values from 0 to 1" in command("predict", "run images.npy")[1]

    before = snapshot("run")
    for arguments, message in [
        ("--epochs 4", "exists already"),
        (
            "--epochs 5 --lr 0.1 --resume",
            "--epochs was 4 and is now 5; --lr was 0.2 and is now 0.1",
        ),
        ("--epochs 4 --seed 0,1 --resume", "holds one run"),
    ]:
        assert message in command("train", f"{arguments} --out run")[1]
    with filelock.FileLock("run/.lock"):
        assert "in use" in command("train", "--epochs 4 --out run --resume")[1]
    assert command("train", "--epochs 4 --out run --resume")[1] is None
    assert snapshot("run") == before
    Path("run/weights.msgpack").unlink()
    assert command("train", "--epochs 4 --out run --resume")[1] is None
    assert snapshot("run") == before
    Path("run/metrics.csv").unlink()
    assert "metrics.csv" in command("train", "--epochs 4 --out run --resume")[1]


def test_every_optimizer_trains_and_logs_conflicts(command):
    arguments = f"--optimizer {','.join(OPTIMIZERS)} --momentum 0.5 --weight-decay 1e-4 --epochs 3"
    assert command("train", f"{arguments} --out sweep")[1] is None
    finals = [rows(path)[-1] for path in Path("sweep").glob("*/metrics.csv")]
    assert len(finals) == len(rows("sweep/summary.csv")) == len(OPTIMIZERS)
    assert all(float(row["test_accuracy"]) > 0.8 for row in finals)
    assert all(0 < float(row["conflict_rate"]) < 1 for row in finals)


def test_divergence_stops_one_run_and_spares_the_rest(command, monkeypatch):
    _, error = command("train", "--lr 1e9 --out alone")
    assert "diverged" in error
    assert len(rows("alone/metrics.csv")) == 1
    assert "did not finish" in command("predict", "alone images.npy")[1]

    monkeypatch.setattr("joblib.cpu_count", lambda: 2)  # so that the two runs share a group
    assert command("train", "--lr 1e9,0.2 --epochs 3 --out sweep")[1] is None
    diverged, finished = rows("sweep/summary.csv")
    assert (diverged["diverged"], finished["diverged"]) == ("1", "0")
    assert float(finished["test_accuracy"]) > 0.8
    assert Path("sweep/comparison.png").exists()

    output, _ = command("train", "--lr 1e9,0.2,0.1 --epochs 3 --out sweep --resume")
    assert output.count("epoch") == output.count("lr=0.1 seed=0") == 3


def test_own_data_and_a_change_in_it(command):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 200)
    x = np.uint8(rng.integers(0, 50, (200, 9, 11, 3)) + 200 * np.eye(3)[y][:, None, None])
    np.savez("own.npz", x_train=x[:160], y_train=y[:160], x_test=x[160:], y_test=y[160:])
    arguments = "--dataset own.npz --epochs 3 --augment --bf16 --groups layer --out run"
    assert command("train", arguments)[1] is None
    assert np.array_equal(Predictor("run").probabilities(x).argmax(axis=1), y)
    np.savez("own.npz", x_train=x[40:], y_train=y[40:], x_test=x[:40], y_test=y[:40])
    assert "crc32" in command("train", f"{arguments} --resume")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--optimizer adam", "--optimizer must be one of"),
        ("--model vgg", "--model must be one of"),
        ("--dataset minst", "unknown data set"),
        ("--dataset mnist --data-dir nowhere", "no such folder"),
        ("--lr fast", "--lr takes values"),
        ("--lr 0,2", "--lr must be a positive number"),
        ("--lr nan", "--lr must be a positive number"),
        ("--seed -1", "--seed must be"),
        ("--epochs 0", "--epochs must be"),
        ("--epochs many", "--epochs"),
        ("--epoch 3", "--epoch"),
        ("--smoothing 2", "--smoothing must be"),
        ("--optimizer adamw --momentum 0.9", "--momentum does not apply to adamw"),
        ("--optimizer auto-sgd --lr 0.1", "--lr does not apply"),
        ("--optimizer auto-sgd --epochs 1 --batch-size 500", "total_steps"),
        ("--batch-size 5000", "digits: --batch-size 5000 is more than its 1437"),
        ("--model resnet18 --batch-size 1", "batch norm"),
        ("--resume", "needs --out"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(command, tmp_path, arguments, message):
    _, error = command("train", arguments)
    assert message in error
    assert "\n" not in error
    assert not any(tmp_path.iterdir())
