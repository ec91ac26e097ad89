"""Looking texts up in ONNX, as `table/spellings.py` does: as they are written, and then by their normal forms."""

from collections.abc import Callable, Mapping

import numpy as np

from lamella.formats.onnx.graph import Graph
from lamella.hints import Keywords
from lamella.table.spellings import SPACES, with_other_spellings

Finder = Callable[[str], str]  # From (rows, 1) texts to whole numbers, with −1 for a text that is not known.
_GAP = -2  # It is not −1, so that a gap needs no normal form.

# ONNX can only split and join texts. So the normal form is a list of rules, each applied for as long as it can be:
# where a text matches the pattern, the first of the old piece becomes the new one.
_SPACE_RULES = (
    [(f".*{space}.*", space, " ") for space in SPACES]
    + [(f".*{run}.*", run, " ") for run in (" " * 64, "  ")]
    + [(" .*", " ", "")]
)
_END_RULES = [  # By now a text holds no line end, so one can mark where it ends.
    (".* \n", " \n", "\n"),
    (r".*[^.]\.+\n", ".\n", "\n"),
    (r"-?[0-9]+,[0-9]+\n", ",", "."),
    (r"-?0[0-9]+(\.[0-9]+)?\n", "0", ""),
    (r"-?[0-9]+\.[0-9]*0\n", "0\n", "\n"),
    (r"-?[0-9]+\.\n", ".\n", "\n"),
    (".*\n", "\n", ""),
]


def _rewritten(graph: Graph, texts: str, pattern: str, old: str, new: str) -> str:
    def matches(texts: str) -> str:
        return graph.node("RegexFullMatch", bool, texts, pattern=f"(?s){pattern}")

    def once(texts: str) -> str:
        pieces = graph.node("StringSplit", object, texts, unused_results=1, delimiter=old, maxsplit=1)
        before, after = (graph.node("Gather", object, pieces, graph.constant(at), axis=1) for at in (0, 1))
        start = graph.node("StringConcat", object, before, graph.constant([new], object))
        return graph.node("Where", object, matches(texts), graph.node("StringConcat", object, start, after), texts)

    return graph.repeated(texts, once, lambda texts: graph.any(matches(texts)))


def _normal_forms(graph: Graph, texts: str) -> str:
    # "C" is the one locale that every system has. It changes only ASCII letters.
    texts = graph.node("StringNormalizer", object, texts, case_change_action="LOWER", is_case_sensitive=1, locale="C")
    for rule in _SPACE_RULES:
        texts = _rewritten(graph, texts, *rule)
    texts = graph.node("StringConcat", object, texts, graph.constant(["\n"], object))
    for rule in _END_RULES:
        texts = _rewritten(graph, texts, *rule)
    return texts


def looked_up(graph: Graph, searches: list[tuple[str, Finder]]) -> list[str]:
    """What each finder makes of its (rows, 1) texts. Normal forms are worked out only if some text is not found."""
    exact = graph.node("Concat", np.int64, *(find(texts) for texts, find in searches), axis=1)
    is_unknown = graph.node("Equal", bool, exact, graph.constant(-1))

    def by_normal_forms() -> str:
        cells = graph.node("Concat", object, *(texts for texts, _ in searches), axis=1)
        places = graph.node("Transpose", np.int64, graph.node("NonZero", np.int64, is_unknown))
        forms = _normal_forms(graph, graph.node("GatherND", object, cells, places))
        cells = graph.node("ScatterND", object, cells, places, forms)
        found = [find(_column(graph, cells, at, object)) for at, (_, find) in enumerate(searches)]
        return graph.node("Concat", np.int64, *found, axis=1)

    found = graph.either(graph.any(is_unknown), by_normal_forms, exact)
    return [_column(graph, found, at, np.int64) for at in range(len(searches))]


def level_finder(graph: Graph, spellings: Mapping[str, int]) -> Finder:
    table = {"": _GAP} | with_other_spellings(spellings)
    attributes: Keywords = {
        "keys_strings": list(table),
        "values_int64s": list(table.values()),
        "default_int64": -1,
    }
    return lambda texts: graph.node("LabelEncoder", np.int64, texts, domain="ai.onnx.ml", **attributes)


def as_parsed(graph: Graph, texts: str, codes: str) -> str:
    """From what a `level_finder` found to float64 codes, with NaN for a gap."""
    codes = graph.node("Max", np.float64, graph.cast(codes, np.float64), graph.constant(-1, np.float64))
    is_gap = graph.node("Equal", bool, texts, graph.constant("", object))
    return graph.node("Where", np.float64, is_gap, graph.constant(np.nan, np.float64), codes)


def _column(graph: Graph, matrix: str, position: int, dtype: type) -> str:
    return graph.node("Gather", dtype, matrix, graph.constant([position]), axis=1)
