"""Finding columns by name, however the name is typed."""

import re
from collections import defaultdict
from collections.abc import Sequence

from lamella.table.cells import folded

_JOINER = re.compile(r"(?<!\d)[ _.-]+|[ _.-]+(?!\d)")  # Between two digits it stays, so that x1.5 is not x15.


def name_key(name: str) -> str:
    """The same for "Tax Rate", "tax_rate" and "TaxRate"."""
    return _JOINER.sub("", folded(name)) or name


def match_names(wanted: Sequence[str], available: Sequence[str]) -> dict[str, int]:
    """The position of each wanted name that is found. A loose match counts only if it has no rival on either side."""
    exact = {name: position for position, name in enumerate(available)}
    found = {name: exact[name] for name in wanted if name in exact}
    for key in (folded, name_key):
        if len(found) == len(wanted):
            break
        seekers = defaultdict(list)
        candidates = defaultdict(list)
        taken = set(found.values())
        for name in wanted:
            if name not in found:
                seekers[key(name)].append(name)
        for position, name in enumerate(available):
            if position not in taken:
                candidates[key(name)].append(position)
        found |= {names[0]: candidates[k][0] for k, names in seekers.items() if len(names) == len(candidates[k]) == 1}
    return found
