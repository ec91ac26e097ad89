"""The machine's peak rate of float32 multiply-adds, on all the cores in use."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from lamella.engines.native.codegen.builder import Code, Variable
from lamella.engines.native.jit import MachineCode, object_files
from lamella.engines.native.target import host_target
from lamella.resources import thread_limit

CHAINS, ROUNDS = 12, 10_000_000  # independent sums: enough to hide an instruction's latency


def peak_flops() -> float:
    target, threads = host_target(), thread_limit(None)
    code = Code(target.lanes)
    memory = code.parameter("ptr", "memory")
    factor, sums = code.load(memory, 1), Variable(code.load(memory, CHAINS))
    with code.loop(0, ROUNDS):
        sums.set(code.fma(factor, sums.get(), factor))
    code.store(sums.get(), memory)
    head = 'define void @run(ptr %memory, i64, ptr) "min-legal-vector-width"="512" {'
    machine = MachineCode(object_files(["\n".join([*code.declarations, head, code.text(), "}"])], target), target)

    def seconds(_):
        space = np.zeros(1024, np.float32)
        began = time.perf_counter()
        machine.run(-(-space.ctypes.data // 64) * 64, 0, None)
        return time.perf_counter() - began

    with ThreadPoolExecutor(threads) as pool:
        best = min(max(pool.map(seconds, range(threads))) for _ in range(5))
    return 2 * target.lanes * CHAINS * ROUNDS * threads / best
