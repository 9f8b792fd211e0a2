"""SMO, in two levels: working sets of violators, and pair steps within each. See solver.pyx."""
