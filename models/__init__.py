"""Flax Linen models. Each maps a batch of NHWC images to float32 logits."""

from models.mlp import MLP
from models.resnet import ResNet18

__all__ = ["MLP", "ResNet18"]
