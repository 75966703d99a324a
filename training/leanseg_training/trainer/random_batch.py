"""Random tensors with one entry for each image of a batch."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional


@cache
def _get_bicubic_matrix(size: int, cell_count: int, device: torch.device) -> Tensor:
    """Return bicubic enlargement along one axis as a matrix, which is much faster than `interpolate`."""
    identity = torch.eye(cell_count, device=device)[None, None]
    return functional.interpolate(identity, (size, cell_count), mode="bicubic", align_corners=True)[0, 0]


@dataclass(frozen=True)
class RandomBatch:
    """Draws tensors that broadcast over [image, channel, row, column].

    No shape depends on a drawn value, so a CUDA graph can capture every method.
    """

    image_count: int
    device: torch.device

    def draw_uniform(self, low: float, high: float, channel_count: int = 1) -> Tensor:
        return torch.empty(self.image_count, channel_count, 1, 1, device=self.device).uniform_(low, high)

    def draw_normal(self, deviation: float, channel_count: int = 1) -> Tensor:
        return torch.randn(self.image_count, channel_count, 1, 1, device=self.device) * deviation

    def draw_flags(self, probability: float) -> Tensor:
        return self.draw_uniform(0, 1) < probability

    def draw_smooth_field(self, size: int, cell_count: int, channel_count: int = 1) -> Tensor:
        """Enlarge Gaussian noise of `cell_count` x `cell_count` values to `size` x `size` pixels."""
        matrix = _get_bicubic_matrix(size, cell_count, self.device)
        noise = torch.randn(self.image_count, channel_count, cell_count, cell_count, device=self.device)
        return matrix @ noise @ matrix.T
