"""Read features, labels, triplets and pairs from .mat, .npy, .npz, CSV and TSV files."""

from rpsa_cvx.readers.read import read_labels, read_pairs, read_triplets, read_view, read_views

__all__ = ["read_labels", "read_pairs", "read_triplets", "read_view", "read_views"]
