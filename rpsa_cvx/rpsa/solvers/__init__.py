"""Fast solvers for RPSA, one algorithm a file."""
