"""Tensors and programs that stay on the server, in a folder or in an S3 bucket."""

from tensorpost_tensors.stored_names import check_name

from .locations import open_store
from .store import Entry, Store
from .versions import Condition, etag

__all__ = ["Condition", "Entry", "Store", "check_name", "etag", "open_store"]
