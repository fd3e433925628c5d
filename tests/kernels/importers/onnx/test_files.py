"""External data, files that are no models, models that cannot run, and models that ask for too much."""

import gc
import gzip
import io
import pickle
import re
import subprocess
import sys
import tempfile
import weakref
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tensorpost_kernels import InvalidRequest, TensorpostError, TooLarge, compile
from tensorpost_kernels.backends.regions import mapping_of
from tensorpost_kernels.importers.onnx import files, import_model
from tensorpost_kernels.programs import Program

from .written import imported, noise, parsed

WEIGHTS = noise(3, 400)
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 4800\n"


def layer():
    return parsed("m (float[n, 3] x) => (y) { y = MatMul(x, w) }", w=WEIGHTS)


def external_layer(location="weights.bin", **placement):
    model = layer()
    [tensor] = model.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = tensor.EXTERNAL
    for key, value in {"location": location, **placement}.items():
        tensor.external_data.add(key=key, value=str(value))
    return model.SerializeToString()


def assert_is_the_layer(source):
    np.testing.assert_array_equal(compile(source)({"x": np.eye(3, dtype=np.float32)}, "numpy")["y"], WEIGHTS)


@pytest.mark.parametrize("location", ["weights.bin", "./weights.bin", "data/wéights 1.bin", "data\\weights.bin"])
@pytest.mark.parametrize("offset", [0, 3])
def test_external_data_is_read_from_beside_the_model(tmp_path, monkeypatch, location, offset):
    (tmp_path / "data").mkdir()
    (tmp_path / location.replace("\\", "/")).write_bytes(bytes(offset) + WEIGHTS.tobytes())
    (tmp_path / "model.onnx").write_bytes(external_layer(location, offset=offset))
    monkeypatch.chdir(tmp_path)
    assert_is_the_layer("model.onnx")


def test_external_data_may_lie_past_four_gibibytes(tmp_path):
    with (tmp_path / "weights.bin").open("wb") as file:
        file.seek(2**32 + 64)
        file.write(WEIGHTS.tobytes())
    (tmp_path / "model.onnx").write_bytes(external_layer(offset=2**32 + 64, length=WEIGHTS.nbytes))
    assert_is_the_layer(tmp_path / "model.onnx")


def test_links_are_followed_as_in_hugging_faces_cache(tmp_path):
    (snapshot := tmp_path / "snapshots/1/onnx").mkdir(parents=True)
    (tmp_path / "blobs").mkdir()
    for name, blob, data in [("model.onnx", "a", external_layer()), ("weights.bin", "b", WEIGHTS.tobytes())]:
        (tmp_path / "blobs" / blob).write_bytes(data)
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
    assert_is_the_layer(snapshot / "model.onnx")


@pytest.mark.parametrize("location", ["../secret.bin", "{root}/secret.bin", "link.bin", "..\\secret.bin"])
def test_a_model_cannot_reach_outside_its_folder(tmp_path, location):
    (folder := tmp_path / "model").mkdir()
    (tmp_path / "secret.bin").write_bytes(WEIGHTS.tobytes())
    (folder / "link.bin").symlink_to(tmp_path / "secret.bin")
    (folder / "model.onnx").write_bytes(external_layer(location.format(root=tmp_path)))
    with pytest.raises(InvalidRequest, match="outside its folder"):
        compile(folder / "model.onnx")


def test_bytes_open_no_file_and_list_what_they_need(tmp_path, monkeypatch):
    (tmp_path / "weights.bin").write_bytes(WEIGHTS.tobytes())
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidRequest, match="external data") as refusal:
        import_model(external_layer())
    assert refusal.value.problem()["locations"] == ["weights.bin"]
    pieces = np.split(np.frombuffer(WEIGHTS.tobytes(), np.uint8), [7, 7, 1000])
    assert_is_the_layer(import_model(memoryview(external_layer()), external={"weights.bin": pieces}))


