"""The operators, one module for each family. Importing a module registers its operators."""

from . import (  # noqa: F401
    activations,
    arithmetic,
    casts,
    conv,
    detection,
    layout,
    logic,
    norm,
    optimizers,
    pad,
    pool,
    products,
    quantization,
    reduce,
    reshapes,
    softmax,
    transcendental,
)
