"""Back ends beside each other in one program."""

import numpy as np
import pytest

import tensorpost_kernels
from tensorpost_kernels import Backend
from tensorpost_kernels.backends.interface import BACKENDS
from tensorpost_kernels.core.reference import run_reference
from tensorpost_kernels.core.wiring import gather, scatter
from tensorpost_kernels.programs import Program
from tensorpost_kernels.runtime.jobs import finish

from .documents import node, program


class Shelf:
    """A memory that holds bytes, which no kernel of the host could take for arrays. It notes each copy."""

    def __init__(self):
        self.copies = []

    def upload(self, tensor):
        self.copies.append(("up", tensor.shape))
        return put(tensor)

    def download(self, buffer):
        self.copies.append(("down", buffer[1]))
        return get(buffer)


def put(array):
    return array.tobytes(), array.shape


def get(buffer):
    return np.frombuffer(buffer[0], np.float32).reshape(buffer[1])


class OneKernel:
    weights_bytes = peak_bytes = nbytes = 0
    instant = False

    def __init__(self, memory, region):
        self.memory, self.region, self.groups = memory, region, [list(range(len(region.calls)))]

    def warm(self):
        outline = self.region.outline
        self.constants = {name: outline.constants.derive(name, "shelf", self.memory.upload) for name in outline.fixed}

    def run(self, inputs, lap=None):
        values = {name: get(buffer) for name, buffer in (self.constants | inputs).items()}
        for wires, call in zip(self.region.outline.nodes, self.region.calls, strict=True):
            values |= scatter(wires.outputs, run_reference(call, gather(wires.inputs, values)))
        return {name: put(values[name]) for name in self.region.outline.gives}


@pytest.fixture(autouse=True)
def own_back_ends():
    before = dict(BACKENDS)
    yield
    BACKENDS.clear()
    BACKENDS.update(before)


@pytest.fixture
def toy():
    memory = Shelf()
    backend = Backend("toy", priority=50, memory=memory, lowering=lambda region: OneKernel(memory, region))
    backend.lowers("matmul", "neg", dtypes=("float32",))
    return backend


def plan_of(checked):
    return [(step["backend"], step["ops"]) for step in checked.describe()["plan"]]


def test_a_back_end_with_its_own_memory_runs_part_of_a_program_beside_jit(toy):
    nodes = [
        node("relu", "a", x="x"),
        node("matmul", "b", x="a", y="w"),
        node("neg", "c", x="b"),
        node("add", "d", x="c", y="c"),
        node("mul", "e", x="d", y="d"),
        node("neg", "f", x="b"),
    ]
    w = np.arange(6, dtype=np.float32).reshape(3, 2)
    checked = Program(program(nodes, ["e", "f"], {"w": w}, x=["n", 3]))
    expected = [("jit", ["relu"]), ("toy", ["matmul", "neg"]), ("jit", ["add", "mul"]), ("toy", ["neg"])]
    assert plan_of(checked) == expected
    for rows in (4, 5):
        x = np.arange(-3, 3 * rows - 3, dtype=np.float32).reshape(rows, 3)
        results, product = finish(checked.prepare({"x": x})), np.maximum(x, 0) @ w
        np.testing.assert_array_equal(results["e"], 4 * product**2)
        np.testing.assert_array_equal(results["f"], -product)
    # The weights go up once, and `b` never leaves the toy's memory.
    each_run = [[("up", (rows, 3)), ("down", (rows, 2)), ("down", (rows, 2))] for rows in (4, 5)]
    assert toy.memory.copies == [("up", (3, 2)), *each_run[0], *each_run[1]]


def test_one_call_is_a_region_of_one_node(toy):
    assert tensorpost_kernels.run("neg", {"x": [1.0, 2]}, backend="toy")["out"].tolist() == [-1, -2]
    assert toy.memory.copies == [("up", (2,)), ("down", (2,))]


def test_a_node_that_a_plugin_takes_is_not_fused_into_its_neighbours():
    plugin = Backend("eager", priority=1000)
    plugin.kernel("neg")(lambda call: lambda inputs: {"out": inputs["x"] + 100})
    nodes = [node("relu", "a", x="x"), node("neg", "b", x="a"), node("relu", "c", x="b")]
    checked = Program(program(nodes, ["c"], x=["n"]))
    assert plan_of(checked) == [("jit", ["relu"]), ("eager", ["neg"]), ("jit", ["relu"])]
    assert finish(checked.prepare({"x": [1]}))["c"].tolist() == [101]


def test_a_plugins_kernel_is_never_handed_inputs_of_two_widths():
    plugin = Backend("eager", priority=1000)
    plugin.kernel("mul")(lambda call: lambda inputs: {"out": inputs["x"] * inputs["y"] + 1})
    results = [tensorpost_kernels.run("mul", {"x": np.float16([2**-10]), "y": y})["out"] for y in (2**10, 2**20)]
    assert [(out.dtype, out[0]) for out in results] == [(np.float16, 2), (np.float16, 1024)]


def test_a_plugins_back_end_replaces_only_a_built_in_one_that_gives_way():
    Backend("later", gives_way=True)
    assert Backend("later") is BACKENDS["later"]
    for name in ("later", "jit", "auto"):
        with pytest.raises(ValueError, match="taken"):
            Backend(name)
