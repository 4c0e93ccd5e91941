"""NumPy random streams for encoders that sample."""

import numpy as np
import torch


def run_random() -> np.random.RandomState:
    """A stream fixed by the run's seed on every platform, so that a saved model draws the same again."""
    return np.random.RandomState(torch.initial_seed() % 2**32)


def step_random() -> np.random.RandomState:
    """A fresh stream, drawn from torch's."""
    return np.random.RandomState(int(torch.randint(2**32, ())))
