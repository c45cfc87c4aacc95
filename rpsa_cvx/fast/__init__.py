"""The fast reading of any formulation: its scorer, and the splitting that solves it."""
