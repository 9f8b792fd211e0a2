"""From users' arrays to fitted models: formulations, backends, classes, folds and calibration."""
