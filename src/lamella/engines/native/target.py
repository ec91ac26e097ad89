"""The instruction sets that code is generated for."""

import functools
import os
from dataclasses import dataclass, replace

from lamella.checks import check_choice
from lamella.engines.session import EngineUnavailableError


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    lanes: int  # float32 values in a vector register
    accumulators: int  # registers that a matrix tile may fill with sums
    widest: int  # most vectors across a tile
    features: tuple[str, ...]

    def with_bfloat16(self) -> "Target":
        return replace(self, features=(*self.features, _BFLOAT16))


_BFLOAT16 = "avx512bf16"
_FASTER_IN_BFLOAT16 = {"znver5"}  # The processors, by LLVM's names, on which it has been measured to be faster.
_AVX2 = ("avx2", "fma")
_AVX512 = (*_AVX2, "avx512f", "avx512vl", "avx512bw", "avx512dq", "prfchw")
TARGETS = {
    target.name: target
    for target in (  # best first
        Target("avx512", "x86_64", 16, 24, 4, _AVX512),
        Target("avx2", "x86_64", 8, 12, 2, _AVX2),
        Target("sse2", "x86_64", 4, 8, 2, ()),
        Target("neon", "aarch64", 4, 20, 4, ()),
    )
}
_ARCHITECTURES = {"arm64": "aarch64"}


@functools.cache
def supported_targets() -> tuple[Target, ...]:
    """The targets that this CPU runs, best first."""
    try:
        from llvmlite import binding

        binding.check_jit_execution()
    except (ImportError, OSError) as error:
        raise EngineUnavailableError(f"LLVM cannot generate code here: {error}") from error
    machine = binding.get_process_triple().partition("-")[0]  # Under emulation, the process is not the machine's kind.
    found = [t for t in TARGETS.values() if t.architecture == _ARCHITECTURES.get(machine, machine)]
    if not found:
        raise EngineUnavailableError(f"Lamella generates no code for {machine} processors.")
    return tuple(t for t in found if all(binding.get_host_cpu_features().get(f) for f in t.features))


def host_target() -> Target:
    """The best target for this CPU, or the one that LAMELLA_TARGET names."""
    supported = {target.name: target for target in supported_targets()}
    return check_choice("LAMELLA_TARGET", os.environ.get("LAMELLA_TARGET") or next(iter(supported)), supported)


@functools.cache
def _host() -> tuple[str, dict[str, bool]]:
    """The processor's name and features, as LLVM knows them."""
    from llvmlite import binding

    return binding.get_host_cpu_name(), binding.get_host_cpu_features()


def has_bfloat16(target: Target) -> bool:
    """Whether code for `target` can multiply in bfloat16 on this CPU."""
    return target.name == "avx512" and bool(_host()[1].get(_BFLOAT16))


def gains_from_bfloat16(target: Target) -> bool:
    return has_bfloat16(target) and _host()[0] in _FASTER_IN_BFLOAT16
