"""Arithmetic as LLVM IR, for any target: the tracer, and each elementwise operator's formula."""
