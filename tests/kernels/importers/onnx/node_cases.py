"""ONNX's own node tests. `python -m tests.kernels.importers.onnx.node_cases [-v] [PATTERN]` runs some in process."""

import collections
import functools
import pickle
import re
import sys
import traceback
import warnings
from typing import NamedTuple

import numpy as np
import onnx
import platformdirs

from tensorpost_kernels import TensorpostError, compile
from tensorpost_kernels.importers.onnx import import_model

DISPUTED = {
    "test_bernoulli.*": "The tests expect the random numbers of NumPy's old generator.",
    "test_dft_inverse(_opset19)?": "The tests expect their own rounding error, 2e-7, where the answer is 0.",
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "The test counts a window's overhang past the padding. We do not, and nor does ONNX Runtime."
    ),
}
"""ONNX Runtime fails these too."""


class Case(NamedTuple):
    name: str
    operator: str
    """That of its only node, or "" if it has several."""
    model: bytes
    inputs: dict
    outputs: dict
    rtol: float
    atol: float


@functools.cache
def node_cases():
    """The package computes its cases anew at each import, which is slow, so they are kept on disk."""
    kept = platformdirs.user_cache_path("tensorpost-tests", ensure_exists=True) / f"onnx-{onnx.__version__}.pickle"
    if not kept.exists():
        from onnx.backend.test.loader import load_model_tests

        with warnings.catch_warnings(action="ignore"):
            made = [tuple(_case(test)) for test in load_model_tests(kind="node")]
        kept.with_suffix(".part").write_bytes(pickle.dumps(made))
        kept.with_suffix(".part").replace(kept)
    return [Case(*fields) for fields in pickle.loads(kept.read_bytes())]


def _case(test):
    graph, (inputs, outputs) = test.model.graph, test.data_sets[0]
    operator = graph.node[0].op_type if len(graph.node) == 1 and "_expanded" not in test.name else ""
    named = [
        {info.name: _array(value) for info, value in zip(infos, values, strict=False)}
        for infos, values in [(graph.input, inputs), (graph.output, outputs)]
    ]
    return Case(test.name, operator, test.model.SerializeToString(), *named, test.rtol, test.atol)


def _array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic | int | float) else value


def difference(case, outputs):
    """How the outputs differ from the expected ones, by the rules of ONNX's own runner, or None."""
    for name, expected in case.outputs.items():
        actual = outputs[name]
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            return f"{name} is {actual.dtype} {actual.shape}, not {expected.dtype} {expected.shape}"
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        close = np.isclose(actual.astype(np.float64), expected.astype(np.float64), rtol, case.atol, equal_nan=True)
        if not close.all():
            return f"{name} has {actual[~close][:4]} for {expected[~close][:4]}, in {(~close).sum()} of {close.size}"
    return None


def outcome(case, run):
    """One of passed, refused, disputed and wrong, and the reason. `run` takes the file and the inputs."""
    try:
        why = difference(case, run(case.model, case.inputs))
    except TensorpostError as error:
        return "refused" if error.status < 500 else "wrong", " ".join(str(error).split())
    if why and any(re.fullmatch(pattern, case.name) for pattern in DISPUTED):
        return "disputed", why
    return ("wrong", why) if why else ("passed", "")


def in_process(model, inputs):
    return compile(import_model(model))(inputs)


def main(arguments):
    pattern = next((argument for argument in arguments if argument != "-v"), "")
    counts = collections.defaultdict(collections.Counter)
    for case in node_cases():
        if re.search(pattern, case.name) or re.fullmatch(pattern, case.operator):
            try:
                result, why = outcome(case, in_process)
            except Exception:
                result, why = "wrong", traceback.format_exc(-2)
            counts[case.operator or "(several nodes)"][result] += 1
            if result == "wrong" or (why and "-v" in arguments):
                print(f"{result} {case.name}: {why[:400]}")
    for operator, count in sorted(counts.items()):
        if set(count) != {"passed"}:
            print(f"{operator}: {dict(count)}")
    print("all:", dict(sum(counts.values(), collections.Counter())))


if __name__ == "__main__":
    main(sys.argv[1:])
