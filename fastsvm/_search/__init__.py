"""Cross-validation of many kernels and penalties at once."""
