"""The docs' code runs, their links lead somewhere, and every public name and option is in them."""

import inspect
import re
import runpy
from dataclasses import fields
from pathlib import Path

import pytest

import lamella
from lamella import losses, nn, ops, optim
from lamella.cli import app_for
from lamella.recipes.options import Options
from tests.readers.sample import as_csv

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
FIRST_READ = ("README.md", "tutorial.md", "building-blocks.md", "export.md")
CODE = {
    path.name: blocks for path, text in PAGES.items() if (blocks := re.findall(r"```(python|sh)\n(.*?)```", text, re.S))
}


@pytest.mark.parametrize(
    "page", [pytest.param(page, marks=[] if page in FIRST_READ else pytest.mark.slow) for page in CODE]
)
def test_code_blocks_run(page, cli):
    Path("houses.csv").write_text(as_csv(), encoding="utf-8")
    runpy.run_path(str(ROOT / "examples/data/customers.py"))
    customers = Path("customers.csv")  # Explaining every one of its rows would take a minute.
    customers.write_text("".join(customers.read_text("utf-8").splitlines(keepends=True)[:400]), "utf-8")
    namespace = {}
    for language, code in CODE[page]:
        if language == "python":
            exec(code, namespace)
        else:
            for command in code.splitlines():
                cli(command.removeprefix("lamella "))


def test_links():
    for path, text in PAGES.items():
        prose = re.sub(r"```.*?```|`.*?`", "", text, flags=re.S)
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            linked = (path.parent / target).resolve() if target else path
            assert linked.exists(), f"{path.name} links to {target}"
            headings = re.findall(r"^#+ (.*)", PAGES.get(linked, ""), re.M)
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert anchor in ("", *anchors), f"{path.name} links to {target}#{anchor}"


def test_every_public_name_and_option_is_documented():
    commands = app_for([]).commands.values()
    flags = [name for command in commands for option in command.params for name in option.opts if name.startswith("--")]
    names = [name for module in (lamella, nn, losses, optim, ops) for name in module.__all__]
    words = set(re.findall(r"--[\w-]+|\w+", " ".join(PAGES.values())))
    assert {*flags, *names, *(field.name for field in fields(Options))} - words == set()


def test_help_explains_every_public_class_function_and_method():
    modules = (lamella, nn, losses, optim, ops, lamella.autograd)
    things = [getattr(module, name) for module in modules for name in module.__all__]
    members = [
        getattr(kind, name, None) for kind in things if isinstance(kind, type) for name in dir(kind) if name[0] != "_"
    ]
    ours = [m for m in members if getattr(getattr(m, "fget", m), "__module__", "").startswith("lamella")]
    assert [thing for thing in things + ours if not inspect.getdoc(thing)] == []
    for estimator in (lamella.MLPClassifier, lamella.MLPRegressor):
        assert set(re.findall(r"^ +(\w+): ", estimator.__doc__, re.M)) == set(estimator().get_params())
