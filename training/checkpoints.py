"""A run's latest state, kept by Orbax."""

from pathlib import Path

import jax
import orbax.checkpoint as ocp

from training.errors import UserError
from training.trainer import RunState


class Checkpoints:
    """Saves in the background, at epoch ends. A save that was cut short is never restored."""

    def __init__(self, run_path: Path, interval_seconds: int) -> None:
        policy = ocp.checkpoint_managers.ContinuousCheckpointingPolicy(
            minimum_interval_secs=interval_seconds
        )
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(1),
            save_decision_policy=policy,
            cleanup_tmp_directories=True,
        )
        self._manager = ocp.CheckpointManager(run_path.resolve() / "checkpoints", options=options)

    def restore(self, new: RunState) -> tuple[int, RunState]:
        """Returns the latest epoch and state, on the devices that `new` is on, or else `new`."""
        epoch = self._manager.latest_step()
        if epoch is None:
            return 0, new
        target = jax.tree.map(ocp.utils.to_shape_dtype_struct, new)
        try:
            return epoch, self._manager.restore(epoch, args=ocp.args.StandardRestore(target))
        except Exception as error:  # Orbax has no common error type
            raise UserError(
                f"{self._manager.directory} cannot be read; remove it to train this run again "
                f"from its start: {error}"
            ) from error

    def save(self, epoch: int, state: RunState, force: bool = False) -> None:
        """Saves if forced, or if the last save was long enough ago."""
        self._manager.save(epoch, args=ocp.args.StandardSave(state), force=force)

    def close(self) -> None:
        """Waits for a save that is under way."""
        self._manager.close()
