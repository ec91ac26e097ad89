"""Looking a text up in ONNX, under any of the spellings that Python would accept for it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lamella.formats.onnx_graph import Graph
from lamella.table.spellings import pattern_of

_LONGEST = 200  # characters; a longer value must be spelled exactly, which keeps the patterns small
_WORDS = 16  # Past so many words, a text keeps its spacing.
_OTHER_SPACES = "\t\r\n\u00a0\u3000"  # ONNX Runtime does not take these for spaces.
_OTHER_PIECES = 4  # A text is cut into up to so many at each of those.


def looked_up(graph: Graph, texts: str, exact: Mapping[str, int], loose: Mapping[str, int]) -> str:
    """Each text's code as a float64: NaN for an empty one, and −1 for one that is not known."""
    table = {text: float(code) for text, code in exact.items()} | {"": np.nan}
    attributes: dict[str, Any] = {"keys_strings": list(table), "values_floats": list(table.values())}
    codes = graph.node("LabelEncoder", np.float32, texts, domain="ai.onnx.ml", default_float=-1.0, **attributes)
    # One pattern for each level would take a pass over the texts for each. So one pattern gives each bit of code + 1.
    patterns = {pattern_of(spelling): code + 1 for spelling, code in loose.items() if len(spelling) <= _LONGEST}
    found = graph.constant(-1, np.float32)
    for bit in range(max(patterns.values(), default=0).bit_length()):
        if chosen := [pattern for pattern, number in patterns.items() if number >> bit & 1]:
            matches = graph.node("RegexFullMatch", bool, texts, pattern=f"(?i){'|'.join(chosen)}")
            term = graph.node("Mul", np.float32, graph.cast(matches, np.float32), graph.constant(2**bit, np.float32))
            found = graph.node("Add", np.float32, found, term)
    unknown = graph.node("Less", bool, codes, graph.constant(0, np.float32))
    return graph.cast(graph.node("Where", np.float32, unknown, found, codes), np.float64)


def loosened(graph: Graph, texts: str) -> str:
    """(rows, 1) texts as `loosely` spells them, as far as ONNX can: spacing, ASCII letter case and whole numbers."""
    # A filler text is added, and dropped at the end. It gives every split its full count of pieces. It also keeps the
    # batch from being empty, which `StringNormalizer` refuses.
    every_space = " " * _WORDS + _OTHER_SPACES * _OTHER_PIECES
    filler = graph.constant(["".join(f"x{space}" for space in every_space)], object)
    flat = graph.node("Concat", object, graph.node("Reshape", object, texts, graph.constant([-1])), filler, axis=0)
    # "C" is the one locale that every system has.
    lowered = graph.node("StringNormalizer", object, flat, case_change_action="LOWER", is_case_sensitive=1, locale="C")
    for space in _OTHER_SPACES:
        lowered = _respaced(graph, lowered, _OTHER_PIECES, delimiter=space)
    is_whole = graph.node("RegexFullMatch", bool, flat, pattern=r"-?0*[0-9]{1,15}(?:[.]0+)?")
    digits = graph.node("Where", object, is_whole, flat, graph.constant("0", object))
    whole = graph.cast(graph.cast(graph.cast(digits, np.float64), np.int64), object)
    loose = graph.node("Where", object, is_whole, whole, _respaced(graph, lowered, _WORDS))
    loose = graph.node("Slice", object, loose, graph.constant([0]), graph.constant([-1]))
    return graph.node("Unsqueeze", object, loose, graph.constant([1]))


def _respaced(graph: Graph, texts: str, count: int, **delimiter: Any) -> str:
    """Cut into up to `count` pieces, a power of two, and joined again with single spaces."""
    words = graph.node("StringSplit", object, texts, unused_results=1, maxsplit=count - 1, **delimiter)
    spaced = graph.node("StringConcat", object, graph.constant(["", *" " * (count - 1)], object), words)
    pieces = graph.node("Where", object, graph.node("Equal", bool, words, graph.constant("", object)), words, spaced)
    while count > 1:  # Each round joins neighbours.
        halves = [graph.constant(np.arange(first, count, 2)) for first in (0, 1)]
        pieces = graph.node(
            "StringConcat", object, *(graph.node("Gather", object, pieces, at, axis=1) for at in halves)
        )
        count //= 2
    return graph.node("Reshape", object, pieces, graph.constant([-1]))
