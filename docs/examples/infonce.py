"""Two linear heads trained with InfoNCE in PyTorch: the usual way to align paired embeddings.

As a script it reads the arrays a and b from the .npz file that is named, and replaces them by the
heads and the seconds that training took.
"""

import sys
import time

import numpy as np
import torch
from torch.nn.functional import cross_entropy, normalize


def train_heads(a, b, epochs=5, batch_size=512, rate=3e-3, scale=20.0):
    """For each view a weight and a bias, with which its rows embed as ``X @ weight.T + bias``."""
    torch.manual_seed(0)
    views = [torch.as_tensor(X, dtype=torch.float32) for X in (a, b)]
    heads = torch.nn.ModuleList(torch.nn.Linear(X.shape[1], a.shape[1]) for X in views)
    optimizer = torch.optim.Adam(heads.parameters(), rate)
    for _ in range(epochs):
        for batch in torch.randperm(len(a)).split(batch_size):
            left, right = (normalize(head(X[batch])) for head, X in zip(heads, views, strict=True))
            logits, own = scale * left @ right.T, torch.arange(len(batch))
            optimizer.zero_grad()
            (cross_entropy(logits, own) + cross_entropy(logits.T, own)).backward()
            optimizer.step()
    return [(head.weight.detach().numpy(), head.bias.detach().numpy()) for head in heads]


if __name__ == "__main__":
    with np.load(sys.argv[1]) as file:
        a, b = file["a"], file["b"]
    train_heads(a[:512], b[:512], epochs=1)  # the first step loads much of PyTorch
    began = time.perf_counter()
    weights, biases = zip(*train_heads(a, b), strict=True)
    np.savez(sys.argv[1], weights=weights, biases=biases, seconds=time.perf_counter() - began)
