"""Target statistics in ONNX: from a cell to its key's number, and from those to their features."""

import numpy as np

from lamella.features.supervised.keys import GapKey, RangeKey, ValueKey
from lamella.features.supervised.target_statistics import TargetStatistics
from lamella.formats.onnx.graph import Graph
from lamella.formats.onnx.text import Finder


def _found(graph: Graph, wanted: str, keys: np.ndarray, values: np.ndarray) -> str:
    """The value under each wanted whole number, or −1."""
    attributes = {"keys_int64s": keys.tolist(), "values_int64s": values.tolist(), "default_int64": -1}
    return graph.node("LabelEncoder", np.int64, wanted, domain="ai.onnx.ml", **attributes)


def key_finder(graph: Graph, key: ValueKey) -> Finder:
    def find(texts: str) -> str:
        hashes = graph.node("MurmurHash3", np.uint32, texts, domain="com.microsoft", positive=1, seed=0)
        return _found(graph, graph.cast(hashes, np.int64), key.hashes, key.numbers)

    return find


def range_numbers(graph: Graph, key: RangeKey | GapKey, cells: str) -> str:
    if isinstance(key, GapKey):
        return graph.cast(graph.node("IsNaN", bool, cells), np.int64)
    steps = graph.node("Div", np.float64, cells, graph.constant(key.step, np.float64))
    steps = graph.node("Floor", np.float64, graph.node("Sub", np.float64, steps, graph.constant(key.first, np.float64)))
    is_from_first = graph.node("GreaterOrEqual", bool, steps, graph.constant(0, np.float64))
    is_before_end = graph.node("Less", bool, steps, graph.constant(key.count, np.float64))
    is_known = graph.node("And", bool, is_from_first, is_before_end)  # NaN fails both.
    return graph.cast(graph.node("Where", np.float64, is_known, steps, graph.constant(-1, np.float64)), np.int64)


def rows_of(graph: Graph, table: np.ndarray, places: str) -> str:
    """From (rows, 1) places, where −1 is the last, to those rows of a table."""
    flat = graph.node("Reshape", np.int64, places, graph.constant([-1]))
    return graph.node("Gather", np.float32, graph.constant(table, np.float32), flat)


def statistics_of(graph: Graph, lookup: TargetStatistics, numbers: list[str]) -> str:
    """(rows, features), from each key's (rows, 1) numbers."""
    features = []
    for statistic in lookup.statistics:
        codes = numbers[statistic.keys[0]]
        for key in statistic.keys[1:]:
            unknown = graph.node("Less", bool, graph.node("Min", np.int64, codes, numbers[key]), graph.constant(0))
            shifted = graph.node("Mul", np.int64, codes, graph.constant(lookup.counts[key]))
            codes = graph.node(
                "Where", np.int64, unknown, graph.constant(-1), graph.node("Add", np.int64, shifted, numbers[key])
            )
        places = _found(graph, codes, statistic.codes, np.arange(len(statistic.codes)))
        rows = rows_of(graph, statistic.table, places)
        for key in (key for key in statistic.keys if not lookup.keys[key].had_gaps):
            is_gap = graph.node("Equal", bool, numbers[key], graph.constant(0))
            rows = graph.node("Where", np.float32, is_gap, graph.constant(0, np.float32), rows)
        features.append(rows)
    return graph.node("Concat", np.float32, *features, axis=1)
