"""Binding, attributes, plans and metadata."""

import functools
import threading

import numpy as np
import pytest

import tensorpost_kernels
from tensorpost_kernels import InvalidRequest, NotFound, run
from tensorpost_kernels.core.declaration import Rule
from tensorpost_kernels.core.registry import find_operator
from tensorpost_kernels.dispatch import calls, metadata
from tensorpost_kernels.runtime.cache import BoundedCache
from tensorpost_tensors.dtypes import NAMES

F16 = np.ones(2, np.float16)


def test_the_public_names_are_these():
    assert set(tensorpost_kernels.__all__) == {
        *("run", "compile", "verify", "cases", "check", "Formatted"),
        *("TensorpostError", "InvalidRequest", "NotFound", "TooLarge"),
        *("operator", "Anything", "Float", "Number", "OneOf", "Spec", "Chip", "EXACT", "FEW_ULP", "Draw"),
        *("Backend", "Call"),
    }


@pytest.mark.parametrize(
    ("op", "inputs", "dtype"),
    [
        ("add", {"x": [1, 2], "y": [0.5, 1]}, "float32"),
        ("add", {"x": [1, 2], "y": 3}, "int64"),
        ("add", {"x": [True], "y": [True]}, "int64"),
        ("add", {"x": F16, "y": 0.1}, "float16"),
        ("add", {"x": np.ones(2, np.uint8), "y": 2.0}, "uint8"),
        ("sin", {"x": [0, 1]}, "float32"),
        ("select_v2", {"condition": [1, 0], "x1": True, "x2": False}, "bool"),
        ("sum", {"x": [[1, 2], F16]}, "float16"),
        ("layer_norm", {"x": F16[None], "scale": [1, 2]}, "float16"),
        ("sgd", {"param": np.ones(1), "grad": [1], "learning_rate": 0.1}, "float64"),
        ("gather", {"x": [1.5], "index": [0.0]}, "float32"),
        ("gather", {"x": [1.5], "index": []}, "float32"),
        ("neg", {"x": []}, "int64"),
    ],
)
def test_bare_values_take_a_dtype(op, inputs, dtype):
    assert NAMES[next(iter(run(op, inputs).values())).dtype] == dtype


def test_bare_indices_written_as_floats_are_not_squeezed_into_a_small_integer():
    assert run("gather", {"x": np.arange(300), "index": [299.0]})["out"].tolist() == [299]


def test_names_match_in_any_spelling():
    outputs = run("ELEWISE_CAST", {"X": [1.5]}, {"outTensorType": "FP16"}, "NumPy", ["Out"])
    assert outputs["out"].dtype == np.float16
    assert find_operator("paddle.mul").name == "matmul_with_flatten" and find_operator("mul").name == "mul"
    with pytest.raises(NotFound, match="Did you mean 'conv2d'"):
        run("conv2", {})


@pytest.mark.parametrize("dim", [[1], [1.0], 1, (1,), np.array([1]), [np.int8(1)], range(1, 2)])
def test_a_list_attribute_is_read_as_people_write_it(dim):
    assert run("reduce_sum", {"x": [[1, 2]]}, {"dim": dim})["out"].tolist() == [3]


@pytest.mark.parametrize(
    ("call", "field", "message"),
    [
        (("add", {"x": F16}), "inputs.y", "required"),
        (("add", {"x": F16, "y": np.ones(2)}), "inputs.y", "must share a dtype"),
        (("add", {"x": F16, "y": [1, 2, 3]}), "inputs.y", "do not broadcast"),
        (("add", {"x": F16, "X": F16}), "inputs.x", "twice"),
        (("add", {"x": np.ones(1, np.int8), "y": 300}), "inputs.y", "-128 to 127"),
        (("add", {"x": np.ones(1, np.int8), "y": 0.5}), "inputs.y", "whole numbers"),
        (("add", [F16, F16]), "inputs", "expected a map"),
        (("sin", {"x": np.ones(1, np.int8)}), "inputs.x", "Cast it first"),
        (("sin", {"x": {"ref": "w"}}), "inputs.x", "only a server"),
        (("sum", {"x": []}), "inputs.x", "one or more"),
        (("sum", {"x": [F16, np.ones(2)]}), "inputs.x[1]", "must share"),
        (("conv2d", {"input": F16, "filtre": F16}), "inputs.filtre", "Did you mean 'filter'"),
        (("cast", {"x": F16}), "attrs.out_dtype", "required"),
        (("cast", {"x": F16}, {"out_dtype": "flaot32"}), "attrs.out_dtype", "Did you mean 'float32'"),
        (("less", {"x": 1, "y": 1}, {"out_dtype": "int32"}), "attrs.out_dtype", "'bool', 'int8'"),
        (("softmax", {"x": F16}, {"axis": 0.5}), "attrs.axis", "whole number"),
        (("softmax", {"x": F16}, {"axis": True}), "attrs.axis", "whole number"),
        (("softmax", {"x": F16}, {"axis": 10**400}), "attrs.axis", "at most 64 bits"),
        (("softmax", {"x": F16}, {"axis": None}), "attrs.axis", "null"),
        (("gelu", {"x": F16}, {"approximate": "tanh"}), "attrs.approximate", "true or false"),
        (("muls", {"x": F16}, {"var_attr": "2"}), "attrs.var_attr", "without quotes"),
        (("muls", {"x": F16}, {"var_attr": {"a": 1}}), "attrs.var_attr", "expected a number"),
        (("reshape", {"x": F16}, {"shape": [[2]]}), "attrs.shape", "whole number"),
        (("reshape", {"x": F16}, {"shape": [1] * 5000}), "attrs.shape", "at most 4096"),
        (("neg", {"x": F16}, {"axis": 0}), "attrs.axis", "none to give"),
        (("neg", {"x": F16}, None, "gpu"), "backend", "no back end"),
        (("neg", {"x": F16}, None, "auto", []), "outputs", "one or more"),
        (("neg", {"x": F16}, None, "auto", ["out", "OUT"]), "outputs", "twice"),
        (("dynamic_quant", {"x": F16}, None, "auto", ["offset"]), "outputs", "with these attributes"),
    ],
)
def test_a_wrong_call_names_its_field_and_the_cure(call, field, message):
    with pytest.raises(InvalidRequest, match=message) as refusal:
        run(*call)
    assert refusal.value.field == field


