"""Starting points. Each says what to watch, and has one change to try. A test runs both, and checks what it says."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Lesson:
    title: str
    text: str
    settings: dict[str, object]
    then: str  # the change, in words
    change: dict[str, object]


_FEW_NOISY_ROWS = {"data": "moons", "rows": 40, "noise": 0.5, "layers": "32,32", "activation": "relu"}
_FEW_NOISY_ROWS |= {"optimizer": "adam", "rate": 0.01, "batch": 256, "epochs": 200}

LESSONS = {
    "xor": Lesson(
        "XOR",
        "With no hidden layer the boundary is one line, and no line gets over three quarters of XOR right. "
        "Add four hidden units, and their four lines combine to get nearly all of it.",
        {"data": "xor", "layers": "", "noise": 0.05, "epochs": 300},
        "Add a hidden layer",
        {"layers": "4"},
    ),
    "underfitting": Lesson(
        "Underfitting",
        "One unit can make only one bend, so the training and the validation loss both stay high. "
        "With 16 units the curve is followed, and both fall to under a tenth of that.",
        {"data": "curve", "layers": "1", "optimizer": "adam", "rate": 0.03, "epochs": 300},
        "Use 16 units",
        {"layers": "16"},
    ),
    "overfitting": Lesson(
        "Overfitting",
        "A large network bends round each of 40 noisy rows: the training loss falls while the validation loss climbs. "
        "With 1,000 rows it cannot learn the noise, and the two stay close.",
        _FEW_NOISY_ROWS,
        "Use 1,000 rows",
        {"rows": 1000},
    ),
    "decay": Lesson(
        "Weight decay",
        "With no decay the weights grow, and the boundary grows sharp and crooked round the noise. "
        "Decay keeps them small, and the validation loss ends under half as high.",
        _FEW_NOISY_ROWS,
        "Set the decay to 0.03",
        {"decay": 0.03},
    ),
    "dropout": Lesson(
        "Dropout",
        "This network learns its few rows by heart. "
        "Dropping 70% of the units at each step keeps the training loss higher, and the validation loss lower.",
        _FEW_NOISY_ROWS,
        "Set dropout to 0.7",
        {"dropout": 0.7},
    ),
    "vanishing": Lesson(
        "Vanishing gradients",
        "Each sigmoid shrinks the gradient on its way back, so the first layer's is over a thousand times "
        "smaller than the last, and nothing is learned. With tanh and Xavier's start, it keeps its size.",
        {"layers": "8,8,8,8,8,8,8,8", "activation": "sigmoid", "epochs": 100, "rate": 0.03},
        "Use tanh and Xavier",
        {"activation": "tanh", "init": "xavier"},
    ),
    "exploding": Lesson(
        "Exploding gradients",
        "Large weights multiply the signal in each layer, so each step overshoots more, until the run diverges. "
        "From He's start, the same network learns.",
        {"layers": "16,16,16,16,16,16", "activation": "relu", "init": "normal:1", "epochs": 100, "rate": 0.03},
        "Use He's start",
        {"init": "he"},
    ),
    "symmetry": Lesson(
        "Symmetric weights",
        "Units that start alike get the same gradient, so their pictures stay the same, and six do the work of one. "
        "From a random start each finds its own line, and together they enclose the circle.",
        {"layers": "6", "init": "constant:0.3", "epochs": 200},
        "Start at random",
        {"init": "xavier"},
    ),
}
