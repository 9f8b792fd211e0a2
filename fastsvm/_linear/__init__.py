"""The solvers for the linear kernel, which keep an explicit weight vector."""
