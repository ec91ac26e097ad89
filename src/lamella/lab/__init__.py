"""The classic experiments. Each file's `run` draws on a matplotlib figure and returns its numbers.

Its keywords are the settings that `--set` changes.
"""

EXPERIMENTS = {
    "activations": "The activations and their derivatives",
    "perceptron": "One neuron learns AND and OR, but never XOR",
    "logistic": "One sigmoid neuron, weight decay and early stopping",
    "xor": "Three neurons solve what one cannot",
    "graph": "Values and gradients in a computation graph",
    "backprop": "Every number of one step",
    "minibatch": "Noise leaves a stationary point",
    "approximation": "A wider layer follows a curve more closely",
    "capacity": "Underfitting, overfitting, and choosing by validation",
    "weight-decay": "A penalty on weights, with more inputs than rows",
    "stability": "Vanishing, exploding and symmetric gradients, and their remedies",
    "fashion": "The textbook network on Fashion-MNIST",
    "dropout": "The same data, with dropout and without",
    "mnist": "Handwritten digits, and the worst mistakes",
}
