"""Plumbing that knows nothing of the methods."""
