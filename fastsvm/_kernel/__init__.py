"""Kernel values: the kernels, the rows' layouts, and the kernel matrix as SMO sees it."""
