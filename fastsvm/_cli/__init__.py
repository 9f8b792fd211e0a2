"""The commands. Each imports NumPy and the rest only after its arguments are read."""
