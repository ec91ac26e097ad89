"""The page's server. Each tab has a run of its own, which trains only while that tab asks for more."""

import secrets
import socket
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Generic, TypeVar

from flask import Flask, Response, abort, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server
from werkzeug.utils import secure_filename

import lamella
from lamella.engines import EngineUnavailableError
from lamella.playground import advice, pictures
from lamella.playground.by_hand import one_step
from lamella.playground.experiment import Experiment
from lamella.playground.lessons import LESSONS
from lamella.playground.program import program_for
from lamella.playground.settings import CONTROLS, Settings
from lamella.playground.tables import Columns
from lamella.temporary_files import scratch_path

T = TypeVar("T")

MOST_BYTES = 20 * 2**20  # of a table's file
_MOST_RUNS = 32
_MOST_TABLES = 8
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Shelf(Generic[T]):
    """The last few things that were used, under keys that nobody can guess."""

    def __init__(self, most: int, if_gone: str) -> None:
        self._most = most
        self._if_gone = if_gone
        self._items: OrderedDict[str, tuple[T, threading.Lock]] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, item: T, name: str = "") -> str:
        key = secrets.token_hex(8) + name
        with self._lock:
            self._items[key] = item, threading.Lock()
            if len(self._items) > self._most:
                self._items.popitem(last=False)
        return key

    def drop(self, key: str) -> None:
        with self._lock:
            self._items.pop(key, None)

    @contextmanager
    def using(self, key: str) -> Iterator[T]:
        """One request at a time may use a thing."""
        with self._lock:
            if key not in self._items:
                abort(410, self._if_gone)
            self._items.move_to_end(key)
            item, lock = self._items[key]
        with lock:
            yield item


@contextmanager
def _scratch_file(name: str) -> Iterator[Path]:
    with scratch_path(Path(tempfile.gettempdir()), "lamella-") as folder:
        folder.mkdir(mode=0o700)
        yield folder / name


def _frame(experiment: Experiment) -> dict[str, object]:
    return pictures.frame(experiment) | {"findings": advice.findings(experiment)}


def _guarded_app() -> Flask:
    """A page of another site may send requests here, or have its own name point here. Both are refused."""
    app = Flask(__name__)
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=MOST_BYTES)
    app.json.sort_keys = False  # type: ignore[attr-defined]

    @app.before_request
    def refuse_other_sites() -> None:
        own = f"http://{request.host}"
        is_from_here = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        if not is_from_here or request.headers.get("Origin", own) != own:
            abort(403, "The playground answers only its own page. Type its address into the browser.")

    @app.after_request
    def with_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> ResponseReturnValue:
        too_large = f"The playground opens files of up to {MOST_BYTES // 2**20} MB."
        return {"error": too_large if error.code == 413 else error.description}, error.code or 400

    for kind in (ValueError, TypeError, MemoryError, EngineUnavailableError):
        app.register_error_handler(kind, lambda error: ({"error": str(error)}, 400))
    return app


def create_app() -> Flask:
    app = _guarded_app()
    runs: Shelf[Experiment] = Shelf(_MOST_RUNS, "This run is no longer kept. Press Reset to start it again.")
    tables: Shelf[Columns] = Shelf(_MOST_TABLES, "No table is open. Open one, or choose another problem.")

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/form")
    def form() -> ResponseReturnValue:
        return {"controls": CONTROLS, "defaults": asdict(Settings()), "lessons": LESSONS, "most_bytes": MOST_BYTES}

    @app.post("/tables")
    def open_table() -> ResponseReturnValue:
        name = request.args.get("name", "table")[-200:]
        with _scratch_file(secure_filename(name) or "table") as path:
            path.write_bytes(request.get_data())
            return {"table": tables.add(Columns.read(path), f"/{name}")}

    @app.get("/tables")
    def describe_table() -> ResponseReturnValue:
        with tables.using(request.args.get("table", "")) as columns:
            return {
                "numbers": list(columns.numbers),
                "targets": list(columns.targets),
                "classes": list(columns.classes),
            }

    @app.post("/runs")
    def start() -> ResponseReturnValue:
        settings = Settings().changed(request.get_json())
        with tables.using(settings.table) if settings.data == "table" else nullcontext() as columns:
            experiment = Experiment(settings, columns)
        return {"run": runs.add(experiment), "scene": pictures.scene(experiment.data), "frame": _frame(experiment)}

    @app.post("/runs/<key>/<any(step, play):how>")
    def advance(key: str, how: str) -> ResponseReturnValue:
        with runs.using(key) as experiment:
            experiment.advance(experiment.paced_epochs() if how == "play" else 1)
            return _frame(experiment)

    @app.post("/runs/<key>/close")
    def close(key: str) -> ResponseReturnValue:
        runs.drop(key)
        return {}

    @app.get("/runs/<key>/by-hand")
    def by_hand(key: str) -> ResponseReturnValue:
        with runs.using(key) as experiment:
            return one_step(experiment, request.args.get("row", 0, int) - 1)

    @app.get("/runs/<key>/playground.py")
    def program(key: str) -> Response:
        with runs.using(key) as experiment:
            return Response(program_for(experiment), mimetype="text/plain")

    @app.get("/runs/<key>/playground.lamella")
    def model(key: str) -> Response:
        with runs.using(key) as experiment, _scratch_file("model.lamella") as path:
            lamella.save(experiment.model(), path)
            return Response(path.read_bytes(), mimetype="application/octet-stream")

    return app


class _Quiet(WSGIRequestHandler):
    def log_request(self, *_: object) -> None:
        """A run makes many requests a second."""


def server_on(listener: socket.socket) -> BaseWSGIServer:
    host, port = listener.getsockname()
    return make_server(host, port, create_app(), threaded=True, request_handler=_Quiet, fd=listener.fileno())
