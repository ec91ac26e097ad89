"""The interpreters that run a traced step, and the choice between them."""

from lamella.engines.choice import ENGINES, choose_engine, open_session
from lamella.engines.session import Arrays, EngineUnavailableError, Session
from lamella.engines.threads import thread_limit

__all__ = [
    "ENGINES",
    "Arrays",
    "EngineUnavailableError",
    "Session",
    "choose_engine",
    "open_session",
    "thread_limit",
]
