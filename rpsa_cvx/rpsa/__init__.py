"""Relatively-Paired Space Analysis (Kuang and Wong): problem, oracles, solvers, estimators."""
