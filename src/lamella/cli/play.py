"""`lamella play`."""

import contextlib
import socket
import threading
import webbrowser
from typing import Annotated

import click

from lamella.cli.signatures import Option

_PORTS = click.IntRange(0, 65535)
_USUAL_PORT = 8765  # A saved address then works again another day.


def _listening(port: int | None) -> socket.socket:
    """On the loopback address, which no other machine can reach."""
    try:
        return socket.create_server(("127.0.0.1", _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listening(0)
        raise OSError(f"Port {port} cannot be used: {error.strerror}. --port 0 takes a free one.") from error


def play(
    port: Annotated[
        int | None, Option(f"0 takes a free one. By default, {_USUAL_PORT} if that is free.", type=_PORTS)
    ] = None,
    no_browser: Annotated[bool, Option("Only print the address.")] = False,
) -> None:
    """Train a small network in the browser: change something, and watch."""
    from lamella.playground.experiment import warm_up
    from lamella.playground.server import server_on

    with _listening(port) as listener, server_on(listener) as server:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        print(address, "The playground is at that address. Ctrl-C ends it.", sep="\n", flush=True)
        threading.Thread(target=warm_up, daemon=True).start()
        if not no_browser:
            # A browser that runs in the terminal would not return until it is closed.
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()
