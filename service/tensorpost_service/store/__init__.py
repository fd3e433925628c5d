"""Tensors and programs that stay on the server, in a folder or in an S3 bucket."""

from tensorpost_tensors.stored_names import check_name

from .store import Store, open_store

__all__ = ["Store", "check_name", "open_store"]