@pytest.mark.parametrize(
    ("data", "said"),
    [(None, "missing"), (b"", "cut short"), (WEIGHTS.tobytes()[:-1], "cut short"), (POINTER, "Git LFS")],
)
def test_faulty_external_data_is_named(tmp_path, data, said):
    (tmp_path / "model.onnx").write_bytes(external_layer())
    if data is not None:
        (tmp_path / "weights.bin").write_bytes(data)
    with pytest.raises(InvalidRequest, match=f"weights.bin.*{said}"):
        compile(tmp_path / "model.onnx")


def test_tensors_that_overlap_cannot_multiply_the_memory():
    model = parsed(f"m () => (y) {{ y = Sum({', '.join(f'w{index}' for index in range(9))}) }}")
    for index in range(9):
        tensor = model.graph.initializer.add(name=f"w{index}", dims=[2**18], data_type=1, data_location=1)
        tensor.external_data.add(key="location", value="w")
        tensor.external_data.add(key="offset", value=str(index))
    with pytest.raises(TooLarge, match="overlap"):
        import_model(model.SerializeToString(), external={"w": [np.zeros(2**20 + 9, np.uint8)]})


def checkpoint():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    return data.getvalue()


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (POINTER, "Git LFS pointer"),
        (POINTER.replace(b"\n", b"\r\n"), "Git LFS pointer"),
        (checkpoint(), "PyTorch checkpoint"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "PyTorch checkpoint"),
        (gzip.compress(b"x", mtime=0), "gzip"),
        (b'\x10\0\0\0\0\0\0\0{"w": {}}', "safetensors"),
        (b"\n<!DOCTYPE html>", "web page"),
        (b"", "empty"),
        (b"hello", "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_kind_of_file_is_named(data, said):
    with pytest.raises(TensorpostError, match=said):
        import_model(data)


def test_a_file_that_is_cut_anywhere_says_so():
    model = parsed("m (float[1] x) => (y) { y = Add(x, w) }", w=noise(1))
    del model.opset_import[1]
    whole = model.SerializeToString()
    for length in range(1, len(whole)):
        with pytest.raises(TensorpostError, match="cut short"):
            import_model(whole[:length])


def test_a_damaged_file_never_gives_a_raw_error():
    text = """m (float[n, 4] x) => (y) <int64[3] shape = {0, 2, -1}, float[2] w = {1, 2}> {
        r = Reshape(x, shape)
        t = Transpose<perm = [0, 2, 1]>(r)
        a, b = Split<axis = 1, num_outputs = 2>(t)
        c = Concat<axis = 1>(b, a)
        y = LayerNormalization<epsilon = 0.001>(c, w)
    }"""
    whole, rng, refused = parsed(text).SerializeToString(), np.random.default_rng(0), 0
    for place in [*range(len(whole))] * 3:
        damaged = bytearray(whole)
        damaged[place] = rng.choice([0, 1, 2, 7, 8, 127, 255, rng.integers(256)])
        try:
            Program(import_model(bytes(damaged))).describe()
        except TensorpostError as error:
            assert error.status < 500
            refused += 1
    assert refused > len(whole)


def test_one_refusal_lists_every_fault_with_its_node():
    with pytest.raises(InvalidRequest) as refusal:
        imported("""m (float[1, 1, 4] x, string[1] words) => (y, z) {
            ["first"] a = local.Mystery(x)
            ["second"] b = Relu<sharpness = 2>(a)
            ["third"] c = LpNormalization<p = 3>(b)
            ["fine"] d = Flatten<axis = -1>(c)
            ["fourth"] y = local.Mystery(d)
            ["fifth"] z = StringNormalizer(words)
        }""")
    assert refusal.value.code == "unsupported_model"
    assert str(refusal.value).splitlines()[1:] == [
        "- the input 'words': tensors of the type string are not supported.",
        "- local.Mystery (node 'first', 'fourth'): this operator is not part of standard ONNX, and is not supported.",
        "- Relu (node 'second'): the attribute 'sharpness' is not supported.",
        "- LpNormalization (node 'third'): p must be 1 or 2, but is 3.",
        "- StringNormalizer (node 'fifth'): this operator is not supported.",
    ]


@pytest.mark.parametrize("opset", [6, 1000])
def test_an_opset_whose_meaning_is_not_known_is_refused(opset):
    with pytest.raises(InvalidRequest, match=f"opset {opset}"):
        imported("m (float[1] x) => (y) { y = Add(x, x) }", opset)


def test_a_huge_constant_is_left_to_the_run_and_its_limits():
    document = imported("m () => (y) <int64[2] s = {1000000, 1000000}> { c = ConstantOfShape(s) y = ReduceSum(c) }")
    assert sum(array.nbytes for array in document["constants"].values()) < 100
    assert Program(document).prepare({}).cost.work > 10**12


def test_folding_stops_at_the_limits():
    model = parsed("m () => (y) <int64[1] s = {1000}> { y = ConstantOfShape(s) }").SerializeToString()
    assert not import_model(model)["nodes"]
    assert import_model(model, max_bytes=3999)["nodes"] and import_model(model, max_work=999)["nodes"]


def test_a_function_that_calls_itself_is_stopped():
    with pytest.raises(TooLarge, match="deep"):
        imported("""m (float[1] x) => (y) { y = local.F(x) }
            <domain: "local", opset_import: ["local" : 1]> F (a) => (b) { b = local.F(a) }""")


def test_only_the_document_holds_the_weights():
    gc.disable()
    try:
        weights = weakref.ref(import_model(layer().SerializeToString())["constants"]["w"])
        assert weights() is None
    finally:
        gc.enable()


def test_the_onnx_package_is_not_imported_before_it_is_needed():
    subprocess.run(
        [sys.executable, "-c", "import sys, tensorpost_kernels; assert 'onnx' not in sys.modules"], check=True
    )


LARGE_WEIGHTS = {"w": noise(129, 255), "b": noise(255), "v": noise(255, 131, dtype=np.float16)}


@pytest.fixture
def large_file(tmp_path, monkeypatch):
    """Its two matrices are large enough to be spilled, and do not lie aligned in it."""
    monkeypatch.setattr(files, "_LEAST_SPILLED_FILE_BYTES", 0)
    text = "m (float[n, 129] x) => (y, v) { p = MatMul(x, w) y = Add(p, b) }"
    (path := tmp_path / "model.onnx").write_bytes(parsed(text, **LARGE_WEIGHTS).SerializeToString())
    return path


def test_a_large_file_s_weights_are_mapped_from_a_copy_that_outlives_it(large_file):
    constants, model = import_model(large_file)["constants"], compile(large_file)
    assert {name for name, array in constants.items() if mapping_of(array)} == {"w", "v"}
    large_file.write_bytes(b"")
    for backend in ("jit", "numpy"):
        results = model({"x": np.eye(129, dtype=np.float32)}, backend)
        np.testing.assert_array_equal(results["y"], LARGE_WEIGHTS["w"] + LARGE_WEIGHTS["b"])
        np.testing.assert_array_equal(results["v"], LARGE_WEIGHTS["v"])


def test_a_large_file_is_read_without_a_temporary_folder_too(large_file, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(large_file.parent / "absent"))
    np.testing.assert_array_equal(import_model(large_file)["constants"]["w"], LARGE_WEIGHTS["w"])


def test_a_large_file_that_is_cut_short_anywhere_says_so(large_file):
    whole = large_file.read_bytes()
    for length in [*range(1, 120), *range(120, len(whole), 9001), *range(len(whole) - 90, len(whole) - 20)]:
        large_file.write_bytes(whole[:length])
        with pytest.raises(TensorpostError, match=f"cut short.* it has {length} bytes"):
            import_model(large_file)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_mapped_weights_leave_memory_once_they_are_packed(large_file):
    checked = Program(document := import_model(large_file))
    checked.run({"x": np.ones((300, 129), np.float32)}, outputs=["y"])
    start = np.frombuffer(mapping_of(document["constants"]["w"]), np.uint8).ctypes.data
    maps = Path("/proc/self/smaps").read_text()
    assert re.search(rf"^{start:x}-.*?^Rss: +(\d+)", maps, re.MULTILINE | re.DOTALL)[1] == "0"
