"""Looking a text up in ONNX, under any of the spellings that Python would accept for it."""

from collections.abc import Mapping

import numpy as np

from lamella.formats.onnx_graph import Graph
from lamella.table.spellings import pattern_of

_LONGEST = 200  # characters; a longer value must be spelled exactly, which keeps the patterns small


def looked_up(graph: Graph, texts: str, exact: Mapping[str, int], loose: Mapping[str, int]) -> str:
    """Each text's code as a float64: NaN for an empty one, and −1 for one that is not known."""
    table = {text: float(code) for text, code in exact.items()} | {"": np.nan}
    attributes = {"keys_strings": list(table), "values_floats": list(table.values()), "default_float": -1.0}
    codes = graph.node("LabelEncoder", np.float32, texts, domain="ai.onnx.ml", **attributes)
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
