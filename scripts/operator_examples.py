"""One small call for each operator's page: its inputs, and its attributes."""

from typing import Any

Example = tuple[dict[str, Any], dict[str, Any]]

_MATRIX = [[1.0, 2, 3], [4, 5, 6]]
_SQUARE = [[1.0, 2], [3, 4]]
_IMAGE = [[[[1.0, 2, 3], [4, 5, 6], [7, 8, 9]]]]
_PAIR = {"x": [[1.0, 2], [3, 4]], "y": [2, 4]}
_TRUTHS = {"x": [0, 0, 5, 5], "y": [0, 7, 0, 7]}
_CONV = {"input": _IMAGE, "filter": [[[[1, 0], [0, 2]]]]}
_DEPTHWISE = {"input": [[[[1.0, 2, 3]], [[4, 5, 6]]]], "filter": [[[[1, 1]]], [[[1, -1]]]]}
_CONV3D = {"input": [[[[[1.0, 2]], [[3, 4]]]]], "filter": [[[[[1]], [[10]]]]]}
_POOL = {"pooling_type": "max", "ksize": [2, 2]}
_SLICE = {"axes": [1], "starts": [1], "ends": [3]}
_RESHAPINGS: dict[str, dict[str, Any]] = {
    "reshape": {"shape": [3, -1]},
    "squeeze": {"axes": [0]},
    "flatten": {"axis": 2},
}


def _alike(names: str, inputs: dict[str, Any], **attrs: Any) -> dict[str, Example]:
    return dict.fromkeys(names.split(), (inputs, attrs))


def _reshapings(name: str, attrs: dict[str, Any]) -> dict[str, Example]:
    xshape = {"dtype": "float32", "shape": [0, 1, 2], "data": []}
    incoming = {"reshape": [[5.0], [6]], "squeeze": [5.0, 6], "flatten": [[5.0, 6]]}[name]
    return (
        _alike(f"{name} {name}2", {"x": [_MATRIX]}, **attrs)
        | _alike(f"{name}_grad", {"x": [[1, 2]], "out_grad": incoming})
        | _alike(f"{name}2_grad", {"xshape": xshape, "out_grad": incoming})
    )


EXAMPLES: dict[str, Example] = {
    **_alike("add sub mul realdiv maximum minimum less greater equal", _PAIR),
    **_alike("neg sin cos tanh exp relu sigmoid silu gelu", {"x": [-1.0, 0, 2]}),
    **_alike("log sqrt", {"x": [0, 1, 4]}),
    **_alike("logical_and logical_or", _TRUTHS),
    **_alike("cast transfer_dtype", {"x": [-1.7, 2.5, 300]}, out_dtype="int8"),
    **_alike("reduce_sum reduce_mean reduce_max reduce_min", {"x": _MATRIX}, dim=[1]),
    **_alike("reduce_sum_grad reduce_mean_grad", {"x": _MATRIX, "out_grad": [3, 6]}, dim=[1]),
    **_alike("matmul matmul_with_flatten", {"x": _SQUARE, "y": _MATRIX}),
    **{key: example for name, attrs in _RESHAPINGS.items() for key, example in _reshapings(name, attrs).items()},
    "logical_not": ({"x": [0, 5]}, {}),
    "muls": ({"x": [1.0, 2]}, {"var_attr": 2.5}),
    "select_v2": ({"condition": [True, False], "x1": _SQUARE, "x2": 0}, {}),
    "quant": ({"x": [0.25, 0.75, 100]}, {"input_scale": 2, "input_offset": 1}),
    "quant_per_channel": ({"x": _SQUARE, "scale": [0.5, 0.25], "offset": [0, -10]}, {}),
    "dequant_per_channel": ({"x": [[2, -2], [6, 6]], "scale": [0.5, 0.25], "offset": [0, -10]}, {}),
    "dynamic_quant": ({"x": [[1, -2, 4], [0, 0, 0]]}, {}),
    "relu_grad": ({"out": [0, 2], "out_grad": [5, 6]}, {}),
    "softmax": ({"x": [[0, 1, 2], [5, 5, "-Infinity"]]}, {}),
    "softmax_with_cross_entropy": ({"logits": [[0, 1, 2]], "label": [2]}, {}),
    "softmax_with_cross_entropy_grad": ({"label": [1], "softmax": [[0.25, 0.75]], "loss_grad": [2]}, {}),
    "layer_norm": ({"x": _MATRIX, "scale": [1, 1, 2]}, {}),
    "rms_norm": ({"x": [[3, 4]], "scale": [1, 2]}, {}),
    "batch_norm": ({"x": _SQUARE, "scale": [1, 2], "bias": [0, 1], "mean": [2, 3], "variance": [1, 4]}, {"epsilon": 0}),
    "conv2d": (_CONV, {}),
    "conv2d_grad": (_CONV | {"output_grad": [[[[1, 1], [1, 1]]]]}, {}),
    "depthwise_conv2d": (_DEPTHWISE, {"groups": 2}),
    "depthwise_conv2d_grad": (_DEPTHWISE | {"output_grad": [[[[1, 1]], [[1, 1]]]]}, {"groups": 2}),
    "conv3d": (_CONV3D, {}),
    "conv3d_grad": (_CONV3D | {"output_grad": [[[[[1, 1]]]]]}, {}),
    "pool2d": ({"x": _IMAGE}, _POOL),
    "pool2d_grad": ({"x": _IMAGE, "out": [[[[5, 6], [8, 9]]]], "out_grad": [[_SQUARE]]}, _POOL),
    "pad2d": ({"x": [[_MATRIX]]}, {"paddings": [0, 0, 2, 1], "mode": "reflect"}),
    "pad3d": ({"x": [[[_MATRIX]]]}, {"paddings": [2, 1, 0, 0, 0, 0], "mode": "circular"}),
    "fc": ({"input": _SQUARE, "w": _MATRIX, "bias": [-10, 0, 1]}, {"activation_type": "relu"}),
    "matmul_with_flatten_grad": ({"x": [[1, 2]], "y": _MATRIX, "out_grad": [[1, 0, 1]]}, {}),
    "sum": ({"x": [[1, 2], [10, 20], [100, 200]]}, {}),
    "sgd": ({"param": _SQUARE, "grad": [[1, 1], [2, 0]], "grad_rows": [1, 1], "learning_rate": 0.5}, {}),
    "prior_box": (
        {"input": [[[[0]]]], "image": [[[[0, 0], [0, 0]]]]},
        {"min_sizes": [1], "aspect_ratios": [4], "variances": [0.1, 0.1, 0.2, 0.2]},
    ),
    "slice": ({"input": _MATRIX}, _SLICE),
    "slice_grad": ({"input": _MATRIX, "out_grad": _SQUARE}, _SLICE),
    "split": ({"x": _MATRIX}, {"axis": 1, "sections": [1, -1]}),
    "concat": ({"x": [_SQUARE, _MATRIX]}, {"axis": 1}),
    "transpose": ({"x": _MATRIX}, {"perm": [1, 0]}),
    "gather": ({"x": _MATRIX, "index": [2, 0, -1]}, {"axis": 1}),
    "reorder": ({"x": _MATRIX}, {"format": "aB4b"}),
}
