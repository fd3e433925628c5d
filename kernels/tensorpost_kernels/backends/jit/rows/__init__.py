"""Kernels that work along rows: reductions, norms and softmax."""
