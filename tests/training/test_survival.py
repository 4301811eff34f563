"""Kills, changes of device count, and two real processes."""

import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import chex
import numpy as np
import pytest

from training.run_folder import RunFolder

ROOT = Path(__file__).parents[2]
RUN = "--epochs 4 --batch-size 128 --lr 0.1 --momentum 0.9 --augment --checkpoint-seconds 0"

# Dies without any clean-up just before a rename, which is how every file and checkpoint lands.
KILLER = """
import os, runpy, sys
import jax
jax.config.update("jax_disable_most_optimizations", True)
target = sys.argv.pop(1)
def hook(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(target):
        os._exit(9)
sys.addaudithook(hook)
runpy.run_module("train", run_name="__main__")
"""


def start(*arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "JAX_PLATFORMS": "cpu"}
    return subprocess.Popen(
        [sys.executable, *arguments], env=environment, stdout=subprocess.PIPE, text=True
    )


def outcome(name):
    folder = RunFolder(Path(name))
    return np.array([row[:-1] for row in folder.read_metrics()]), folder.read_weights()


class Interrupt(BaseException):
    pass


def interrupt_after(command, monkeypatch, epoch, arguments):
    def stop(self, settings, row):
        if row.epoch == epoch:
            raise Interrupt

    with monkeypatch.context() as patch:
        patch.setattr("training.display.Display.epoch", stop)
        with pytest.raises(Interrupt):
            command("train", arguments)


def test_killed_again_and_again_ends_bit_for_bit(monkeypatch, tmp_path):
    def train(out, kill_at):
        process = start("-c", KILLER, kill_at, *shlex.split(f"{RUN} --out {out} --resume"))
        return process.communicate(timeout=200)[0], process.returncode

    monkeypatch.chdir(tmp_path)
    assert train("whole", "never")[1] == 0
    for target in ("config.json", "checkpoints/1", "weights.msgpack"):
        assert train("broken", target)[1] == 9
    output, status = train("broken", "never")
    assert status == 0
    assert "epoch 1/4" not in output
    chex.assert_trees_all_equal(outcome("broken"), outcome("whole"))


@pytest.mark.cpu
def test_a_checkpoint_moves_between_device_counts(command, monkeypatch, use_devices):
    command("train", f"{RUN} --out one")
    use_devices(8)
    interrupt_after(command, monkeypatch, 1, f"{RUN} --out moved")
    with Path("moved/metrics.csv").open("a") as file:
        file.write("2,0.5")  # as a full disk leaves it
    use_devices(2)
    output, _ = command("train", f"{RUN} --out moved --resume")
    assert output.count("epoch") == 3
    chex.assert_trees_all_close(outcome("moved"), outcome("one"), atol=1e-4)


def test_two_processes_go_on_from_one_and_match_it(command, monkeypatch):
    command("train", f"{RUN} --out one")
    interrupt_after(command, monkeypatch, 1, f"{RUN} --out two")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", f"127.0.0.1:{port}")
    cluster = f"{RUN} --out two --resume --coordinator 127.0.0.1:{port} --num-processes 2"
    processes = [start("-m", "train", *shlex.split(f"{cluster} --process-id {i}")) for i in (0, 1)]
    try:
        outputs = [process.communicate(timeout=200)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    assert [output.count("epoch") for output in outputs] == [3, 0]
    chex.assert_trees_all_close(outcome("two"), outcome("one"), atol=1e-4)
