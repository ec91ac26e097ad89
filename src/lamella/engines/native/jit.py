"""LLVM IR text to machine code."""

import ctypes
import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Sequence

import llvmlite
import numpy as np
from llvmlite import binding as llvm

from lamella.engines.native.target import Target

_RUN = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
_SHUFFLE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
LOCK = threading.RLock()
if sys.platform != "win32":  # a child must not inherit LLVM in mid-compile
    os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)


def optimised(text: str, machine: llvm.TargetMachine, context: llvm.ContextRef) -> llvm.ModuleRef:
    """The builder has done the hoisting and the vectors, so a few quick passes are enough."""
    module = llvm.parse_assembly(text, context)
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module


def _machine(target: Target) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = ",".join(f"+{feature}" for feature in target.features)
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(features=features, opt=2, jit=True)


def toolchain() -> str:
    """What decides the machine code, apart from the text and the target."""
    return f"{llvmlite.__version__} {llvm.llvm_version_info} {llvm.get_process_triple()}"


def object_files(units: Sequence[str], target: Target) -> list[bytes]:
    files = []
    with LOCK, llvm.create_context() as context, _machine(target) as machine:
        for text in units:
            with optimised(text, machine, context) as module:
                files.append(machine.emit_object(module))
    return files


class MachineCode:
    """Owns the memory that `run(job, thread, scratch)` lives in."""

    def __init__(self, files: Sequence[bytes], target: Target, kernels: Sequence[str] = ()) -> None:
        with LOCK:
            context = llvm.create_context()
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", context), _machine(target))
            weakref.finalize(self, _close, self._engine, context, files).atexit = False
            for file in files:
                self._engine.add_object_file(llvm.ObjectFileRef.from_data(file))
            self._engine.finalize_object()
            self.run = _RUN(self.address("run"))
            self.kernels = np.array([self.address(name) for name in kernels], np.uint64)

    @functools.cached_property
    def shuffle(self) -> Callable[..., None]:
        """`shuffle(order, draws, count, last)`, which the module of every step has."""
        with LOCK:
            return _SHUFFLE(self.address("shuffle"))

    def address(self, function: str) -> int:
        return self._engine.get_function_address(function)


def _close(engine: llvm.ExecutionEngine, context: llvm.ContextRef, files: Sequence[bytes]) -> None:
    """The engine reads `files` where they lie, so they must live until now."""
    engine.close()  # before the context that its module lives in
    context.close()
