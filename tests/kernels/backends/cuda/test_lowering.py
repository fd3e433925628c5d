"""Programs on the card: what is copied, what is replayed, and what happens when the card cannot go on."""

import collections
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensorpost_kernels import InvalidRequest, TooLarge, compile, run, verify
from tensorpost_kernels.backends.cuda import on_card
from tensorpost_kernels.backends.cuda.card import CardError
from tensorpost_kernels.backends.cuda.simulator import Simulator
from tensorpost_kernels.backends.cuda.trust import on_trial
from tensorpost_kernels.dispatch.calls import infer
from tensorpost_kernels.dispatch.metadata import describe_runtime
from tensorpost_kernels.programs import Profile, Program
from tensorpost_kernels.runtime.jobs import finish
from tensorpost_tensors.errors import Unavailable

from ...importers.onnx.written import assert_agree, imported, noise, operators_in
from ...programs.documents import node, program

LAYER = program(
    [
        node("matmul", "a", x="x", y="w"),
        node("relu", "b", x="a"),
        node("add", "c", x="b", y="a"),
        node("softmax", "d", x="c"),
    ],
    ["d"],
    {"w": noise(256, 256) / 16},
    x=["n", 256],
)


class Watched(Simulator):
    def __init__(self):
        super().__init__()
        self.seen, self.is_broken = collections.Counter(), False

    def upload(self, address, data):
        self.seen["up", data.nbytes] += 1
        super().upload(address, data)

    def download(self, data, address):
        self.seen["down", data.nbytes] += 1
        super().download(data, address)

    def capture(self, queue):
        replay = super().capture(queue)
        self.seen["captured"] += 1
        return lambda: (self.seen.update(["replayed"]), replay())

    def wait(self):
        if self.is_broken:
            raise CardError("an illegal address")


@pytest.fixture
def watched():
    with on_card(card := Watched()) as backend, on_trial():
        yield card, backend


def test_weights_go_up_once_inner_values_stay_and_later_runs_replay_one_graph(watched):
    model = compile(LAYER)
    for number in range(5):
        inputs = {"x": noise(3, 256) + number}
        assert_agree(model(inputs, "cuda"), model(inputs, "numpy"))
    assert watched[0].seen == {("up", 2**18): 1, ("up", 3072): 5, ("down", 3072): 5, "captured": 1, "replayed": 4}


def test_auto_leaves_the_card_alone_until_it_is_asked_and_then_shows_what_runs_on_the_processor(watched):
    document = program(
        [*LAYER["nodes"], node("cumsum", "e", {"axis": 1}, x="d")], ["e"], LAYER["constants"], x=["n", 256]
    )
    model, inputs = Program(document), {"x": noise(200, 256)}
    expected = finish(model.prepare(inputs))
    assert not watched[0].seen
    watched[1].configure(auto=True)
    assert_agree(finish(model.prepare(inputs, profile=(profile := Profile()))), expected)
    *on_the_card, last = [(step["backend"], step["ops"]) for step in profile.document()["steps"]]
    assert on_the_card == [("cuda", ["matmul"]), ("cuda", ["relu", "add"]), ("cuda", ["softmax"])]
    assert last[0] != "cuda" and last[1] == ["cumsum"]
    assert [step["backend"] for step in Program(document).describe()["plan"]] == [*["cuda"] * 3, last[0]]
    assert infer("neg", {"x": [1.0]})["backend"] == "numpy"


def test_after_a_fault_the_back_end_is_unavailable_and_the_processor_goes_on(watched):
    (card, backend), model, inputs = watched, compile(LAYER), {"x": noise(200, 256)}
    backend.configure(auto=True)
    expected, negated = model(inputs), run("neg", inputs)
    card.is_broken = True
    with pytest.raises(Unavailable, match="illegal address"):
        model(inputs)
    assert_agree(model(inputs), expected)
    assert_agree(run("neg", inputs), negated)
    [status] = (each for each in describe_runtime()["backends"] if each["name"] == "cuda")
    assert not status["available"] and "illegal address" in status["reason"]
    with pytest.raises(InvalidRequest, match="had a fault"):
        run("neg", inputs, backend="cuda")


def test_a_call_past_the_limit_is_refused_and_the_next_one_works(cuda):
    cuda.configure(max_bytes=100_000)
    with pytest.raises(TooLarge, match=r"60000 more bytes, but 60000 of the 100000 that --max-device-memory"):
        run("neg", {"x": np.ones(15_000, np.float32)}, backend="cuda")
    for count in range(12_000, 12_004):  # each size needs the room that the pool keeps for the one before
        assert (run("neg", {"x": np.ones(count, np.float32)}, backend="cuda")["out"] == -1).all()
        assert cuda.used_bytes() == 8 * count


def test_a_card_that_is_full_refuses_in_the_same_way():
    with on_card(Simulator(1000)) as backend, on_trial():
        backend.configure(max_bytes=10**9)
        with pytest.raises(TooLarge, match="no room"):
            run("neg", {"x": np.ones(200, np.float32)}, backend="cuda")
        assert run("neg", {"x": [1.0]}, backend="cuda")["out"] == -1


