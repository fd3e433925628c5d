"""Compiling kernels, recording their launches, and running those on a pool of threads."""
