"""The back ends, each a set of kernels that register against operators."""
