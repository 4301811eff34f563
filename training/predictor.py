"""Loads a finished run and predicts with it."""

from pathlib import Path

import jax
import numpy as np

from training.classification import build_model, evaluation_batch_size, input_range, to_inputs
from training.errors import UserError
from training.run_folder import RunFolder


class Predictor:
    """The trained model of a run folder. `model` and `variables` are plain Linen."""

    def __init__(self, run: str | Path) -> None:
        folder = RunFolder(Path(run))
        self.settings, data = folder.read_config()
        self.image_shape = tuple(data["image_shape"])
        self._input_range = data["input_range"]
        self.model = build_model(self.settings, data["num_classes"])
        self.variables = jax.device_put(folder.read_weights())
        self._apply = jax.jit(lambda variables, x: self.model.apply(variables, to_inputs(x)))

    def probabilities(self, images: np.ndarray) -> np.ndarray:
        """Returns each class's probability for NHWC images: uint8, or floats as in training."""
        if images.shape[1:] != self.image_shape or not len(images):
            wanted = ", ".join(map(str, self.image_shape))
            raise UserError(f"the images have shape {images.shape}; the run needs (N, {wanted})")
        if images.dtype != np.uint8 and images.dtype.kind != "f":
            raise UserError(f"the images are {images.dtype}; the run needs uint8 or floats")
        self._check_scale(images)
        size = evaluation_batch_size(self.settings, self.image_shape)
        batches = np.split(images, range(size, len(images), size))
        logits = np.concatenate([self._apply(self.variables, batch) for batch in batches])
        return np.asarray(jax.nn.softmax(logits))

    def _check_scale(self, images: np.ndarray) -> None:
        """Refuses images that were clearly not prepared as the training images were."""
        (low, high), (seen_low, seen_high) = self._input_range, input_range(images)
        margin = (high - low) / 2
        lacks_normalising = images.dtype == np.uint8 and (low < -0.5 or high > 1.5)
        is_faint = 0 < seen_high - seen_low < (high - low) / 100
        if (
            lacks_normalising
            or is_faint
            or not low - margin <= seen_low <= seen_high <= high + margin
        ):
            raise UserError(
                f"the images are {images.dtype} from {images.min():g} to {images.max():g}; the run "
                f"was trained on values from {low:g} to {high:g}: scale them the same way"
            )
