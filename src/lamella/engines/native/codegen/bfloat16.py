"""AVX-512's bfloat16 instructions. Each lane of a register is a word that holds a pair of numbers."""

from lamella.engines.native.codegen.builder import Value

_WORDS = "<16 x float>"
_NUMBERS = "<32 x bfloat>"


def _as_numbers(words: Value) -> Value:
    return words.code.pure(_NUMBERS, [f"bitcast {words} to {_NUMBERS}"], False, words.depth)


def _as_words(numbers: Value) -> Value:
    return numbers.code.pure("float", [f"bitcast {numbers} to {_WORDS}"], True, numbers.depth)


def _rounded(first: Value, second: Value) -> Value:
    """The 16 numbers of `first` and then those of `second`, in one register."""
    code = first.code
    function = f"{_NUMBERS} @llvm.x86.avx512bf16.cvtne2ps2bf16.512"
    code.declarations.add(f"declare {function}({_WORDS}, {_WORDS})")
    return code.pure(_NUMBERS, [f"call {function}({second}, {first})"], False, max(first.depth, second.depth))


def pair_neighbours(first: Value, second: Value) -> Value:
    """Word i holds lanes 2i and 2i + 1 of the two registers, taken end to end."""
    return _as_words(_rounded(first, second))


def pair_lines(even: Value, odd: Value) -> Value:
    """Word i holds lane i of `even` and lane i of `odd`."""
    code = even.code
    picks = ", ".join(f"i32 {lane + half}" for lane in range(16) for half in (0, 16))
    words = []
    for numbers in map(_rounded, even.parts, odd.parts):
        shuffle = f"shufflevector {numbers}, {_NUMBERS} poison, <32 x i32> <{picks}>"
        words.append(_as_words(code.pure(_NUMBERS, [shuffle], False, numbers.depth)))
    return code.join(words)


def multiply_add_pairs(vector: Value, scalar: Value, total: Value) -> Value:
    """total + a₀ b₀ + a₁ b₁ in each lane, where `vector` has a pair a for each lane and `scalar` is one pair b."""
    code = vector.code
    function = f"{_WORDS} @llvm.x86.avx512bf16.dpbf16ps.512"
    code.declarations.add(f"declare {function}({_WORDS}, {_NUMBERS}, {_NUMBERS})")
    b = _as_numbers(code.splat(scalar))
    calls = [
        f"call {function}({before}, {_as_numbers(a)}, {b})" for a, before in zip(vector.parts, total.parts, strict=True)
    ]
    return code.pinned("float", calls, True)
