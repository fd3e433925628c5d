"""The operators, one module for each family. Importing a module registers its operators."""

from ..core.registry import import_all

import_all(__name__)
