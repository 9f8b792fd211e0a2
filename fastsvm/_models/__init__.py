"""Whole models: fitting, validation, scores and probabilities, without scikit-learn."""
