"""A kernel's estimate of its scratch, by which calls are admitted, covers what its recording really allocates."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from tensorpost_kernels import cases
from tensorpost_kernels.backends.jit.backend import JIT
from tensorpost_kernels.backends.jit.fusing import Kind
from tensorpost_kernels.backends.jit.groups import BUILDERS, Group
from tensorpost_kernels.backends.jit.runtime.launch import NativeKernel
from tensorpost_kernels.backends.jit.runtime.stand_ins import Layout
from tensorpost_kernels.core.binding import Operand, bind
from tensorpost_kernels.core.registry import OPERATORS
from tensorpost_kernels.core.wiring import Link, names_in
from tensorpost_kernels.runtime import machine
from tensorpost_tensors.dims import Spec
from tensorpost_tensors.dtypes import NUMPY
from tensorpost_tensors.values import spec_of

SLACK = 12 * 1024  # a tape's own words, and blocks rounded up to pages


@pytest.fixture(autouse=True)
def _without_compiling(monkeypatch):
    """These tapes are never played, so any address will do."""
    monkeypatch.setattr(NativeKernel, "compiled", property(lambda _: SimpleNamespace(get=lambda key: 1)), raising=False)


def bound(op, specs, attrs):
    operands = {
        name: [*map(Operand, spec)] if isinstance(spec, list) else Operand(spec) for name, spec in specs.items()
    }
    return bind(OPERATORS[op], operands, attrs)


def layout_of(spec, way):
    """In a program, an input may be a constant, or another kernel's result with its axes in any order."""
    layout = Layout.whole(spec.shape, NUMPY[spec.dtype], "finite constant" if way == "constant" else "varying")
    backwards = tuple(layout.dtype.itemsize * math.prod(spec.shape[:axis]) for axis in range(spec.ndim))
    return layout._replace(strides=backwards) if way == "transposed" else layout


def needs(call):
    """For each way in which its inputs may come: the bytes that a call takes, and those that it is said to."""
    link = Link.of(call)
    takes, gives = names_in(link.reads), names_in(link.writes)
    for way in ("alone", "plain", "transposed", "constant"):
        group, packs = Group([link], link.named(call.outputs), way != "alone"), BUILDERS[call.operator].packs
        fixed = {link.reads[port]: port for port in packs if way == "constant"}
        inputs = {
            name: layout_of(spec, way if way != "constant" or name in fixed else "")
            for name, spec in group.takes().items()
        }
        tape, results = group.record(inputs), sum(spec.nbytes for spec in call.results)
        said = Kind([(link.reads, link.writes)], takes, gives, list(fixed.values())).scratch_bytes([call])
        yield way, sum(tape.own_bytes) + tape.nbytes - results, said


def floats(dtype="float32", **shapes):
    return {name: Spec(dtype, shape) for name, shape in shapes.items()}


