"""Read features, labels, triplets and pairs from text, spreadsheets, NumPy's and MATLAB's files."""

from rpsa_cvx.readers.read import read_labels, read_view, read_views
from rpsa_cvx.readers.tuples import read_pairs, read_triplets

__all__ = ["read_labels", "read_pairs", "read_triplets", "read_view", "read_views"]
