"""The textbook network on Fashion-MNIST, with every line of training written out.

python examples/fashion.py [FOLDER]

The folder holds the set's four IDX files. Without it, they are downloaded.
"""

import sys

import numpy as np

from lamella import datasets, losses, nn, optim

BATCH = 256
EPOCHS = 10

images = datasets.load(sys.argv[1] if sys.argv[1:] else "fashion-mnist")
X = images.X.reshape(len(images.X), -1) / np.float32(255)  # (rows, 784), from 0 to 1
X_test = images.X_test.reshape(len(images.X_test), -1) / np.float32(255)

net = nn.Sequential(nn.Linear(X.shape[1], 64), nn.ReLU(), nn.Linear(64, 10))
net.initialize("normal:0.01", seed=0)  # The weights are N(0, 0.01²), and the biases are 0.
loss = losses.CrossEntropy()  # It applies the softmax, and then takes −log p of the true class.
optimizer = optim.SGD(lr=0.1)  # w ← w − η ∂L/∂w
rng = np.random.default_rng(0)

for epoch in range(1, EPOCHS + 1):
    total = 0.0
    order = rng.permutation(len(X))
    for start in range(0, len(order), BATCH):
        rows = order[start : start + BATCH]
        logits, tape = net.record(X[rows])  # The forward pass gives (rows, 10).
        total += len(rows) * loss(logits, images.y[rows])
        error = loss.gradient(logits, images.y[rows])  # ∂L/∂logits = (softmax − one-hot) / rows
        gradients = tape.backward(error)  # The chain rule takes it back through each layer.
        optimizer.step(net, gradients)

    accuracy = np.mean(net(X_test).argmax(axis=1) == images.y_test)
    print(f"epoch {epoch:>2}  training loss {total / len(X):.3f}  test accuracy {accuracy:.3f}")
