"""PyTorch modules for the layers that PyTorch lacks. Importing this file imports PyTorch."""

from typing import Any

import torch


class Residual(torch.nn.Sequential):  # type: ignore[misc]
    def forward(self, x: Any) -> Any:
        return x + super().forward(x)


class _Configured(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = settings


class Rescale(_Configured):
    def forward(self, x: Any) -> Any:
        return x * self.settings["factor"]


class Step(_Configured):
    def forward(self, x: Any) -> Any:
        return (x > 0).to(x.dtype) + (x - x.detach())  # the second term is zero, with a slope of 1


class NumericEmbedding(_Configured):
    def __init__(self, num_features: int, embedding_dim: int, bins: int) -> None:
        super().__init__(num_features=num_features, embedding_dim=embedding_dim, bins=bins)
        self.slope = torch.nn.Parameter(torch.zeros(num_features, embedding_dim))
        self.ramps = torch.nn.Parameter(torch.zeros(num_features, embedding_dim, bins))

    def forward(self, x: Any) -> Any:
        u, bins = x[:, :, None], self.settings["bins"]
        ramps = (bins * u - torch.arange(bins, device=x.device)).clamp(0, 1) - 0.5
        return (u - 0.5) * self.slope + torch.einsum("rck,cek->rce", ramps, self.ramps)


LAYERS = {module.__name__: module for module in (Rescale, Step, NumericEmbedding)}
