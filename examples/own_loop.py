"""A training loop of your own: forward, the loss's gradient, backward, update."""

import numpy as np

from lamella import losses, nn, optim

X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
y = np.array([0, 1, 1, 0])  # XOR

net = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1)).initialize(seed=0)
loss, optimizer = losses.BinaryCrossEntropy(), optim.Adam(lr=0.05)

for step in range(200):
    output, tape = net.record(X)
    gradient = loss.gradient(output, y)
    gradients = tape.backward(gradient)
    optimizer.step(net, gradients)
    if step % 50 == 0:
        print(f"step {step:>3}  loss {loss(output, y):.4f}")

print(f"accuracy {((net(X)[:, 0] > 0) == y).mean():.3f}")
