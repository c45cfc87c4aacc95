"""The literal reading of any formulation: its primal and dual in cvxpy, and the judge's scorer."""
