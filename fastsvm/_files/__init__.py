"""Users' files. Only the modules that handle estimators import scikit-learn."""
