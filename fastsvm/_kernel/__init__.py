"""Kernel rows: how rows are stored, and how threads and vector loops turn them into kernel values."""
