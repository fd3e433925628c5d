"""What is particular to a folder, or to a bucket."""

import errno
import os
import signal
import stat
from pathlib import Path

import numpy as np
import pytest

from tensorpost_service.store import open_store
from tensorpost_tensors.errors import InvalidRequest, StoreFull, Unavailable

PLENTY = 2**30


def test_file_names_differ_by_more_than_case(folder):
    open_store(folder, PLENTY).put_tensors({name: np.ones(1) for name in ("ab", "Ab", "aB", "AB")})
    assert len({name.lower() for name in os.listdir(f"{folder}/tensors")}) == 4


def test_a_file_is_synced_before_its_rename_and_its_folder_after(folder, monkeypatch):
    store, synced = open_store(folder, PLENTY), []
    final = Path(folder, "tensors/w.safetensors")
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((stat.S_ISDIR(os.fstat(file).st_mode), final.exists())))
    store.put_tensors({"w": np.ones(1)})
    assert synced == [(False, False), (True, True)]


def test_a_full_disk_writes_nothing(folder, monkeypatch):
    store, outcomes = open_store(folder, PLENTY), [OSError(errno.ENOSPC, "full"), None]

    def fsync(file):
        if error := outcomes.pop():
            raise error

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(StoreFull):
        store.put_tensors({"a": np.ones(1), "b": np.ones(1)})
    assert list(Path(folder).glob("*/*")) == []


def test_opening_clears_what_a_killed_writer_left(folder):
    open_store(folder, PLENTY)
    Path(folder, "incoming/left.partial").write_bytes(b"half")
    open_store(folder, PLENTY)
    assert os.listdir(f"{folder}/incoming") == []


def test_foreign_files_are_not_listed(folder):
    store = open_store(folder, PLENTY)
    for name in (".DS_Store", "notes.txt", "._w.safetensors", "w (copy).safetensors"):
        Path(folder, "tensors", name).touch()
    assert store.list_tensors() == ([], None)


@pytest.mark.parametrize("location", ["gs://bucket", "s3://", __file__, f"{__file__}/store"])
def test_a_place_that_cannot_be_a_store_is_refused(location):
    with pytest.raises(InvalidRequest, match="must be a folder"):
        open_store(location, PLENTY)


@pytest.mark.servers
def test_an_outage_is_unavailable_and_loses_nothing(minio, bucket):
    store = open_store(bucket, PLENTY)
    store.put_tensors({"w": np.arange(3)})
    store.get_tensor("w")
    minio.stop()
    try:
        opened_meanwhile = open_store(bucket, PLENTY)
        for each in (store, opened_meanwhile):
            for method, argument in [("get_tensor", "w"), ("put_tensors", {"w": np.ones(1)}), ("list_tensors", "")]:
                with pytest.raises(Unavailable, match="cannot be reached"):
                    getattr(each, method)(argument)
    finally:
        minio.start()
    assert store.get_tensor("w").tolist() == opened_meanwhile.get_tensor("w").tolist() == [0, 1, 2]


@pytest.mark.servers
def test_a_bucket_that_hangs_is_unavailable(minio, bucket):
    store = open_store(bucket, PLENTY)
    minio.process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(Unavailable):
            store.put_tensors({"w": np.ones(1)})
    finally:
        minio.process.send_signal(signal.SIGCONT)


@pytest.mark.servers
def test_a_wrong_key_or_bucket_is_unavailable_not_absent(minio, bucket, monkeypatch):
    with pytest.raises(Unavailable):
        open_store("s3://no-such-bucket/store", PLENTY).get_tensor("w")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-made-up-secret")
    with pytest.raises(Unavailable):
        open_store(bucket, PLENTY).get_tensor("w")


@pytest.mark.servers
def test_the_local_cache_is_bounded(bucket, monkeypatch):
    monkeypatch.setattr("tensorpost_service.store.bucket.Bucket.cache_bytes", 250_000)
    store = open_store(bucket, PLENTY)
    store.put_tensors({name: np.ones(100_000, np.uint8) for name in "abc"})
    first = [store.get_tensor(name) for name in "abc"]
    assert store.get_tensor("c") is first[2] and store.get_tensor("b") is first[1]
    assert store.get_tensor("a") is not first[0]
