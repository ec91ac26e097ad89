"""The aarch64 code compiles anywhere. With qemu-user and a cross linker, it also runs."""

import shutil
import subprocess

import numpy as np
import pytest
from llvmlite import binding as llvm

from lamella import losses, nn, optim
from lamella.engines import Placement
from lamella.engines.native.codegen.module import Module
from lamella.engines.native.compile import without_arrays
from lamella.engines.native.jit import optimised
from lamella.engines.native.job import FIELDS
from lamella.engines.native.plan.layout import Geometry
from lamella.engines.native.plan.plan import Plan
from lamella.engines.native.target import TARGETS
from lamella.engines.scalars import StepScalars
from lamella.training.steps import TrainingStep
from tests.training.common import X, Y

BASE, BATCH = 0x10000000, 50
# A program with no C library: run the job at the start of `image`, then print the image and exit.
START = """
.section .image, "aw"
image: .incbin "before"
kernels: .quad {kernels}
.text
.global _start
_start:
  ldr x0, =image; ldr x1, =idle; str x1, [x0, #{yield_offset}]; mov x1, #0; ldr x2, ={scratch}; bl run
  mov x0, #1; ldr x1, =image; ldr x2, ={size}; mov x8, #64; svc 0
  mov x0, #0; mov x8, #93; svc 0
idle: ret
"""


def test_a_training_step_on_neon(tmp_path):
    net = nn.Sequential(nn.Linear(6, 150), nn.LayerNorm(150), nn.GELU(), nn.Dropout(0.2), nn.Linear(150, 3))
    step, data = (TrainingStep(net, losses.CrossEntropy(), optim.SGD(0.1, 0.9), None), {"x": X, "y": Y.astype("f")})
    program, order = step.program(data), np.arange(140)
    numbers = step.settings() | {"factor": 1, "seed": 1, "position": np.arange(3)}
    lifted = StepScalars(program)
    compiled, arrays = without_arrays(lifted.program)
    plan = Plan(compiled, Geometry(TARGETS["neon"], BATCH), 2)
    module = Module(plan)
    scalars = lifted.table(np.array([50, 50, 40]), numbers, np.dtype("f"))

    arena = np.zeros(plan.memory.scratch_start(plan.threads), "f")
    for name, value in (net.state_dict() | arrays).items():
        (buffer,) = plan.memory.states[name]
        buffer.layout.write(value, arena[buffer.offset :])
    image = bytearray(1024)

    def place(array):
        image.extend(bytes(-len(image) % 64))
        image.extend(array.tobytes())
        return BASE + len(image) - array.nbytes

    job = {
        "arena": place(arena),
        "order": place(order),
        "scalars": place(scalars),
    }
    tasks = module.tasks[2]
    job |= {"calls": place(tasks.calls), "task_starts": place(tasks.starts), "shares": place(tasks.shares)}
    job |= {"threads": 2, "phases": len(plan.phases)}
    job |= {"counters": place(np.zeros(4096)), "yield": 0, "columns": scalars.shape[1], "rows": 140}
    job |= {"batch": BATCH, "starts": place(np.array([0, 50, 100, 140])), "first_step": 0, "steps": 3}
    arrays = [place(data[name]) for name in plan.inputs] + [place(np.zeros(3)) for _ in plan.outputs]
    job["kernels"] = place(np.zeros(0))  # The linker writes their addresses after the image.
    words = np.array([*(job[field] for field in FIELDS), *arrays]).tobytes()
    image[: len(words)] = words
    start = START.format(
        size=len(image),
        kernels=", ".join(module.kernels),
        yield_offset=8 * list(FIELDS).index("yield"),
        scratch=job["arena"] + 4 * plan.memory.scratch_start(0),
    )

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine(opt=2, codemodel="small")
    units = [optimised(text, machine, None) for text in module.units]
    assert any("fmla" in machine.emit_assembly(unit.clone()) for unit in units)
    if not (shutil.which("qemu-aarch64") and shutil.which("aarch64-linux-gnu-ld")):
        pytest.skip("compiled; running needs qemu-user and binutils-aarch64-linux-gnu")
    (tmp_path / "step.s").write_text(start)
    objects = [f"unit{number}.o" for number in range(len(units))]
    for name, unit in zip(objects, units, strict=True):
        (tmp_path / name).write_bytes(machine.emit_object(unit))
    (tmp_path / "before").write_bytes(image)
    subprocess.run(["aarch64-linux-gnu-as", "step.s", "-o", "step.o"], cwd=tmp_path, check=True)
    subprocess.run(
        ["aarch64-linux-gnu-ld", f"--section-start=.image={BASE:x}", "step.o", *objects], cwd=tmp_path, check=True
    )
    with (tmp_path / "image").open("wb") as printed:
        subprocess.run(["qemu-aarch64", "a.out"], cwd=tmp_path, check=True, stdout=printed, timeout=60)
    after = np.fromfile(tmp_path / "image", "f", offset=job["arena"] - BASE)

    reference = Placement("numpy").open(program, BATCH)
    reference.write(net.state_dict())
    reference.run(data, order, numbers)
    assert plan.threads == 2  # the code that claims tasks runs too, though on one thread
    for name in net.slots():
        (buffer,) = plan.memory.states[name]
        np.testing.assert_allclose(buffer.layout.read(after[buffer.offset :]), reference.snapshot()(name), atol=1e-5)
