"""What is particular to a folder."""

import errno
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest

from tensorpost_service.store import open_store
from tensorpost_tensors.errors import InvalidRequest, NotFound, StoreFull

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


def test_a_folder_or_a_broken_link_with_the_name_of_a_file_is_no_tensor(folder):
    store = open_store(folder, PLENTY)
    store.put_tensors({"w": np.ones(1)})
    Path(folder, "tensors/x.safetensors").mkdir()
    Path(folder, "tensors/dangling.safetensors").symlink_to("nowhere")
    Path(folder, "tensors/loop.safetensors").symlink_to("loop.safetensors")
    assert [ref.name for ref in store.list_tensors()[0]] == ["w"]
    with pytest.raises(NotFound):
        store.get_tensor("x")


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="needs Linux's list of mappings")
def test_a_sweep_unmaps_what_another_worker_replaced_or_deleted(folder):
    def mapped():
        return [line for line in Path("/proc/self/maps").read_text().splitlines() if folder in line]

    store, other = open_store(folder, PLENTY), open_store(folder, PLENTY)
    store.put_tensors({"kept": np.ones(9000), "replaced": np.ones(9000)})
    store.put_program("p", {"constants": {"w": np.ones(9000)}})
    other.get_tensors(["kept", "replaced"]), other.read_program("p")
    store.put_tensors({"replaced": np.zeros(9000)})
    store.delete_program("p")
    assert len(mapped()) == 3
    other.sweep()
    assert [Path(line.split()[-1]).name for line in mapped()] == ["kept.safetensors"]


def test_a_backup_that_is_renamed_into_place_comes_back_with_its_version(folder):
    store, file = open_store(folder, PLENTY), Path(folder, "tensors/w.safetensors")
    version = store.put_tensor("w", np.ones(9000))
    backup = Path(shutil.copy(file, f"{folder}/incoming"))
    store.put_tensor("w", np.zeros(9000))
    in_use = store.get_tensor("w")
    backup.replace(file)
    restored, restored_version = store.read_tensor("w")
    assert restored.all() and restored_version == version and not in_use.any()
