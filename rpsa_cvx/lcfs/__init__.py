"""Learning Coupled Feature Spaces (Wang et al.): problem, oracle, solvers, estimator."""
