"""Optimisers and schedules for their rate."""

from typing import TYPE_CHECKING

from lamella.habits import no_attribute
from lamella.optim import schedules
from lamella.optim.adam import Adam, AdamW
from lamella.optim.base import Group, Optimizer, State
from lamella.optim.muon import Muon
from lamella.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Group", "Muon", "Optimizer", "State", "schedules"]

if not TYPE_CHECKING:  # A misspelt name then stays a type error.

    def __getattr__(name):
        raise no_attribute(f"module {__name__!r}", name)
