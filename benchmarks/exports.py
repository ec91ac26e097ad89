"""One row in exported C beside ONNX Runtime, and the C's size on a Cortex-M4: python -m benchmarks.exports

It needs cc and arm-none-eabi-gcc with newlib. C is timed in a loop of its own, and ONNX Runtime from Python.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

import lamella
from benchmarks.speed.timing import header, row, seconds
from lamella import nn

CALLS = 20_000
CORTEX_M4 = "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -Os"
LOOP = """
#include "m.h"
{type} x[8] = {{0.1, -0.4, 1.2, 0.3, -1, 0.8, 0, 2}}, y[4];
int main(void) {{
    for (int i = 0; i < {calls}; i++)
        m_predict({arguments});
}}
"""


def shell(command, folder):
    return subprocess.check_output(command, shell=True, cwd=folder, text=True)


def measure(name, model, folder):
    is_bare = isinstance(model, nn.Layer)
    for suffix in ("c", "onnx"):
        lamella.export(model, folder / f"m.{suffix}", (8,))
    c_type, arguments = ("float", "x, y") if is_bare else ("double", "x, 0, y")
    (folder / "main.c").write_text(LOOP.format(type=c_type, arguments=arguments, calls=CALLS))
    shell("cc -O3 -march=native m.c main.c -lm", folder)
    in_c = min(seconds(lambda: subprocess.run([folder / "a.out"], check=True)) for _ in range(3)) / CALLS
    session = onnxruntime.InferenceSession(folder / "m.onnx")
    inputs = {"X": np.ones((1, 8), "f" if is_bare else "d")}
    in_onnx = min(seconds(lambda: session.run(None, inputs), CALLS // 10) for _ in range(3))
    # Linked with no start-up code, the program is the model and the parts of the C library that it calls.
    linking = "-nostartfiles --specs=nano.specs -Wl,--gc-sections,-e,m_predict -lm"
    shell(f"arm-none-eabi-gcc {CORTEX_M4} -fstack-usage -c m.c && arm-none-eabi-gcc {CORTEX_M4} m.o {linking}", folder)
    code, data, zeroed = map(int, shell("arm-none-eabi-size a.out", folder).split()[6:9])
    stack = sum(int(line.split()[1]) for line in (folder / "m.su").read_text().splitlines())
    row(name, f"{1e6 * in_c:.1f}", f"{1e6 * in_onnx:.1f}", f"{code + data:,}", f"{stack + data + zeroed:,}")


def main(folder):
    X = np.random.default_rng(0).standard_normal((1000, 8))
    y = X[:, :4].argmax(axis=1)
    bare = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 4), nn.Softmax())
    header("Model", "C, µs", "ONNX Runtime, µs", "Flash, bytes", "RAM, bytes")
    measure("A bare 8-32-32-4 network", bare, folder)
    measure("A classifier with one 32-32 member", lamella.MLPClassifier((32, 32), n_members=1).fit(X, y), folder)
    measure("The default classifier", lamella.MLPClassifier(random_state=0).fit(X, y), folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