def test_inner_values_share_room_and_a_dropped_program_frees_its_weights(simulated):
    nodes = [node("softmax", f"v{at + 1}", x=f"v{at}") for at in range(12)]
    compile(program(nodes, ["v12"], v0=[4, 64]))({"v0": noise(4, 64)}, "cuda")
    assert simulated.used_bytes() == 4 * 1024  # the input, the result, and two in between
    simulated.configure(max_bytes=400_000)
    for _ in range(3):
        compile(LAYER)({"x": noise(3, 256)}, "cuda")


@pytest.mark.parametrize("index", [3, -4, 2**40])
def test_a_bad_index_is_refused_and_harms_nothing(cuda, index):
    inputs = {"x": noise(3, 5), "index": np.array([0, index])}
    with pytest.raises(InvalidRequest, match="from -3 to 2") as refusal:
        run("gather", inputs, backend="cuda")
    assert refusal.value.field == "inputs.index"
    nodes = [node("neg", "i", x="j"), node("gather", "y", x="x", index="i")]
    with pytest.raises(InvalidRequest, match=r"nodes\[1\]"):
        compile(program(nodes, ["y"], {"x": inputs["x"]}, "int64", j=[2]))({"j": -inputs["index"]}, "cuda")
    assert cuda.device.status().reason is None


def test_threads_share_the_card(cuda):
    model, batches = compile(LAYER), [{"x": noise(1 + number % 2, 256) + number} for number in range(16)]
    with ThreadPoolExecutor(4) as threads:
        for inputs, outputs in zip(batches, threads.map(lambda each: model(each, "cuda"), batches), strict=True):
            assert_agree(outputs, model(inputs, "numpy"))


CONVOLUTIONAL_NET = """
net (float[n, 3, 16, 16] x) => (float[n, 4] y) {
    a = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (x, stem, bias)
    b = BatchNormalization (a, bias, bias, bias, variance)
    c = Relu (b)
    d = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]> (c)
    e = Conv <pads = [1, 1, 1, 1], group = 8> (d, depthwise)
    f = Add (e, d)
    g = Concat <axis = 1> (f, d)
    h = GlobalAveragePool (g)
    i = Flatten (h)
    y = Gemm <transB = 1> (i, head, offset)
}"""
TRANSFORMER = """
encoder (int64[n, t] ids, float[n, 1, 1, t] mask) => (float[n, t, 16] y)
<int64[4] split = {0, 0, 2, 8}, int64[3] joined = {0, 0, 16}, float scale = {0.35}> {
    x = Gather (table, ids)
    normed = LayerNormalization (x, gain, gain)
    q0 = MatMul (normed, wq)  q1 = Reshape (q0, split)  q = Transpose <perm = [0, 2, 1, 3]> (q1)
    k0 = MatMul (normed, wk)  k1 = Reshape (k0, split)  k = Transpose <perm = [0, 2, 3, 1]> (k1)
    v1 = Reshape (normed, split)  v = Transpose <perm = [0, 2, 1, 3]> (v1)
    s0 = MatMul (q, k)  s1 = Mul (s0, scale)  s2 = Add (s1, mask)  weights = Softmax (s2)
    m0 = MatMul (weights, v)  m1 = Transpose <perm = [0, 2, 1, 3]> (m0)  mixed = Reshape (m1, joined)
    h0 = Add (mixed, x)  h1 = MatMul (h0, up)  h2 = Gelu (h1)  h3 = MatMul (h2, down)
    y = Add (h3, h0)
}"""


def assert_passes_twice(document, inputs):
    model = compile(document)
    first, again = model(inputs, "cuda"), model(inputs, "cuda")
    assert (verdict := verify(document, inputs, first)), verdict
    assert first["y"].tobytes() == again["y"].tobytes()


def test_an_imported_convolutional_net_runs_whole_on_the_card(cuda):
    weights = {"stem": noise(8, 3, 3, 3), "bias": noise(8), "variance": noise(8) ** 2, "depthwise": noise(8, 1, 3, 3)}
    document = imported(CONVOLUTIONAL_NET, **weights, head=noise(4, 16), offset=noise(4))
    assert_passes_twice(document, {"x": noise(2, 3, 16, 16)})


def test_an_imported_transformer_runs_whole_on_the_card(cuda):
    weights = {"table": noise(50, 16), "gain": noise(16), "wq": noise(16, 16) / 4, "wk": noise(16, 16).T / 4}
    document = imported(TRANSFORMER, 20, **weights, up=noise(16, 32), down=noise(32, 16))
    assert operators_in(document)["attention"] == 1
    mask = np.where(np.arange(7) < [[7], [4]], 0, -np.inf).astype(np.float32).reshape(2, 1, 1, 7)
    assert_passes_twice(document, {"ids": np.arange(14).reshape(2, 7) * 3, "mask": mask})