IMAGES, PHOTO, ROWS = (3, 40, 90, 70), (1, 3, 1080, 1920), (900, 1100)
LARGE = [
    *(("matmul", floats(dtype, x=x, y=y), {}) for dtype in ("float32", "float16") for x, y in [
        ((2000, 700), (700, 900)), ((100, 5000), (5000, 300)), ((2, 5000), (5000, 3000)), ((2000, 90_000), (90_000,)),
        ((700, 1, 2, 3), (900, 3, 2)), ((9, 1100, 70), (9, 70, 1)),
    ]),
    *(("scaled_matmul", floats("float16", x=(rows, terms)) | floats(y_scale=(terms // 8, columns))
       | floats("uint4", y=(terms, columns), y_zero_point=(terms // 8, columns)), {"y_block": [8, 1]})
      for rows, terms, columns in [(2000, 800, 900), (1, 800_000, 1)]),
    ("fc", floats("bfloat16", input=(2000, 30, 30), w=(900, 3), bias=(3,)), {}),
    ("matmul_with_flatten", floats(x=(2000, 900), y=(900, 300, 3)), {}),
    ("matmul_with_flatten", floats(x=(2000, 900), y=(30, 30, 1)), {"y_num_col_dims": 2}),
    ("matmul_with_flatten_grad", floats(x=(20_000, 1500), y=(1500, 1), out_grad=(20_000, 1)), {}),
    ("matmul_with_flatten_grad", floats(x=(2000, 1), y=(1, 90_000), out_grad=(2000, 90_000)), {}),
    ("matmul_integer", floats("uint8", x=(2000, 701), y=(701, 900), x_zero_point=(2000, 1), y_zero_point=()), {}),
    ("matmul_integer", floats("uint8", x=(90_000, 3, 1), y=(90_000, 1, 1), y_zero_point=()), {}),
    *(("matmul_integer", floats("int8", x=x, y=y, x_zero_point=(*x[:-2], 1, 1)), {})
      for x, y in [((2000, 701), (701, 900)), ((3, 1), (1, 900_000)), ((900_000, 1), (1, 1)), ((9, 900, 5), (5, 900))]),
    ("conv_integer", floats("int8", input=IMAGES, filter=(40, 1, 3, 3)), {"groups": 40, "paddings": [1, 1]}),
    ("conv_integer", floats("uint8", input=IMAGES, filter=(40, 1, 3, 3)), {"groups": 40, "paddings": [1, 1]}),
    ("conv_integer", floats("uint8", input=(900, 3, 90, 70), filter=(2, 3, 3, 3)), {"strides": [2, 2]}),
    *((op, floats("float16", input=IMAGES, filter=filter) | more, {"groups": 40 // filter[1], "paddings": [1, 1]})
      for filter in [(40, 1, 3, 3), (7, 40, 3, 3), (512, 40, 3, 3)]
      for op, more in [("conv2d", {}), ("conv2d_grad", floats("float16", output_grad=(3, filter[0], 90, 70)))]),
    *((op, floats(input=input, filter=filter) | more, {"groups": input[1] // filter[1], "paddings": [taps // 2] * 2})
      for input, filter, taps in [
          (PHOTO, (1, 3, 3, 3), 3), (PHOTO, (3, 1, 3, 3), 3), (PHOTO, (6, 1, 33, 33), 33),
          ((1, 1, 2000, 2000), (1, 1, 3, 3), 3), ((900, 1, 90, 70), (1, 1, 3, 3), 3),
          ((1, 128, 500, 500), (1, 128, 3, 3), 3),
      ]
      for op, more in [("conv2d", {}), ("conv2d_grad", floats(output_grad=(input[0], filter[0], *input[2:])))]),
    ("conv3d", floats(input=(2, 3, 30, 60, 60), filter=(5, 3, 3, 3, 3)), {"strides": [2, 2, 2]}),
    ("conv_transpose", floats(x=IMAGES, filter=(40, 9, 4, 4)), {"strides": [2, 2]}),
    ("pool2d", floats(x=IMAGES), {"pooling_type": "max", "ksize": [3, 3]}),
    ("pool2d", floats(x=PHOTO), {"pooling_type": "max", "ksize": [3, 3]}),
    ("pool2d", floats(x=(1, 1, 200_000, 1)), {"pooling_type": "avg", "ksize": [3, 1]}),
    ("pool2d_grad", floats(x=PHOTO, out=PHOTO, out_grad=PHOTO), {"pooling_type": "max", "ksize": [1, 1]}),
    ("pool2d", floats(x=IMAGES), {"pooling_type": "avg", "ksize": [1, 1], "global_pooling": True}),
    ("attention", floats(query=(2, 8, 500, 64), key=(2, 2, 900, 64), value=(2, 2, 900, 64), mask=(500, 900)), {}),
    ("attention", floats(query=(1, 16, 1, 64), key=(1, 1, 90_000, 64), value=(1, 1, 90_000, 1)), {}),
    *((op, floats(x=ROWS), {}) for op in ("layer_norm", "rms_norm", "reduce_sum", "reduce_max", "dynamic_quant")),
    *(("softmax", floats("float16", x=shape), {"axis": axis}) for shape, axis in [(ROWS, 0), ((1, 900_000), 1)]),
    ("add_rms_norm", floats(x=ROWS, residual=ROWS), {}),
]  # fmt: skip


@pytest.mark.parametrize(("op", "specs", "attrs"), LARGE, ids=[op for op, *_ in LARGE])
def test_large_calls(monkeypatch, op, specs, attrs):
    most = 0
    for threads in (1, 16):
        monkeypatch.setattr(machine, "_threads", threads)
        for way, taken, said in needs(bound(op, specs, attrs)):
            assert taken <= said + SLACK, (way, threads)
            most = max(most, taken)
    assert most > 4 * SLACK or op in ("reduce_sum", "reduce_max"), "an estimate of nothing would have passed"


@pytest.mark.parametrize(
    ("op", "specs", "attrs"),
    [
        ("conv2d", floats(input=PHOTO, filter=(3, 3, 3, 3)), {}),
        ("conv2d", floats(input=PHOTO, filter=(3, 1, 3, 3)), {"groups": 3}),
        ("pool2d", floats(x=PHOTO), {"pooling_type": "max", "ksize": [3, 3]}),
    ],
)
def test_a_photo_is_not_charged_for_each_lane_and_thread(monkeypatch, op, specs, attrs):
    monkeypatch.setattr(machine, "_threads", 16)
    call = bound(op, specs, attrs)
    assert max(said for *_, said in needs(call)) < 4 * sum(spec.nbytes for spec in call.tensors)


@pytest.mark.parametrize("op", sorted(operator.name for operator in BUILDERS))
def test_every_kernel_on_its_test_vectors(op):
    for case in cases(op, count=6, errors=False):
        tensors = case["inputs"].items()
        specs = {name: [*map(spec_of, each)] if isinstance(each, list) else spec_of(each) for name, each in tensors}
        if all(isinstance(each, list | np.ndarray) for _, each in tensors):
            call = bound(op, specs, case["attrs"])
            for way, taken, said in () if JIT.refusal(call, auto=False) else needs(call):
                assert taken <= said + SLACK, (way, case["name"])
