"""What only the fast LCFS solvers use."""
