"""Other packages' operators and back ends, found through their entry points."""

import importlib
import warnings
from importlib.metadata import entry_points

GROUP = "tensorpost.plugins"


def load_plugins() -> None:
    """Import each plugin's module, which registers what it declares. A broken one must not take the rest down."""
    for plugin in sorted(entry_points(group=GROUP), key=lambda plugin: plugin.name):
        try:
            # Not `plugin.load()`: the module may be half imported, if it was what imported this package.
            importlib.import_module(plugin.module)
        except Exception as error:
            warnings.warn(f"the tensorpost plugin {plugin.name!r} failed to load: {error!r}", stacklevel=2)
