"""A small language for vector kernels. Python functions are traced into LLVM IR, compiled, and run on a pool."""
