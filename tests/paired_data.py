import numpy as np


def paired_data(n=60, widths=(5, 4), classes=3, noise=0.6, seed=0):
    """Views of one noisy class signal, each with its own mixing, noise and offset."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % classes
    signal = 2 * np.eye(classes)[y] + 0.3 * rng.normal(size=(n, classes))
    mixed = [signal @ rng.normal(size=(classes, d)) for d in widths]
    return [X + noise * rng.normal(size=X.shape) + 3 for X in mixed], y
