"""Turns users' data into the solvers' problem, picks the solver, and checks the answers."""
