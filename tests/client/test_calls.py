"""Both clients, by both ways of carrying requests, against a real server."""

import array

import numpy as np
import pytest
import safetensors.numpy
import scipy.sparse

from tensorpost import Formatted, InvalidRequest, NotFound, PreconditionFailed, ProgramBuilder, Ref, Unauthorized
from tensorpost_tensors.dtypes import ALL, NARROW, NUMPY
from tests.conftest import running_server

GRID = np.arange(12, dtype=np.float32).reshape(3, 4)


class OnlyDLPack:
    def __dlpack__(self, **options):
        return GRID.__dlpack__(**options)

    def __dlpack_device__(self):
        return GRID.__dlpack_device__()


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)
    assert type(got) is np.ndarray and got.flags.writeable and got.flags.aligned


def test_any_array_like_is_an_input(client):
    for given, want in [
        (GRID.T[::2], GRID.T[::2]),
        (GRID.astype(">f4"), GRID),
        (np.array(3, np.int8), np.array(3, np.int8)),
        (np.float64(2), np.array(2.0)),
        (np.zeros((0, 3)), np.zeros((0, 3))),
        (np.broadcast_to(GRID[0], (2, 4)), GRID[[0, 0]]),
        ([[1, 2.5]], np.float32([[1, 2.5]])),
        (range(3), np.arange(3)),
        (array.array("h", [1, 2]), np.int16([1, 2])),
        (OnlyDLPack(), GRID),
        ({"dtype": "half", "shape": [1], "data": [2]}, np.float16([2])),
        (scipy.sparse.csr_array(GRID), GRID),
        (scipy.sparse.dok_array(GRID), GRID),
    ]:
        assert_same(client.ops.neg(given), np.asarray(-want))


@pytest.mark.peers
def test_a_pytorch_tensor_is_an_input(client):
    import torch

    x = torch.tensor([[1.0, 2.0]], dtype=torch.bfloat16, requires_grad=True)
    assert_same(client.ops.cast(x.T, out_dtype=torch.float32), np.float32([[1], [2]]))
    assert_same(client.ops.muls(GRID, var_attr=torch.tensor(2.0)), GRID * 2)


def test_bare_numbers_take_the_dtype_of_a_typed_input(client):
    assert_same(client.ops.add(np.float16([1, 2]), 1), np.float16([2, 3]))


def test_every_dtype_comes_back_writable_at_every_size(client):
    for dtype in ALL:
        for count in (3, 9000, 100_001):
            x = (np.arange(count) % 7).astype(NUMPY[dtype])
            assert_same(client.ops.reshape(x, shape=[1, -1]), x[None])


def test_narrow_dtypes_come_back_with_a_byte_for_each_value(client):
    for dtype in NARROW:
        x = np.resize([1, 2, 4], (3, 11_001)).astype(NUMPY[dtype])
        got = client.ops.transpose(x)
        assert (got.dtype, got.tobytes()) == (x.dtype, x.T.tobytes()) and got.flags.writeable


def test_a_later_reply_leaves_an_earlier_result_alone(client):
    kept = [client.ops.add(np.zeros(300_000, np.float32), value)[5:] for value in range(4)]
    assert [set(result) for result in kept] == [{0}, {1}, {2}, {3}]


def test_several_outputs_are_a_named_tuple_and_a_list_output_is_a_list(client):
    result = client.ops.layer_norm(GRID, begin_norm_axis=np.int64(1))
    assert result._fields == ("y", "mean", "variance") and result.mean.tolist() == [1.5, 5.5, 9.5]
    assert client.ops.layer_norm(GRID, outputs=["mean"]).y is None
    left, right = client.ops.split(GRID, axis=1, num=2)
    assert_same(client.ops.concat((right, left), axis=1), GRID[:, [2, 3, 0, 1]])
    assert_same(client.run("cast", {"X": [1.5]}, {"out_dtype": np.int8})["out"], np.int8([1]))


@pytest.mark.parametrize("format", ["aB8b", "csr", "coo"])
def test_formatted_tensors_travel_both_ways_and_are_stored_as_they_are(client, name, format):
    formatted = client.ops.reorder(GRID, format=format)
    assert isinstance(formatted, Formatted) and formatted.shape == (3, 4) and formatted.data.flags.writeable
    assert_same(client.ops.neg(formatted), -GRID)
    assert_same(client.ops.neg(client.put_tensor(name, formatted)), -GRID)
    assert_same(client.get_tensor(name).data, formatted.data)


def test_errors_are_typed_and_carry_the_message(client):
    with pytest.raises(NotFound, match="Did you mean 'add'"):
        client.run("addd", {})
    with pytest.raises(NotFound, match="unknown operator"):
        client.run("a b?\r\n", {})
    with pytest.raises(InvalidRequest, match=r"\[3, 4\]") as caught:
        client.ops.add(GRID, GRID.T)
    assert caught.value.status == 422 and caught.value.field.startswith("inputs")
    with pytest.raises(InvalidRequest, match=r"inputs\.x.*complex"):
        client.ops.neg(np.ones(1, complex))
    with pytest.raises(InvalidRequest, match="1 to 200"):
        client.get_tensor("../ops")


def test_infer_needs_no_data(client):
    reply = client.infer("add", {"x": {"dtype": np.float32, "shape": ["n", 1, 1]}, "y": GRID})
    assert reply["outputs"] == {"out": {"dtype": "float32", "shape": ["n", 3, 4]}}


