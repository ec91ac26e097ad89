"""Logistic regression as one sigmoid neuron, with every line of training written out.

A point of the unit square is in class 1 if it lies above the diagonal.

python examples/logistic.py [MOST EPOCHS]
"""

import sys

import numpy as np

from lamella import losses, nn, optim

BATCH = 256
PATIENCE = 100  # epochs with no better validation loss
MOST_EPOCHS = int(sys.argv[1]) if sys.argv[1:] else 20_000

rng = np.random.default_rng(0)
X = rng.random((700, 2))
y = X[:, 1] > X[:, 0]
X_train, X_validation, X_test = np.split(X, [500, 600])
y_train, y_validation, y_test = np.split(y, [500, 600])

neuron = nn.Linear(2, 1).initialize(seed=0)  # z = w·x + b
loss = losses.BinaryCrossEntropy()  # It applies the sigmoid, p = σ(z), and then takes −log p of the true class.
optimizer = optim.SGD(lr=0.5, weight_decay=0.001)  # w ← (1 − ηλ) w − η ∂L/∂w

best_loss = np.inf
for epoch in range(1, MOST_EPOCHS + 1):
    order = rng.permutation(len(X_train))
    for start in range(0, len(order), BATCH):
        rows = order[start : start + BATCH]
        z, tape = neuron.record(X_train[rows])  # The forward pass.
        error = loss.gradient(z, y_train[rows])  # ∂L/∂z = (p − y) / rows
        gradients = tape.backward(error)  # ∂L/∂w = errorᵀ x, and ∂L/∂b = Σ error
        optimizer.step(neuron, gradients)

    validation_loss = loss(neuron(X_validation), y_validation)
    if validation_loss < best_loss:
        best_loss = validation_loss
        best_epoch = epoch
        best_weights = neuron.state_dict()
    if epoch - best_epoch >= PATIENCE:
        break

neuron.load_state_dict(best_weights)
z = neuron(X_test)
print(f"stopped at epoch {epoch}, with the weights {neuron.weight[0].round(1)} of epoch {best_epoch}")
print(f"test loss {loss(z, y_test):.2f}, accuracy {np.mean((z[:, 0] > 0) == y_test):.2f}")
