"""Users' text stays text in C. The tests of whole exports are in tests/model/export."""

import shutil
import subprocess

import pytest

from lamella.formats.c.text import in_comment, string

AWKWARD = ['say "hi"\\', "*/ int x; /*", "??/", "é1\n%s"]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_compiler_reads_back_each_string_and_skips_each_comment(tmp_path):
    lines = [f"/* {in_comment(text)} */ fputs({string(text)}, stdout);" for text in AWKWARD]
    (tmp_path / "a.c").write_text("\n".join(["#include <stdio.h>", "int main(void) {", *lines, "}"]), "utf-8")
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "a.c", "-o", "a"], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "a").decode() == "".join(AWKWARD)
