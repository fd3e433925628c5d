"""What holds for every store. Each test runs on a folder and on an S3 server."""

import contextlib
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy

from tensorpost_service.store import Condition, open_store
from tensorpost_tensors.dtypes import ALL, NARROW, NUMPY
from tensorpost_tensors.errors import InvalidRequest, NotFound, PreconditionFailed, StoreFull, TensorpostError
from tensorpost_tensors.values import Formatted, Ref

PLENTY = 2**30
PROGRAM = {
    "placeholders": {"x": {"dtype": "float32", "shape": ["n", 3]}},
    "constants": {"w": np.arange(3, dtype=np.float32), "__metadata__": np.array(True), "a/b: é": np.int16([1, 2, 3])},
    "nodes": [{"op": "muls", "inputs": {"x": "x"}, "attrs": {"var_attr": -float("inf")}, "outputs": {"out": "y"}}],
    "outputs": ["y"],
}
BLOCKED = Formatted(np.float32([1, 2, 3, 0, 0, 0, 0, 0]), (1, 3, 1, 1), "nChw8c")
SPARSE = Formatted(np.float16([0, -0.0, 5]), (2, 9), "csr", np.int32([1, 4, 8]), np.int64([0, 2, 3]))


@pytest.fixture
def store(location):
    return open_store(location, PLENTY)


def identity(tensor):
    if isinstance(tensor, Formatted):
        return tensor.shape, tensor.format, *map(identity, (tensor.data, tensor.indices, tensor.pointers))
    return tensor if tensor is None else (tensor.dtype, tensor.shape, tensor.tobytes())


def assert_is_the_program(document):
    assert document | {"constants": None} == PROGRAM | {"constants": None}
    assert list(document["constants"]) == list(PROGRAM["constants"])
    assert [*map(identity, document["constants"].values())] == [*map(identity, PROGRAM["constants"].values())]


def names(store):
    return [ref.name for ref in store.list_tensors()[0]]


def test_every_dtype_keeps_its_bits(store, location):
    noise = np.random.default_rng(0).integers(0, 256, 48, np.uint8)
    tensors = {dtype: (noise % 2 if dtype == "bool" else noise).view(NUMPY[dtype]).reshape(2, -1) for dtype in ALL}
    tensors |= {"scalar": np.array(1.5), "empty": np.zeros((3, 0)), "strided": np.arange(12).reshape(3, 4).T[::2]}
    tensors |= {"large": np.arange(5_000_003, dtype=np.int32), "blocked": BLOCKED, "sparse": SPARSE}
    store.put_tensors(tensors)
    reopened = open_store(location, PLENTY)
    for name, tensor in tensors.items():
        assert identity(reopened.get_tensor(name)) == identity(tensor), name
    assert not reopened.get_tensor("large").flags.writeable and not reopened.get_tensor("scalar").flags.writeable
    assert reopened.get_tensor("large").ctypes.data % 64 == 0


@pytest.mark.parametrize("shape", [(2, 8), (3, 5), (), (0, 3)])
def test_narrow_dtypes_keep_their_bits_and_take_their_own_width(store, files, shape):
    codes = np.arange(np.prod(shape, dtype=int), dtype=np.uint8).reshape(shape)
    tensors = {dtype: codes.view(NUMPY[dtype]) for dtype in NARROW}
    store.put_tensors(tensors)
    for dtype, tensor in [*tensors.items()] * 2:
        assert identity(store.get_tensor(dtype)) == identity(tensor), dtype
    assert store.list_tensors()[0] == [Ref(dtype, dtype, shape) for dtype in sorted(NARROW)]
    for dtype in ("int4", "float4_e2m1fn"):
        assert (
            len(safetensors.deserialize(files[f"tensors/{dtype}.safetensors"])[0][1]["data"]) == (codes.size + 1) // 2
        )


def test_other_tools_read_the_files(store, files):
    store.put_tensors({"w": np.float32([[1, 2]]), "sparse": SPARSE, "half": np.ones(2, NUMPY["bfloat16"])})
    store.put_program("p", PROGRAM)
    assert safetensors.numpy.load(files["tensors/w.safetensors"])["w"].tolist() == [[1, 2]]
    assert safetensors.numpy.load(files["tensors/sparse.safetensors"])["indices:sparse"].tolist() == [1, 4, 8]
    assert safetensors.deserialize(files["tensors/half.safetensors"])[0][1]["dtype"] == "BF16"
    assert safetensors.numpy.load(files["programs/p.safetensors"])["constants.w"].tolist() == [0, 1, 2]


def test_a_program_keeps_its_document_and_constants(store, location):
    store.put_program("p", PROGRAM)
    assert_is_the_program(open_store(location, PLENTY).read_program("p")[0])
    assert store.list_programs() == (["p"], None) and names(store) == []


