"""Stored programs: versions, profiles, sequences and ONNX files."""

import asyncio
import resource

import httpx
import numpy as np
import onnx
import pytest

import tensorpost_kernels
from tensorpost import (
    AsyncClient,
    Client,
    ConnectionFailed,
    InvalidRequest,
    MalformedBody,
    NotFound,
    PreconditionFailed,
    ProgramBuilder,
)
from tests.conftest import running_server

X = np.float32([[1, 2]])


def scaling():
    p = ProgramBuilder()
    y = p.placeholder("x", "float32", ["n", 2]) * p.constant(np.float32([2, 3]), "w")
    return p.build(y=y, total=p.placeholder("before", "float32", ["n", 2]) + y)


def test_a_program_is_replaced_on_a_condition_and_rolled_back(client, name):
    first = client.put_program(name, scaling(), batch="n", warm={"n": 2}, if_none_match="*")
    saved = client.fetch_program(name, if_match=first["version"])
    second = client.replace_constants(name, {"w": np.float32([5, 5])}, if_match=first["version"])
    result = client.run_program(name, {"x": X}, outputs=["y"])
    assert result["y"].tolist() == [[5, 10]] and result.version == second["version"] != first["version"]
    assert second["batch"] == "n" and client.describe_programs(name)[0]["version"] == result.version
    for stale in (
        lambda: client.put_program(name, saved, if_none_match="*"),
        lambda: client.replace_constants(name, {"w": X[0]}, if_match=first["version"]),
        lambda: client.run_program(name, {"x": X}, outputs=["y"], if_match=first["version"]),
        lambda: client.delete_program(name, if_match=first["version"]),
    ):
        with pytest.raises(PreconditionFailed):
            stale()
    client.put_program(name, saved, if_match=second["version"])
    assert client.run_program(name, {"x": X}, outputs=["y"])["y"].tolist() == [[2, 6]]
    assert tensorpost_kernels.compile(saved)({"x": X, "before": X})["total"].tolist() == [[3, 8]]
    assert client.list_programs(name) == [name]


def test_a_profile_is_beside_the_outputs(client):
    result = client.run_program(scaling(), {"x": X, "before": X}, profile=True)
    assert list(result) == ["y", "total"]
    assert [op for step in result.profile["steps"] for op in step["ops"]] == ["mul", "add"]


def test_a_sequence_carries_an_output_to_the_next_run(client, name):
    client.put_program(name, scaling())
    sequence = client.sequence(name, {"total": "before"})
    assert list(sequence.run({"x": X, "before": X})) == ["y"]
    with pytest.raises(InvalidRequest):
        sequence.run({"x": [1, 2, 3]})
    assert sequence.run({"x": 2 * X})["y"].tolist() == [[4, 12]]


def counter():
    p = ProgramBuilder()
    after = p.placeholder("before", "int64", []) + 1
    return p.build(after=after, count=after * 1)


class LosesReplies(httpx.HTTPTransport):
    is_losing = False

    def handle_request(self, request):
        response = super().handle_request(request)
        if self.is_losing:
            response.read()
            raise httpx.ReadError("as scripted")
        return response


def test_a_sequence_whose_reply_was_lost_gives_an_error_and_never_a_wrong_count(server_url, name):
    client = Client(server_url, transport=(network := LosesReplies()))
    client.put_program(name, counter())
    with client.sequence(name, {"after": "before"}) as sequence:
        assert [sequence.run(inputs)["count"] for inputs in ({"before": 0}, {}, {})] == [1, 2, 3]
        network.is_losing = True
        with pytest.raises(ConnectionFailed, match="not repeated"):
            sequence.run({})
        network.is_losing = False
        with pytest.raises(NotFound) as caught:
            sequence.run({})
        assert caught.value.code == "unknown_state"


def test_a_sequence_takes_one_run_at_a_time_and_closing_frees_its_state(server_url, name):
    async def main():
        async with AsyncClient(server_url) as client:
            await client.put_program(name, counter())
            async with client.sequence(name, {"after": "before"}) as sequence:
                first, second = await asyncio.gather(
                    sequence.run({"before": 0}), sequence.run({"before": 5}), return_exceptions=True
                )
            assert first["count"] == 1 and "middle of a run" in str(second)
            with pytest.raises(InvalidRequest, match="closed"):
                await sequence.run({"before": 0})
            return first._state

    late = httpx.post(f"{server_url}/v1/programs/{name}/run", json={"inputs": {}, "state": asyncio.run(main())})
    assert late.json()["code"] == "unknown_state"


