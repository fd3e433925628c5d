"""The kernels, one module for each family or two."""
