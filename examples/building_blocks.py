"""Build a network from layers, and train it with `lamella.fit`."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import lamella
from lamella import losses, nn, optim

X, X_val, y, y_val = train_test_split(*load_digits(return_X_y=True), random_state=0)

net = nn.Sequential(
    nn.Rescale(1 / 16),
    nn.Linear(64, 128),
    nn.ReLU(),
    nn.Residual(nn.LayerNorm(128), nn.Linear(128, 128), nn.GELU(), nn.Dropout(0.2)),
    nn.Linear(128, 10),
)
print(net)

history = lamella.fit(
    net,
    X,
    y,
    loss=losses.CrossEntropy(),
    optimizer=optim.AdamW(lr=0.003, weight_decay=0.1),
    schedule=optim.schedules.WarmupCosine(),
    early_stopping=lamella.EarlyStopping(patience=10),
    epochs=60,
    batch_size=64,
    validation=(X_val, y_val),
    seed=0,
)
print(f"best epoch {history.best_epoch} of {len(history)}")
print(f"accuracy {(net(X_val).argmax(axis=1) == y_val).mean():.3f}")
