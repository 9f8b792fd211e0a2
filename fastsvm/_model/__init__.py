"""A fitted model, and its scores, labels and probabilities."""
