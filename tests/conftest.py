import os
import runpy
import shlex

import jax
import pytest
from hypothesis import settings

# Tests of sharding need several devices. The trainer's tests narrow this to the ones they want.
jax.config.update("jax_num_cpu_devices", 8)
jax.config.update("jax_platforms", os.environ.get("JAX_PLATFORMS", "cpu"))
jax.config.update("jax_default_matmul_precision", "highest")  # a GPU rounds the inputs otherwise
jax.config.update("jax_disable_most_optimizations", True)  # compilation is most of the time here

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture
def use_devices(monkeypatch):
    """Makes the trainer see only the first few devices. One, until it is called."""

    def use(count):
        mesh = jax.sharding.Mesh(jax.devices()[:count], ("batch",))
        monkeypatch.setattr("training.devices.all_devices", lambda: mesh)

    use(1)
    return use


@pytest.fixture
def command(monkeypatch, capsys, tmp_path, use_devices):
    """Runs a module as a command in a scratch folder. Returns its output and its error, if any."""
    monkeypatch.chdir(tmp_path)

    def run(module, arguments):
        monkeypatch.setattr("sys.argv", [module, *shlex.split(arguments)])
        with pytest.raises(SystemExit) as stop:
            runpy.run_module(module, run_name="__main__")
        return capsys.readouterr().out, stop.value.code

    return run