def test_metadata(client):
    assert "add" in [operator["name"] for operator in client.list_operators()]
    assert client.describe("ELEWISE_ADD")["name"] == "add" and client.runtime()["threads"] >= 1


def test_stored_tensors(client, name):
    ref = client.put_tensor(name, GRID)
    assert ref == Ref(name, "float32", (3, 4)) and ref in client.list_tensors()
    assert client.run("neg", {"x": Ref(name)}, store={"out": name}) == {"out": ref}
    assert_same(client.get_tensor(ref), -GRID)
    client.put_tensor(name, [1, 2])
    assert_same(client.ops.neg(ref), np.int64([-1, -2]))
    client.delete_tensor(ref)
    with pytest.raises(NotFound):
        client.get_tensor(name)


def test_stored_programs(client, name):
    p = ProgramBuilder()
    program = p.build(y=p.placeholder("x", np.float32, ["n", 4]) * client.put_tensor(name, GRID[1]) + 1)
    assert client.put_program(name, program)["outputs"] == {"y": {"dtype": "float32", "shape": ["n", 4]}}
    assert name in client.list_programs() and list(client.get_program(name)["inputs"]) == ["x"]
    for each in (name, program):
        assert_same(client.run_program(each, {"x": GRID})["y"], GRID * GRID[1] + 1)
    results = client.map_program(name, [{"x": GRID[:count]} for count in range(4)])
    assert [len(result["y"]) for result in results] == [0, 1, 2, 3]
    client.delete_program(name)
    assert name not in client.list_programs()


def test_upload_stores_a_whole_file_or_checks_it_first(client, name, tmp_path, capsys):
    tensors = {"a.weight": GRID, "b": np.array(True), "empty": np.zeros((0, 2), np.int16)}
    safetensors.numpy.save_file(tensors, tmp_path / "good")
    refs = client.upload(tmp_path / "good", f"{name}.", progress=True)
    for key, tensor in tensors.items():
        assert refs[key].name == f"{name}.{key}"
        assert_same(client.get_tensor(refs[key]), tensor)
    assert "#" * 30 in capsys.readouterr().err
    safetensors.numpy.save_file({"dense/kernel:0": GRID}, tmp_path / "tf")
    assert_same(client.get_tensor(client.upload(tmp_path / "tf", name)["dense/kernel:0"]), GRID)
    (tmp_path / "cut").write_bytes(safetensors.numpy.save({"first": GRID, "last": GRID})[:-1])
    with pytest.raises(InvalidRequest, match="cut short"):
        client.upload(tmp_path / "cut", f"{name}-")
    assert client.list_tensors(f"{name}-") == []


def test_a_prefix_lists_and_deletes_nothing_else(client, name):
    refs = [client.put_tensor(name + end, 1) for end in (".a", ".b", "x")]
    assert client.list_tensors(f"{name}.") == refs[:2]
    client.delete_tensors(f"{name}.")
    with pytest.raises(InvalidRequest, match="empty"):
        client.delete_tensors("")
    assert client.list_tensors(name) == refs[2:]


def test_a_put_may_depend_on_the_stored_version(client, name):
    first = client.put_tensor(name, [1], if_none_match="*")
    client.put_tensor(name, [2], if_match=first.version)
    for stale in (
        lambda: client.put_tensor(name, [3], if_none_match="*"),
        lambda: client.put_tensor(name, [3], if_match=first.version),
        lambda: client.delete_tensor(name, if_match=first.version),
    ):
        with pytest.raises(PreconditionFailed):
            stale()
    assert client.get_tensor(name).tolist() == [2]


def test_map_keeps_order_and_stops_at_a_failure(client, capsys):
    results = client.map("muls", ({"x": [index]} for index in range(40)), {"var_attr": 2}, progress=True)
    assert [result["out"][0] for result in results] == list(range(0, 80, 2))
    assert "40 calls" in capsys.readouterr().err and client.map("neg", []) == []
    inputs = iter([{"x": "bad" if index == 5 else 1} for index in range(1000)])
    with pytest.raises(InvalidRequest) as caught:
        client.map("neg", inputs, concurrency=2)
    assert "input 5" in caught.value.__notes__[0] and list(inputs)


@pytest.mark.parametrize("count", [3, 500_000])
def test_map_takes_a_generator_that_refills_one_buffer(client, count):
    def frames():
        inputs = {"x": np.empty(count, np.float32)}
        for number in range(12):
            inputs["x"][:] = number
            yield inputs

    p = ProgramBuilder()
    program = p.build(out=-p.placeholder("x", "float32", [count]))
    for results in (client.map("neg", frames()), client.map_program(program, frames())):
        assert [np.unique(-result["out"]).tolist() for result in results] == [[number] for number in range(12)]


def test_a_refusal_that_comes_before_the_body_is_read_is_reported(connect, keyed_url):
    with pytest.raises(Unauthorized):
        connect(keyed_url, "wrong").ops.neg(np.zeros(4_000_000))
    assert connect(keyed_url, "made-up-key\n").ops.neg(1) == -1


@pytest.fixture(scope="module")
def keyed_url(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("keyed"), "--api-key", "made-up-key") as server:
        yield server.url
