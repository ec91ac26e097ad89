"""The textbook Fashion-MNIST run as a PyTorch script, with the data in tensors."""

import gzip
import sys
from pathlib import Path

import torch


def read(name, header):
    content = gzip.decompress((Path(sys.argv[1]) / f"{name}-ubyte.gz").read_bytes())
    return torch.frombuffer(bytearray(content), dtype=torch.uint8, offset=header)


X, X_test = (read(f"{part}-images-idx3", 16).view(-1, 784) / 255 for part in ("train", "t10k"))
y, y_test = (read(f"{part}-labels-idx1", 8).long() for part in ("train", "t10k"))
net = torch.nn.Sequential(torch.nn.Linear(784, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
for layer in net[::2]:
    torch.nn.init.normal_(layer.weight, std=0.01)
    torch.nn.init.zeros_(layer.bias)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1, fused=True)
for epoch in range(10):
    for rows in torch.randperm(len(X)).split(256):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(net(X.index_select(0, rows)), y[rows]).backward()
        optimizer.step()
    with torch.no_grad():
        print(epoch + 1, (net(X_test).argmax(1) == y_test).float().mean().item())
