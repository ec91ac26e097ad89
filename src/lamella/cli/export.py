"""`lamella export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from lamella.cli import options as shared
from lamella.cli.printing import note
from lamella.formats.atomic import require_writable
from lamella.formats.kinds import ONNX
from lamella.model.storage import read_model


def export(model_file: shared.ModelFile, out: Annotated[Path, Argument(metavar="FILE.onnx")]) -> None:
    """Write the model, with its encoding and all its networks, as one ONNX graph."""
    require_writable(out, ONNX, [model_file])
    model = read_model(model_file)
    from lamella.model.export import export_model

    export_model(model, out)
    note(f"Wrote {out}")
