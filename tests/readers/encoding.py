"""What a table comes to, as one array."""

import numpy as np

from lamella.features.encoders.robust import RobustEncoder


def encoded(table, encoder=None):
    return np.hstack(list((encoder or RobustEncoder.fit(table)).transform(table).values()))
