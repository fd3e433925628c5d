"""The `jit` back end: vector kernels, compiled for this processor on first use. Each module registers its own."""

from tensorpost_kernels.core.registry import import_all

import_all(__name__)
