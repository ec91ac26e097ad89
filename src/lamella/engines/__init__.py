"""The interpreters that run a traced step, and the choice between them."""

from lamella.engines.choice import Placement
from lamella.engines.session import Arrays, EngineUnavailableError, Session

__all__ = ["Arrays", "EngineUnavailableError", "Placement", "Session"]
