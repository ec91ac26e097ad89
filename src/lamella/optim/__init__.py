"""Optimisers and schedules for their rate."""

from lamella.optim import schedules
from lamella.optim.adam import Adam, AdamW
from lamella.optim.base import Group, Optimizer, State
from lamella.optim.muon import Muon
from lamella.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Group", "Muon", "Optimizer", "State", "schedules"]
