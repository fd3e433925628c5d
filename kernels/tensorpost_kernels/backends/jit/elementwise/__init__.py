"""Kernels in which each element of the result stands by itself: chains of formulas, and moves."""