@pytest.fixture(scope="module")
def small_url(tmp_path_factory):
    """Its bodies are so small that a model of 256 KiB must go in pieces."""
    with running_server(tmp_path_factory.mktemp("small"), "--max-body", "64KiB", "--max-result", "16MiB") as server:
        yield server.url


def save_model(path, width=256, **external):
    """`y = x @ w + b`. It returns what that gives for ones."""
    w, b = np.arange(width * width, dtype=np.float32).reshape(width, width) % 7, np.ones(width, np.float32)
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> dense (float[n, {width}] x) => (float[n, {width}] y)'
        "{ h = MatMul(x, w)  y = Add(h, b) }"
    )
    model.graph.initializer.extend([onnx.numpy_helper.from_array(w, "w"), onnx.numpy_helper.from_array(b, "b")])
    onnx.helper.set_model_props(model, {"location": "not a file"})
    onnx.save(model, path, save_as_external_data=bool(external), size_threshold=0, **external)
    return (w.sum(0) + b)[None]


@pytest.mark.parametrize("width", [4, 256])
@pytest.mark.parametrize("external", [{}, {"location": "ü" * 70 + ".data"}, {"all_tensors_to_one_file": False}])
def test_an_onnx_file_is_put_whole_or_in_pieces(small_url, tmp_path, name, capsys, width, external):
    wanted, client = save_model(tmp_path / "model.onnx", width, **external), Client(small_url)
    assert list(client.put_program(name, str(tmp_path / "model.onnx"), progress=True)["inputs"]) == ["x"]
    np.testing.assert_array_equal(client.run_program(name, {"x": np.ones_like(wanted)})["y"], wanted)
    assert "#" * 30 in capsys.readouterr().err and client.list_tensors() == []


def test_a_model_may_have_more_data_files_than_a_process_may_hold_open(server_url, tmp_path, name):
    graph = "dense (float[1] x0) => (float[1] x300) {" + " ".join(f"x{n + 1} = Add(x{n}, w{n})" for n in range(300))
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + graph + "}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.float32([1]), f"w{n}") for n in range(300))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))  # as on macOS
    try:
        Client(server_url).put_program(name, tmp_path / "m.onnx")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert Client(server_url).run_program(name, {"x0": [1]}, "numpy")["x300"].tolist() == [301]


def test_a_model_is_put_from_links_as_in_hugging_faces_cache(connect, small_url, tmp_path, name):
    (blobs := tmp_path / "blobs").mkdir()
    (snapshot := tmp_path / "snapshots/main/onnx").mkdir(parents=True)
    wanted, client = save_model(snapshot / "model.onnx", location="model.onnx_data"), connect(small_url)
    for number, file in enumerate(list(snapshot.iterdir())):
        file.symlink_to(file.rename(blobs / str(number)))
    client.put_program(name, snapshot / "model.onnx")
    np.testing.assert_array_equal(client.run_program(name, {"x": np.ones_like(wanted)})["y"], wanted)


def test_a_file_that_cannot_be_served_is_explained_and_leaves_nothing(small_url, tmp_path):
    client, path = Client(small_url), tmp_path / "model.onnx"
    save_model(path, location="my.weights")
    whole = path.read_bytes()
    for contents, message in [
        (whole.replace(b"my.weights", b"../weights"), "outside its folder"),
        (whole.replace(b"my.weights", b"no.weights"), "no.weights.*missing"),
        (whole.replace(b"Add", b"Odd"), "Odd"),
        (whole[:-9], "cut"),
        (b"", "empty"),
        (b"\x08\x08\x12" + bytes(100_000), "damaged"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"PK\x03\x04archive/data.pkl" + bytes(100_000), "PyTorch checkpoint"),
    ]:
        path.write_bytes(contents)
        with pytest.raises((InvalidRequest, MalformedBody), match=message):
            client.put_program("refused", path)
    assert client.list_tensors() == [] and client.list_programs("refused") == []


def test_an_interrupted_upload_removes_its_pieces(small_url, tmp_path):
    class Interrupted(httpx.HTTPTransport):
        def handle_request(self, request):
            if request.url.path.endswith(".3"):
                assert len(Client(small_url).list_tensors()) == 3
                raise KeyboardInterrupt
            return super().handle_request(request)

    save_model(tmp_path / "model.onnx")
    with pytest.raises(KeyboardInterrupt):
        Client(small_url, transport=Interrupted()).put_program("interrupted", tmp_path / "model.onnx")
    assert Client(small_url).list_tensors() == []
