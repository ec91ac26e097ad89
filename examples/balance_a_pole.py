"""Balance a pole on a cart by Q-learning: one compiled update for each step of the cart.

python examples/balance_a_pole.py [MOST_STEPS]
"""

import copy
import math
import sys

import numpy as np

import lamella
from lamella import nn, ops, optim

LONGEST = 200  # steps in an episode
SCALE = np.array([1, 1, 10, 1], np.float32)  # The angle is small, so it is stretched.


def pushed(state, action):
    """The cart's place and speed and the pole's angle and spin, 0.02 s later (Barto, Sutton and Anderson, 1983)."""
    place, speed, angle, spin = (state / SCALE).tolist()
    push = ((10 if action else -10) + 0.05 * spin**2 * math.sin(angle)) / 1.1
    turning = (9.8 * math.sin(angle) - math.cos(angle) * push) / (0.5 * (4 / 3 - math.cos(angle) ** 2 / 11))
    speeding = push - 0.05 * turning * math.cos(angle) / 1.1
    after = np.array([place + 0.02 * speed, speed + 0.02 * speeding, angle + 0.02 * spin, spin + 0.02 * turning])
    return (after * SCALE).astype(np.float32), abs(after[0]) > 2.4 or abs(after[2]) > 0.21


def episode(net, rng, exploring):
    """Each step's state, action, next state, and whether the pole fell."""
    state = rng.uniform(-0.05, 0.05, 4).astype(np.float32) * SCALE
    for _ in range(LONGEST):
        action = rng.integers(2) if rng.random() < exploring else net(state[None]).argmax()
        following, fell = pushed(state, action)
        yield state, action, following, fell
        if fell:
            return
        state = following


def main(most_steps=60_000):
    rng = np.random.default_rng(0)
    net = nn.Sequential(nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)).initialize(seed=0)
    target = copy.deepcopy(net)  # A copy that lags behind keeps the goal still.

    def objective(net, batch):
        goal = ops.where(batch["fell"], -1, 0.98 * ops.max(target(batch["following"]), axis=1))
        value = ops.sum(net(batch["state"]) * ops.one_hot(batch["action"], 2), axis=1)
        return ops.mean((value - goal) ** 2)

    step = lamella.TrainStep(net, objective=objective, optimizer=optim.Adam(0.001))
    shapes = {"state": (4,), "action": (), "following": (4,), "fell": ()}
    memory = {name: np.zeros((most_steps + LONGEST, *shape), np.float32) for name, shape in shapes.items()}
    steps = 0
    balanced = 0.0
    while steps < most_steps and balanced < 0.98:
        for experience in episode(net, rng, exploring=max(0.05, 1 - steps / 3000)):
            for column, value in zip(memory.values(), experience, strict=True):
                column[steps] = value
            steps += 1
            rows = rng.integers(steps, size=64)
            step({name: column[rows] for name, column in memory.items()})
            if steps % 200 == 0:
                target.load_state_dict(net.state_dict())
            if steps % 1000 == 0:
                balanced = np.mean([len(list(episode(net, rng, exploring=0))) for _ in range(10)]) / LONGEST
                if balanced >= 0.98:
                    break
    print(f"After {steps:,} steps, the share of an episode for which the pole stays up: {balanced:.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
