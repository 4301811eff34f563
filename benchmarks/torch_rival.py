"""The paper's training, written plainly in PyTorch."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from training.data import Dataset


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _conv_norm(inputs, outputs, 3, stride),
            nn.ReLU(inplace=True),
            _conv_norm(outputs, outputs, 3, 1),
        )
        self.shortcut = nn.Identity() if stride == 1 else _conv_norm(inputs, outputs, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.body(x) + self.shortcut(x)).relu_()


def _conv_norm(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def build_model(name: str) -> nn.Module:
    """Returns the MNIST `mlp` or the CIFAR-10 `resnet18`."""
    if name == "mlp":
        hidden = [nn.Linear(784, 500), nn.ReLU(), nn.Linear(500, 200), nn.ReLU()]
        return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(200, 10))
    layers = [_conv_norm(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    for inputs, outputs in [(64, 64), (64, 128), (128, 256), (256, 512)]:
        layers += [_Block(inputs, outputs, outputs // inputs), _Block(outputs, outputs, 1)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10))


def training_loop(
    model: Callable[..., torch.Tensor],
    parameters: list[nn.Parameter],
    data: Dataset,
    batches: np.ndarray,
    lr: float,
) -> Callable[[], None]:
    """Returns a function that trains on `batches` as one AdaGCR epoch, and waits for the end."""
    device = parameters[0].device
    images = torch.tensor(data.x_train, device=device).permute(0, 3, 1, 2).contiguous()
    labels = torch.tensor(data.y_train, device=device).long()
    rows = torch.tensor(batches, device=device).long()
    optimizer = torch.optim.SGD(parameters, lr)

    def epoch() -> None:
        previous, conflicts = None, torch.zeros((), device=device)
        for batch in rows:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch] / 255), labels[batch]).backward()
            gradient = torch.cat([p.grad.flatten() for p in parameters if p.grad is not None])
            if previous is not None:
                conflicts += gradient @ previous < 0
            previous = gradient
            optimizer.step()
        optimizer.param_groups[0]["lr"] = lr * max(1e-3, 1 - 2 * conflicts.item() / len(rows))

    return epoch


def contestants(
    name: str, data: Dataset, batches: np.ndarray, lr: float, on_gpu: bool
) -> dict[str, Callable[[], None]]:
    """Returns the eager loop, and on a GPU the compiled one too."""
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high" if on_gpu else "highest")  # as JAX's default
    torch.backends.cudnn.benchmark = True
    loops = {}
    for label in ["PyTorch", "torch.compile"] if on_gpu else ["PyTorch"]:
        model = build_model(name).to("cuda" if on_gpu else "cpu")
        forward = model if label == "PyTorch" else torch.compile(model)
        loops[label] = training_loop(forward, list(model.parameters()), data, batches, lr)
    return loops
