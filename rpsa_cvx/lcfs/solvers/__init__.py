"""Fast solvers for LCFS, one algorithm a file."""
