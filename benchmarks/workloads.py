"""What the kernel benchmark times. Every workload comes in a friendly size and in one that no vector width divides."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorpost_tensors.dtypes import NUMPY, Array, DType

Node = dict[str, Any]
Shape = tuple[int, ...]
Maker = Callable[[], Array]

ELEMENTWISE, HEAVY, FUSED, MODEL, FURTHER = "elementwise", "heavy", "fused", "model", "further"


@dataclass(frozen=True)
class Workload:
    """One operator call, or a `program`. Peers may treat the inputs named in `weights` as constants; we may not."""

    section: str
    name: str
    size: str
    op: str
    inputs: dict[str, Maker]
    attrs: dict[str, Any] = field(default_factory=dict)
    weights: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ("out",)
    program: Callable[[], dict[str, Any]] | None = None

    @property
    def title(self) -> str:
        return f"{self.name}, {self.size}"


def normal(shape: Shape, dtype: DType = "float32", seed: int = 0) -> Maker:
    return lambda: np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32).astype(NUMPY[dtype])


def _elementwise(shape: Shape, rows: Shape) -> Iterator[Workload]:
    size, x = str(list(shape)), normal(shape)
    dtypes: tuple[DType, ...] = ("float32", "float16", "bfloat16")
    for dtype in dtypes:
        yield Workload(
            ELEMENTWISE, f"add {dtype}", size, "add", {"x": normal(shape, dtype), "y": normal(shape, dtype, 1)}
        )
    for op in ("tanh", "sin"):
        yield Workload(ELEMENTWISE, op, size, op, {"x": x})
    for dtype in dtypes[1:]:
        yield Workload(ELEMENTWISE, f"cast to {dtype}", size, "cast", {"x": x}, {"out_dtype": dtype})
    choice = {"condition": lambda: normal(shape, seed=2)() > 0, "x1": x, "x2": normal(shape, seed=1)}
    yield Workload(ELEMENTWISE, "select_v2", size, "select_v2", choice, outputs=("y",))
    halves = {"x": normal(rows, "float16")}
    yield Workload(
        ELEMENTWISE, "dynamic_quant float16", str(list(rows)), "dynamic_quant", halves, outputs=("out", "scale")
    )


def _rows(shape: Shape, square: Shape) -> Iterator[Workload]:
    size, x = str(list(shape)), normal(shape)
    affine = {"x": x, "scale": normal(shape[1:], seed=1), "bias": normal(shape[1:], seed=2)}
    yield Workload(HEAVY, "layer_norm", size, "layer_norm", affine, weights=("scale", "bias"), outputs=("y",))
    for axis in (0, 1):
        yield Workload(
            HEAVY, f"reduce_sum axis {axis}", str(list(square)), "reduce_sum", {"x": normal(square)}, {"dim": [axis]}
        )
    yield Workload(FURTHER, "reduce_max axis 1", size, "reduce_max", {"x": x}, {"dim": [1]})
    yield Workload(FURTHER, "rms_norm", size, "rms_norm", {"x": x, "scale": affine["scale"]}, weights=("scale",))
    for op in ("softmax", "gelu"):
        yield Workload(FURTHER, op, size, op, {"x": x})
    yield Workload(FURTHER, "transpose", size, "transpose", {"x": x}, {"perm": [1, 0]})
    step = {"param": x, "grad": normal(shape, seed=1), "learning_rate": normal(())}
    yield Workload(FURTHER, "sgd", size, "sgd", step, outputs=("param_out",))


def _pools(shape: Shape) -> Iterator[Workload]:
    window = {"ksize": [3, 3], "strides": [2, 2], "paddings": [1, 1]}
    size, x = str(list(shape)), {"x": normal(shape)}
    yield Workload(HEAVY, "max pool2d 3x3 stride 2", size, "pool2d", x, window | {"pooling_type": "max"})
    yield Workload(FURTHER, "avg pool2d 3x3 stride 2", size, "pool2d", x, window | {"pooling_type": "avg"})
    pooled = normal((*shape[:2], *((extent + 1) // 2 for extent in shape[2:])))
    inputs, attrs = x | {"out": pooled, "out_grad": pooled}, window | {"pooling_type": "max"}
    yield Workload(FURTHER, "max pool2d gradient", size, "pool2d_grad", inputs, attrs, outputs=("x_grad",))


def _convolution(
    name: str, shape: Shape, filters: int, taps: int, stride: int = 1, groups: int = 1, gradients: str = ""
) -> Iterator[Workload]:
    rank = len(shape) - 2
    op = "conv3d" if rank == 3 else "conv2d" if groups == 1 else "depthwise_conv2d"
    inputs = {"input": normal(shape), "filter": normal((filters, shape[1] // groups, *[taps] * rank))}
    attrs = {"strides": [stride] * rank, "paddings": [taps // 2] * rank, "groups": groups}
    size = f"{list(shape)} to {filters}"
    yield Workload(HEAVY, name, size, op, inputs, attrs, ("filter",), ("output",))
    if gradients:
        incoming = normal((shape[0], filters, *((extent - 1) // stride + 1 for extent in shape[2:])), seed=1)
        outputs = ("input_grad", "filter_grad")
        yield Workload(
            gradients, f"{name} gradients", size, f"{op}_grad", inputs | {"output_grad": incoming}, attrs, (), outputs
        )


def _fully_connected(rows: int, inner: int, columns: int, section: str = HEAVY) -> Workload:
    inputs = {"input": normal((rows, inner)), "w": normal((inner, columns), seed=1), "bias": normal((columns,))}
    return Workload(section, "fc", f"{rows} by {inner} by {columns}", "fc", inputs, weights=("w", "bias"))


def _attention(shape: Shape) -> Workload:
    inputs = {"x": normal(shape), "y": normal(shape, seed=1)}
    return Workload(FURTHER, "matmul, transposed", str(list(shape)), "matmul", inputs, {"transpose_y": True})


def _fused(shape: Shape) -> Workload:
    def program() -> dict[str, Any]:
        steps = [
            ("muls", {"x": "x"}),
            ("add", {"x": "0", "y": "y"}),
            ("tanh", {"x": "1"}),
            ("mul", {"x": "2", "y": "x"}),
        ]
        nodes: list[Node] = [
            {"op": op, "inputs": reads, "outputs": {"out": str(at)}} for at, (op, reads) in enumerate(steps)
        ]
        nodes[0]["attrs"] = {"var_attr": 0.5}
        return {
            "placeholders": {name: {"dtype": "float32", "shape": ["rows", "columns"]} for name in "xy"},
            "nodes": nodes,
            "outputs": ["3"],
        }

    inputs = {"x": normal(shape), "y": normal(shape, seed=1)}
    return Workload(FUSED, "tanh(x * 0.5 + y) * x", str(list(shape)), "", inputs, program=program)


def _resnet18() -> dict[str, Any]:
    from .resnet import program

    return program()


def workloads() -> list[Workload]:
    found = [
        *_elementwise((2048, 2048), (1024, 4096)),
        *_elementwise((1003, 4099), (1003, 4099)),
        *_rows((4096, 1024), (2048, 2048)),
        *_rows((1003, 4099), (1003, 4099)),
        *_pools((8, 64, 112, 112)),
        *_pools((7, 72, 103, 119)),
        *_convolution("conv2d 3x3", (8, 64, 56, 56), 64, 3, gradients=HEAVY),
        *_convolution("conv2d 3x3", (7, 72, 52, 60), 72, 3, gradients=HEAVY),
        *_convolution("conv2d 7x7 stride 2", (8, 3, 224, 224), 64, 7, stride=2),
        *_convolution("conv2d 7x7 stride 2", (7, 3, 211, 237), 72, 7, stride=2),
        *_convolution("conv2d 1x1", (8, 256, 28, 28), 256, 1),
        *_convolution("conv2d 1x1", (7, 250, 26, 30), 270, 1),
        *_convolution("depthwise 3x3", (8, 128, 56, 56), 128, 3, groups=128, gradients=FURTHER),
        *_convolution("depthwise 3x3", (7, 135, 52, 60), 135, 3, groups=135, gradients=FURTHER),
        *_convolution("conv3d 3x3x3", (2, 16, 16, 28, 28), 32, 3),
        *_convolution("conv3d 3x3x3", (2, 18, 13, 26, 30), 37, 3),
        _fully_connected(256, 1024, 1024),
        _fully_connected(251, 1003, 1031),
        _fully_connected(1, 4096, 4096, FURTHER),
        _fully_connected(2003, 515, 2051, FURTHER),
        _attention((8, 12, 128, 64)),
        _attention((7, 11, 197, 50)),
        _fused((2048, 2048)),
        _fused((1003, 4099)),
        *(
            Workload(MODEL, "ResNet-18", f"batch {n}", "", {"images": normal((n, 3, 224, 224))}, program=_resnet18)
            for n in (1, 8)
        ),
    ]
    first = {name: index for index, name in reversed(list(enumerate(workload.name for workload in found)))}
    return sorted(found, key=lambda workload: first[workload.name])
