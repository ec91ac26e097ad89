"""Memory that a matrix product asks for while it multiplies, so that nothing waits for it later."""

from dataclasses import dataclass

from lamella.engines.native.codegen.builder import Int, Value
from lamella.engines.native.plan.layout import ceil_div

CACHE_LINE = 64  # bytes


@dataclass(frozen=True)
class Stream:
    """`size` bytes, to be fetched over the `length` passes of an inner loop."""

    start: Value
    size: int
    length: int
    write: bool = False
    level: int = 1


def fetch(streams: list[Stream], position: Int) -> None:
    """Each stream's share for one pass of the loop."""
    for stream in streams:
        stride = ceil_div(stream.size, stream.length)
        for offset in range(0, min(stride, 2 * CACHE_LINE), CACHE_LINE):
            place = stream.start.at(position * stride, "i8").at(offset, "i8")
            place.code.prefetch(place, stream.level, stream.write)
