import warnings

from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier


def runner(workload, X, y):
    if workload.kind != "plain":
        return None

    def train(epochs):
        model = MLPClassifier(
            workload.widths[1:-1], solver=workload.optimizer, learning_rate_init=workload.lr, momentum=0,
            alpha=0, batch_size=workload.batch, max_iter=epochs, n_iter_no_change=epochs, random_state=0,
        )  # fmt: skip
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return model.fit(X, y).loss_

    return train