def test_plans_are_reused_and_keyed_by_exact_attributes():
    def scaled(factor):
        return run("muls", {"x": np.ones(1)}, {"var_attr": factor})["out"][0]

    assert [np.signbit(scaled(zero)) for zero in (0.0, -0.0)] == [False, True]
    assert [scaled(tiny) for tiny in (2e-7, 7e-7, 1)] == [2e-7, 7e-7, 1]
    hits = calls.PLANS.hits
    assert scaled(2e-7) == 2e-7 and calls.PLANS.hits == hits + 1
    with pytest.raises(InvalidRequest):
        scaled(True)


def test_a_cached_plan_does_not_answer_for_a_call_that_differs_only_in_kind():
    assert run("add", {"x": [1.0], "y": F16})["out"].dtype == np.float16
    with pytest.raises(InvalidRequest):
        run("add", {"x": np.ones(1, np.float32), "y": F16})


def test_the_cache_stays_within_its_weight_under_many_threads():
    cache = BoundedCache(10)

    def churn(start):
        for key in range(start, start + 500):
            assert cache.get(key % 40, lambda key=key: key % 40, lambda value: 3) == key % 40

    threads = [threading.Thread(target=churn, args=(start,)) for start in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(cache), cache.weight, cache.hits + cache.misses) == (3, 9, 4000)


def test_a_compiled_call_is_instant_only_once_it_has_run():
    call = "neg", {"x": np.ones(12_345, np.float32)}, None, "jit"
    assert not calls.prepare(*call).instant
    run(*call)
    assert calls.prepare(*call).instant


def test_moving_a_few_rows_of_a_large_table_needs_little_scratch():
    table = np.broadcast_to(np.float32(1), (30_000, 768))
    assert calls.prepare("gather", {"x": table, "index": [1, 2]}, None, "numpy").cost.scratch_bytes < 100_000


def test_outputs_share_no_memory():
    x = np.ones(4, np.float32)
    outputs = run("sgd", {"param": x, "grad": x, "learning_rate": 1, "master_param": x}, {"multi_precision": True})
    assert not np.shares_memory(outputs["param_out"], outputs["master_param_out"])
    assert not np.shares_memory(run("reshape", {"x": x[1:]}, {"shape": [-1]})["out"], x)


def test_infer_needs_no_data_and_says_who_declined():
    inputs = {"x": {"dtype": "bf16", "shape": ["n", 1, None]}, "y": {"dtype": "bf16", "shape": [5, 1]}}
    assert calls.infer("add", inputs)["outputs"] == {"out": {"dtype": "bfloat16", "shape": ["n", 5, None]}}
    small = calls.infer("add", {"x": [1], "y": [1]})
    assert small["backend"] == "numpy" and small["rejected"]["jit"]


def test_metadata_lists_signatures_not_a_cross_product():
    described = metadata.describe_operator(find_operator("layer_norm"))
    combinations = {(*entry["inputs"].values(), *entry["outputs"].values()) for entry in described["signatures"]}
    assert ("float16", "float32", "float16", "float16", "float32", "float32") in combinations
    assert not any(x == "float64" and "float32" in rest for x, *rest in combinations)
    assert [port["kind"] for port in described["inputs"]] == ["required", "optional", "optional"]
    assert described["attrs"][0] == {"name": "begin_norm_axis", "type": "int", "default": 1, "required": False}


def test_a_declaration_that_cannot_work_fails_at_once():
    def untyped(x: np.ndarray) -> np.ndarray: ...

    def Add(x: tensorpost_kernels.Float) -> tensorpost_kernels.Float: ...

    with pytest.raises(TypeError, match="needs an annotation"):
        tensorpost_kernels.operator()(untyped)
    with pytest.raises(ValueError, match="has a name of the operator 'add'"):
        tensorpost_kernels.operator()(Add)


def test_a_rule_gets_its_arguments_however_it_takes_them():
    def plain(b, a):
        return a - b

    def keywords(a, *, b):
        return a - b

    wrapped = functools.wraps(plain)(lambda **named: plain(**named))
    for function in (plain, keywords, wrapped, functools.partial(plain)):
        assert Rule(function)({"a": 5, "b": 3, "unused": 0}) == 2