def test_a_version_never_comes_back_and_is_the_same_for_all(store, location):
    other, versions = open_store(location, PLENTY), set()
    for _ in range(20):
        version = store.put_program("p", PROGRAM)
        assert other.read_program("p")[1] == other.version("program", "p") == version
        versions.add(version)
    assert len(versions) == 20


def test_a_listed_program_has_its_version_size_and_date(store, files):
    version = store.put_program("p", PROGRAM)
    [entry] = store.describe_programs(["absent", "p"])
    assert abs(datetime.fromisoformat(entry.pop("modified")) - datetime.now(UTC)) < timedelta(minutes=1)
    assert entry == {"name": "p", "version": version, "bytes": len(files["programs/p.safetensors"])}


def test_a_condition_that_does_not_hold_changes_nothing(store):
    with pytest.raises(PreconditionFailed, match="nothing is stored"):
        store.put_tensor("w", np.ones(1), Condition(match=("*",)))
    old = store.put_tensor("w", np.ones(1), Condition(none_match=("*",)))
    new = store.put_tensor("w", np.ones(2), Condition(match=("other", old)))
    for condition in [Condition(match=(old,)), Condition(none_match=("*",)), Condition(("*",), (new,))]:
        with pytest.raises(PreconditionFailed, match=new):
            store.put_tensor("w", np.ones(3), condition)
        with pytest.raises(PreconditionFailed, match=new):
            store.delete_tensor("w", condition)
    assert store.version("tensor", "w") == new
    store.delete_tensor("w", Condition(match=(new,)))
    assert names(store) == []


def test_conditional_writes_from_several_workers_lose_no_update(store, location):
    def count_to_five(worker):
        for _ in range(5):
            while True:
                value, version = worker.read_tensor("count")
                with contextlib.suppress(PreconditionFailed):
                    worker.put_tensor("count", value + 1, Condition(match=(version,)))
                    break

    store.put_tensor("count", np.zeros(1))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count_to_five, [open_store(location, PLENTY) for _ in range(4)]))
    assert store.get_tensor("count") == 20


def test_the_writes_of_two_steps_are_never_mixed(store, location):
    def steps(number):
        worker = open_store(location, PLENTY)
        for _ in range(10):
            read = worker.get_tensors([*together, "absent"])
            assert list(read) == together and len({tensor.item() for tensor in read.values()}) == 1
            worker.put_tensors({name: tensor + 100**number for name, tensor in read.items()})

    together = list("abcdef")
    store.put_tensors({name: np.zeros(1) for name in together})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(steps, range(4)))
    assert len({store.get_tensor(name).item() for name in together}) == 1


def test_a_prefix_lists_and_deletes_its_own_names_only(store):
    inside, outside = ["l1.", "l1.A", "l1.a", "l1.b-c"], ["L1.a", "l", "l1", "l1-a", "l12.a", "m"]
    store.put_tensors({name: np.ones(1) for name in inside + outside})
    store.put_program("l1.p", PROGRAM)
    assert store.list_tensors("", 3, "l1.") == ([Ref(name, "float64", (1,)) for name in inside[:3]], "l1.a")
    assert store.list_tensors("l1.a", 3, "l1.") == ([Ref("l1.b-c", "float64", (1,))], None)
    for prefix in ("l1.", "l1.", "l1.s", "../", "é /"):
        store.delete_tensors(prefix)
    assert names(store) == outside
    assert store.list_programs(prefix="l1.") == (["l1.p"], None) and store.list_programs(prefix="m") == ([], None)


def test_a_write_is_seen_by_the_next_read_elsewhere(store, location):
    other, earlier = open_store(location, PLENTY), []
    for value in range(20):
        store.put_tensors({"w": np.full(5000, value)})
        earlier.append(other.get_tensor("w"))
        assert other.get_tensor("w") is earlier[-1]
    store.delete_tensor("w")
    assert [set(array) for array in earlier] == [{value} for value in range(20)]
    with pytest.raises(NotFound):
        other.get_tensor("w")


@pytest.mark.parametrize("method", ["get_tensor", "delete_tensor", "read_program", "delete_program"])
def test_an_absent_name_is_not_found(store, method):
    with pytest.raises(NotFound, match="'absent'"):
        getattr(store, method)("absent")


@pytest.mark.parametrize("name", ["", ".a", "..", "../a", "a/b", "a b", "a\n", "é", "a" * 201, "a@0", None])
def test_a_bad_name_is_refused_and_nothing_written(store, name):
    with pytest.raises(InvalidRequest, match="1 to 200"):
        store.put_tensors({"good": np.ones(1), name: np.ones(1)})
    assert names(store) == []


