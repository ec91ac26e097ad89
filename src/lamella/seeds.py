"""Where a seed comes from when the user gives none."""

import random

_SOURCE: list[random.Random] = [random.SystemRandom()]  # The system's own differs in forked processes too.


def manual_seed(seed: int | None) -> None:
    """From here on, every seed that is not given follows from this one. None makes them fresh again."""
    _SOURCE[0] = random.SystemRandom() if seed is None else random.Random(int(seed))


def fresh_seed() -> int:
    return _SOURCE[0].getrandbits(48)
