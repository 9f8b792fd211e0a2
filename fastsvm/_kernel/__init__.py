"""Kernel rows: their storage, and the threads and vector loops that give kernel values."""
