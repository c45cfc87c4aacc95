"""Data sets with several views of each item: built in, generated, or downloaded on request."""

from rpsa_cvx.datasets.builtin import load_digits, make_toy
from rpsa_cvx.datasets.dataset import Dataset
from rpsa_cvx.datasets.published import (
    load_cmu_faces,
    load_mfeat,
    load_pubfig,
    load_reuters,
    load_wikipedia,
)
from rpsa_cvx.datasets.unlabeled import load_cufs, load_multi30k, load_zappos

__all__ = [
    "Dataset",
    "load_cmu_faces",
    "load_cufs",
    "load_digits",
    "load_mfeat",
    "load_multi30k",
    "load_pubfig",
    "load_reuters",
    "load_wikipedia",
    "load_zappos",
    "make_toy",
]
