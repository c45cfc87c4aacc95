"""Serve a fitted model from PyTorch and FAISS, with the same neighbours.

Needs: pip install torch faiss-cpu
"""

import faiss
import numpy as np
import torch

from rpsa_cvx import SupervisedRPSA, datasets

views, y = datasets.load_digits().subset()
model = SupervisedRPSA().fit(views, y)
queries, gallery = views.arrays[0][:100], views.arrays[1]


def embed(rows, view):
    weight, bias = model.linear_map(view)
    layer = torch.nn.Linear(weight.shape[1], weight.shape[0])
    layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    embedded = layer(torch.tensor(rows, dtype=torch.float32))
    return torch.nn.functional.normalize(embedded).detach().numpy()  # for the cosine


embedded = embed(gallery, 1)
index = faiss.IndexFlatIP(embedded.shape[1])
index.add(embedded)
neighbours = index.search(embed(queries, 0), 5)[1]

np.testing.assert_array_equal(neighbours, model.retrieve(queries, gallery, 0, 1, k=5)[0])
print("FAISS finds the model's own neighbours.")
