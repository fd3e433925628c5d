"""From the text of `--store` to a store."""

import logging
import os
from pathlib import Path

from tensorpost_tensors.errors import InvalidRequest, StoreFull, Unavailable

from .folder import Folder
from .shelf import Shelf
from .store import Store


def open_store(location: str, max_bytes: int) -> Store:
    """The store in a folder or at `s3://bucket/prefix`. One that is out of reach is tried again at each use."""
    store = Store(_shelf_at(location, max_bytes))
    try:
        store.check_format()
    except StoreFull as error:
        logging.getLogger("tensorpost").warning("%s: %s", location, error)
    except Unavailable:
        pass  # the store has logged why
    return store


def _shelf_at(location: str, max_bytes: int) -> Shelf:
    scheme, is_url, rest = location.partition("://")
    if not is_url:
        root = Path(location).expanduser().absolute()
        if any(os.path.isfile(path) for path in (root, *root.parents)):
            raise InvalidRequest(f"the store must be a folder, but {location!r} is a file or lies in one.")
        return Folder(root, max_bytes)
    if scheme != "s3" or not rest.partition("/")[0]:
        raise InvalidRequest(f"the store must be a folder or s3://bucket/prefix, but got {location!r}.")
    try:
        from .bucket import Bucket
    except ImportError as error:
        raise InvalidRequest("a store on S3 needs obstore. Install tensorpost with its extra `s3`.") from error
    return Bucket(location, max_bytes)
