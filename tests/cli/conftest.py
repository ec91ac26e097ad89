import json
import sys
from types import SimpleNamespace

import pytest

from lamella.cli import main


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Run the command in a scratch folder. Gives its exit code, output and notes."""
    monkeypatch.chdir(tmp_path)

    def run(command, code=0):
        monkeypatch.setattr(
            sys, "argv", ["lamella", *(command.split() if isinstance(command, str) else command)]
        )
        with pytest.raises(SystemExit) as exited:
            main()
        out, err = capsys.readouterr()
        assert exited.value.code == code, err
        return SimpleNamespace(
            out=out, err=err, json=json.loads(out) if "--json" in command and not code else None
        )

    return run
