"""The interpreters that run a traced step, and the choice between them."""

from lamella.engines.choice import Placement
from lamella.engines.session import Arrays, EngineUnavailableError, EpochStates, Session

__all__ = ["Arrays", "EngineUnavailableError", "EpochStates", "Placement", "Session"]
