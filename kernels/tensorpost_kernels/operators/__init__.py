"""The operators, one module for each family. Importing a module registers its operators."""

from . import arithmetic, casts, logic, quantization, transcendental

__all__ = ["arithmetic", "casts", "logic", "quantization", "transcendental"]
