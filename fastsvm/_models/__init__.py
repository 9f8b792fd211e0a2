"""Whole models, from several problems or one: fitting, scores and probabilities, without scikit-learn."""
