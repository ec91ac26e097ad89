"""Random programs, native against NumPy, and one thread against several."""

import random

import numpy as np
import pytest

from lamella import ops
from tests.engines.harness import SIZES, assert_engines_agree, run_on_engine


def random_step(seed):
    """A step made of random operations. Values are named by their axes: "r" for rows, "m", "n" and "k"."""

    def step(rows, state):
        choice = random.Random(seed).choice
        pool = [(axes, value) for axes, value in (rows | state).items()]

        def pick(fits):
            found = [(axes, value) for axes, value in pool if fits(axes)]
            return choice(found[-4:]) if found else (None, None)

        def spread(axes, value, onto):
            moved = ops.transpose(value, [axes.index(a) for a in onto if a in axes])
            return moved[tuple(slice(None) if a in axes else None for a in onto)]

        def unary(axes, a):
            return axes, choice(
                [ops.tanh, ops.erf, ops.abs, ops.sigmoid, lambda x: ops.maximum(x, 0), lambda x: 1 - x]
            )(a)

        def binary(axes, a):
            b = spread(*pick(lambda other: set(other) <= set(axes)), axes)
            return axes, choice(
                [lambda: a + b, lambda: a * ops.tanh(b), lambda: a / (1 + b * b), lambda: ops.minimum(a, b)]
            )()

        def reduction(axes, a):
            axis = choice(range(len(axes)))
            return axes.replace(axes[axis], ""), choice([ops.mean, ops.max])(a, axis)

        def normalised(axes, a):
            return axes, a - ops.mean(a, choice(range(len(axes))), keepdims=True)

        def product(axes, a):
            others, b = pick(lambda other: len(other) == 2 and len(set(other) & set(axes)) == 1)
            if len(axes) != 2 or b is None:
                return axes, a
            (inner,) = set(axes) & set(others)
            result = (a if axes[1] == inner else a.T) @ (b if others[0] == inner else b.T)
            return (axes + others).replace(inner, ""), ops.tanh(0.1 * result)

        def transposed(axes, a):
            return axes[::-1], a.T

        def rotated(axes, a):
            axis = choice(range(len(axes)))
            if axes[axis] == "r" or a.shape[axis] == 1:
                return axes, a
            before = (slice(None),) * axis
            return axes, ops.concatenate([a[(*before, slice(1, None))], a[(*before, slice(1))]], axis)

        for _ in range(30):
            moves = [unary, binary, binary, reduction, normalised, product, product, transposed, rotated]
            pool.append(choice(moves)(*choice([entry for entry in pool if entry[0]])))
        outputs = {
            str(i): spread(axes, value, sorted(axes, reverse=True)) if axes else value
            for i, (axes, value) in enumerate(pool[-8:])
        }
        updates = {}
        for name in state:
            axes, value = pick(lambda other, name=name: set(other) == set(name))
            updates[name] = 0.5 * state[name] + 0.5 * spread(axes, value, name)
        return outputs, updates

    return step


def random_inputs(seed):
    rng = np.random.default_rng(seed)
    size = dict(zip("mnk", (int(s) for s in (*rng.choice(SIZES, 2), rng.choice(SIZES[:6]))), strict=True))
    batch_size = int(rng.choice((*SIZES, 150)))
    size["r"] = batch_size + int(rng.integers(batch_size + 1))

    def values(*names):
        return {name: rng.standard_normal([size[axis] for axis in name]).astype("f") for name in names}

    return (values("rm", "rn", "rmk", "r"), values("nm", "mk", "n", "mnk"), batch_size, rng.permutation(size["r"]))


@pytest.mark.parametrize("seed", range(40))
def test_random_program(seed):
    assert_engines_agree(random_step(seed), *random_inputs(seed), tolerance=1e-4)


@pytest.mark.parametrize("seed", range(100, 104))
def test_random_program_on_each_instruction_set(target, seed):
    assert_engines_agree(random_step(seed), *random_inputs(seed), tolerance=1e-4)


@pytest.mark.parametrize("seed", range(200, 212))
def test_threads_change_no_bit(seed, eager_threads):
    alone = assert_engines_agree(random_step(seed), *random_inputs(seed), tolerance=1e-4)
    shared = run_on_engine(random_step(seed), *random_inputs(seed), threads=(2, 3, 8, 64)[seed % 4])
    for name in alone:
        np.testing.assert_array_equal(shared[name], alone[name])
