"""`lamella export`."""

from pathlib import Path
from typing import Annotated

from lamella.cli import options as shared
from lamella.cli.printing import note
from lamella.cli.signatures import Argument
from lamella.model import export as exports
from lamella.model.storage import read_model


def export(model_file: shared.ModelFile, out: Annotated[Path, Argument("FILE.onnx|FILE.c")]) -> None:
    """Write the model, with its encoding and all its networks, as one ONNX graph, or as C and a header."""
    exports.export(read_model(model_file), out)
    note(f"Wrote {out}" + (f" and {out.with_suffix('.h')}" if out.suffix.lower() == ".c" else ""))
