"""Generated code that copies many short runs of floats, between a caller's arrays and an arena, in one call.

`run(table, checked, done)` takes a table of words: the number of runs, and then for each its source, its destination
and its length. It first looks at the `checked` first runs. If they are finite, it copies every run, and stores 1 at
`done`.
"""

from collections.abc import Callable

from lamella.engines.native.codegen.builder import Code, Int, Value, Variable

_EXPONENT = 0x7F800000  # All these bits are set in an infinity and in NaN.


def _each_value(code: Code, table: Value, runs: Value, visit: Callable[[Value, Value, Int], None]) -> None:
    """`visit` gets each vector of a run and then each of its last few numbers, with the destination and the place."""
    with code.when(runs > 0), code.loop(0, runs) as run:
        entry = table.at(run * 3 + 1, "i64")
        source, destination = (code.load(entry.at(word, "i64"), kind="ptr", changing=True) for word in (0, 1))
        length = code.load(entry.at(2, "i64"), kind="i64", changing=True)
        whole = length // code.lanes * code.lanes
        with code.when(whole > 0), code.loop(0, whole, code.lanes) as at:
            visit(
                code.pinned("i32", [f"load {code.type('i32', True)}, {source.at(at)}, align 4"], True), destination, at
            )
        with code.when(length > whole), code.loop(whole, length) as at:
            visit(code.load(source.at(at), kind="i32", changing=True), destination, at)


def module_text(lanes: int, attributes: str) -> str:
    code = Code(lanes)
    table = code.parameter("ptr", "table")
    largest = Variable(code.splat(code.constant(0, "i32")))

    def check(bits: Value, destination: Value, at: Int) -> None:
        largest.set(code.intrinsic("smax", largest.get(), bits & _EXPONENT))

    def copy(bits: Value, destination: Value, at: Int) -> None:
        code.do(f"store {bits}, {destination.at(at)}, align 4")

    _each_value(code, table, code.parameter("i64", "checked"), check)
    function = f"i32 @llvm.vector.reduce.smax.v{lanes}i32"
    code.declarations.add(f"declare {function}({code.type('i32', True)})")
    is_finite = code.pinned("i32", [f"call {function}({largest.get()})"]) < _EXPONENT
    code.store(is_finite.cast("zext", "i64"), code.parameter("ptr", "done"))
    with code.when(is_finite):
        _each_value(code, table, code.load(table, kind="i64"), copy)
    head = f"define void @run(ptr %table, i64 %checked, ptr %done) {attributes}"
    return "\n".join([*sorted(code.declarations), f"{head} {{", code.text(), "}"])
