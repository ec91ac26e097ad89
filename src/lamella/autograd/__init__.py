"""Reverse-mode differentiation over the operations in `lamella.ops`."""

from lamella.autograd.tensor import Tensor

__all__ = ["Tensor"]
