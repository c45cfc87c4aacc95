"""For authors of solvers: exact proofs, races, and problems as files."""
