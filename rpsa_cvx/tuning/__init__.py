"""Estimators that choose their own settings, and a fair comparison with the baselines."""