def test_pages_come_in_order_of_name(store):
    given = ["a", "A", "a-b", "a.b", "a.", "a..b", "a.safetensors", "__metadata__", "Z" * 200, "-"]
    store.put_tensors({name: np.full(2, index) for index, name in enumerate(given)} | {"z": BLOCKED})
    listed, after = [], ""
    while after is not None:
        page, after = store.list_tensors(after, 3)
        listed += page
    assert listed == [*(Ref(name, "int64", (2,)) for name in sorted(given)), Ref("z", "float32", (1, 3, 1, 1))]
    assert [store.get_tensor(name)[0] for name in given] == list(range(len(given)))


def test_damage_anywhere_is_an_error(store, files):
    store.put_tensors({"w": np.float32([1, 2, 3])})
    whole = files["tensors/w.safetensors"]
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [b"", whole[:-4], whole + b"\0", whole.replace(b"F32", b"I32"), *flipped]:
        files["tensors/w.safetensors"] = damaged
        with pytest.raises(TensorpostError, match="damaged") as caught:
            store.get_tensor("w")
        assert caught.value.status == 500 and names(store) == ["w"]
    store.delete_tensor("w")


def test_damage_after_the_first_read_is_an_error(store, files):
    store.put_tensors({"w": np.ones(50_000)})
    store.get_tensor("w")
    files["tensors/w.safetensors"] = files["tensors/w.safetensors"][:9000]
    with pytest.raises(TensorpostError, match="damaged"):
        store.get_tensor("w")


def test_what_does_not_fit_writes_nothing(location):
    store = open_store(location, 100_000)
    store.put_tensors({"a": np.zeros(60_000, np.uint8)})
    with pytest.raises(StoreFull, match="--max-store"):
        store.put_tensors({"a": np.ones(60_000, np.uint8), "b": np.ones(60_000, np.uint8)})
    assert names(store) == ["a"] and not store.get_tensor("a").any()
    for _ in range(3):
        store.put_tensors({"a": np.ones(90_000, np.uint8)})
    with pytest.raises(StoreFull):
        store.put_program("p", {"constants": {"w": np.ones(20_000, np.uint8)}})
    store.delete_tensor("a")
    store.put_tensors({"b": np.ones(90_000, np.uint8)})


def test_a_store_past_a_lowered_limit_can_still_shrink(store, location):
    store.put_tensors({"a": np.ones(9000), "b": np.ones(9000)})
    lowered = open_store(location, 1000)
    lowered.put_tensors({"a": np.ones(1)})
    lowered.delete_tensor("b")
    assert names(store) == ["a"]


WRITER = """
import contextlib, sys, numpy as np
from concurrent.futures import ThreadPoolExecutor
from tensorpost_service.store import Condition, open_store
from tensorpost_tensors.errors import PreconditionFailed
from tensorpost_tensors.errors import StoreFull
store = open_store(sys.argv[1], 20 * 4096)
def put(index):
    with contextlib.suppress(StoreFull):
        return store.put_tensors({f"{sys.argv[2]}{index}": np.zeros(0)})[0].name
print(flush=True), input()
print(*filter(None, ThreadPoolExecutor(3).map(put, range(15))))
"""


def test_the_limit_is_exact_across_processes_and_charges_empty_tensors(location):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, location, prefix], **pipes) for prefix in "abc"]
    for writer in writers:
        writer.stdout.readline()
    with ThreadPoolExecutor(3) as pool:
        written = " ".join(pool.map(lambda writer: writer.communicate("\n")[0], writers)).split()
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    assert len(written) == 20 and sorted(written) == names(open_store(location, PLENTY))


def test_a_program_changes_together_with_its_constants(store):
    def put_then_get(value):
        store.put_program("p", {"outputs": [value], "constants": {"w": np.full(9000, value)}})
        return store.read_program("p")[0]

    with ThreadPoolExecutor(4) as pool:
        for document in pool.map(put_then_get, range(40)):
            assert set(document["constants"]["w"]) == set(document["outputs"])


def test_a_newer_format_is_refused(store, location, files):
    files["tensorpost.json"] = b'{"format_version": 2}'
    with pytest.raises(TensorpostError, match="format version 2"):
        open_store(location, PLENTY)


def test_a_store_of_format_version_1_still_reads(tmp_path):
    store = open_store(str(shutil.copytree(Path(__file__).with_name("version-1"), tmp_path / "store")), PLENTY)
    assert names(store) == ["Weights", "blocked", "sparse"]
    assert store.get_tensor("Weights").tolist() == [[1, 2], [3, 4]]
    assert identity(store.get_tensor("blocked")) == identity(BLOCKED)
    assert identity(store.get_tensor("sparse")) == identity(SPARSE)
    assert_is_the_program(store.read_program("p")[0])
    version = store.read_program("p")[1]
    assert version == store.describe_programs(["p"])[0]["version"] != store.version("tensor", "Weights")
    store.put_program("p", PROGRAM, Condition(match=(version,)))
