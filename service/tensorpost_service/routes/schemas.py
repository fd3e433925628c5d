"""JSON Schemas of the documents that travel, each request with an example that runs."""

from typing import Any

from tensorpost_tensors.dtypes import ALL

Schema = dict[str, Any]


def ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _object(example: object = None, /, **properties: Schema) -> Schema:
    """A property whose name ends in an underscore is optional."""
    return {
        "type": "object",
        "properties": {name.removesuffix("_"): schema for name, schema in properties.items()},
        "required": [name for name in properties if not name.endswith("_")],
    } | ({"examples": [example]} if example else {})


def _list(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _map(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}


def _any_of(*options: Schema) -> Schema:
    return {"anyOf": list(options)}


def _one_or_list(item: Schema) -> Schema:
    return _any_of(item, _list(item))


_TEXT, _FLAG, _NUMBER, _OBJECT = ({"type": kind} for kind in ("string", "boolean", "number", "object"))
_COUNT: Schema = {"type": "integer", "minimum": 0}
_DTYPE: Schema = {"enum": list(ALL)}
_ANYTHING: Schema = {}
_NAMES = _list(_TEXT)
_ELEMENT = _any_of(_NUMBER, _FLAG, {"enum": ["NaN", "Infinity", "-Infinity"]})
_INPUTS = _map(_one_or_list(_any_of(ref("Tensor"), ref("Ref"), ref("Numbers"))))
_OUTPUTS = _map(_one_or_list(_any_of(ref("Tensor"), ref("Ref"))))
_SPECS = _map(_one_or_list(ref("Spec")))
_RUN_OPTIONS = {"backend_": _TEXT | {"default": "auto"}, "outputs_": _NAMES, "store_": _map(_one_or_list(_TEXT))}
_PORT = _object(name=_TEXT, kind={"enum": ["required", "optional", "list"]}, dtypes=_list(_DTYPE), formats=_NAMES)
_HEADING = {"name": _TEXT, "aliases": _NAMES, "summary": _TEXT}
_V2_SPEC = {"name": _TEXT, "datatype": _TEXT, "shape": _list({"type": "integer"})}
_V2_TENSORS = _list(_object(**_V2_SPEC, parameters_=_OBJECT, data_=ref("Numbers")))

_MATRIX = {"dtype": "float32", "shape": [2, 3], "data": [1, 2, 3, 4, 5, 6]}
_ADDENDS = {"x": _MATRIX, "y": [10, 20, 30]}
_PROGRAM = {
    "placeholders": {"x": {"dtype": "float32", "shape": ["batch", 3]}},
    "constants": {"bias": [0.5, -1, 2]},
    "nodes": [
        {"op": "add", "inputs": {"x": "x", "y": "bias"}, "outputs": {"out": "sum"}},
        {"op": "tanh", "inputs": {"x": "sum"}, "outputs": {"out": "y"}},
    ],
    "outputs": ["y"],
}

SCHEMAS: dict[str, Schema] = {
    "Numbers": _any_of(_ELEMENT, _list(ref("Numbers"))) | {"description": "A number, or nested lists of them."},
    "Tensor": _object(
        _MATRIX,
        dtype=_DTYPE,
        shape=_list(_COUNT),
        data=_any_of(ref("Numbers"), _TEXT) | {"description": "Numbers, or little-endian bytes: bin, or base64."},
        format_=_TEXT,
        indices_=_OBJECT,
        pointers_=_OBJECT,
    ),
    "Ref": _object(ref=_TEXT, dtype_=_DTYPE, shape_=_list(_COUNT)),
    "Spec": _object(dtype=_DTYPE, shape=_list(_any_of(_COUNT, _TEXT, {"type": "null"})), format_=_TEXT),
    "Problem": _object(title=_TEXT, status=_COUNT, code=_TEXT, detail=_TEXT, field_=_TEXT, error_=_TEXT),
    "OperatorList": _object(ops=_list(_object(**_HEADING))),
    "Operator": _object(
        **_HEADING,
        inputs=_list(_PORT),
        outputs=_list(_PORT),
        attrs=_list(_object(name=_TEXT, type=_TEXT, default=_ANYTHING)),
        signatures=_list(_OBJECT),
        kernels=_list(_object(backend=_TEXT)),
    ),
    "Call": _object({"inputs": _ADDENDS}, inputs=_INPUTS, attrs_=_OBJECT, **_RUN_OPTIONS),
    "Result": _object(outputs=_OUTPUTS, backend=_TEXT),
    "Question": _object(
        {"inputs": {"x": {"dtype": "float16", "shape": ["batch", 3]}, "y": {"dtype": "float16", "shape": [3]}}},
        inputs=_SPECS,
        attrs_=_OBJECT,
        **_RUN_OPTIONS,
    ),
    "Inference": _object(outputs=_SPECS, backend=_TEXT, rejected=_map(_TEXT)),
    "Claim": _object(
        {"inputs": _ADDENDS, "candidate": {"out": _MATRIX | {"data": [11, 22, 33, 14, 25, 36.5]}}},
        inputs=_INPUTS,
        attrs_=_OBJECT,
        candidate=_INPUTS,
        precision_=_OBJECT,
        rtol_=_NUMBER,
        atol_=_NUMBER,
        allow_dirty_padding_=_FLAG,
        maps_=_FLAG,
    ),
    "Verdict": _object(passed=_FLAG, warnings=_NAMES, outputs=_map(_object(passed=_FLAG, mismatches=_COUNT))),
    "Cases": _list(_object(name=_TEXT, op=_TEXT, inputs=_OBJECT, attrs=_OBJECT, outputs_=_OUTPUTS, error_=_FLAG)),
    "TensorPage": _object(tensors=_list(ref("Ref")), next_=_TEXT),
    "Program": _object(
        _PROGRAM,
        placeholders_=_map(ref("Spec")),
        constants_=_INPUTS,
        nodes=_list(
            _object(op=_TEXT, inputs=_map(_one_or_list(_TEXT)), attrs_=_OBJECT, outputs=_map(_one_or_list(_TEXT)))
        ),
        outputs=_NAMES,
    ),
    "ProgramPlan": _object(name=_TEXT, inputs=_SPECS, outputs=_SPECS, plan=_list(_OBJECT)),
    "ProgramPage": _object(programs=_list(_object(name=_TEXT)), next_=_TEXT),
    "Run": _object({"inputs": {"x": _MATRIX}}, inputs=_INPUTS, **_RUN_OPTIONS),
    "InlineRun": _object(
        {"program": _PROGRAM, "inputs": {"x": _MATRIX}}, program=ref("Program"), inputs=_INPUTS, **_RUN_OPTIONS
    ),
    "ProgramResult": _object(outputs=_OUTPUTS),
    "Health": _object(status=_TEXT),
    "Runtime": _object(
        version=_TEXT,
        threads=_COUNT,
        workers=_COUNT,
        isa=_TEXT,
        limits=_map(_NUMBER),
        backends=_list(_object(name=_TEXT, available=_FLAG, runtime=_TEXT, reason_=_TEXT)),
    ),
    "V2Status": _object(live_=_FLAG, ready_=_FLAG, name_=_TEXT),
    "V2Server": _object(name=_TEXT, version=_TEXT, extensions=_NAMES),
    "V2Index": _list(_object(name=_TEXT, version=_TEXT, state=_TEXT, reason=_TEXT)),
    "V2Model": _object(name=_TEXT, versions=_NAMES, platform=_TEXT, inputs=_V2_TENSORS, outputs=_V2_TENSORS),
    "V2Config": _object(name=_TEXT, platform=_TEXT, input=_list(_OBJECT), output=_list(_OBJECT)),
    "V2Request": _object(
        {"inputs": [{"name": name, "datatype": "FP32", "shape": [3], "data": [1, 2, 3]} for name in "xy"]},
        id_=_TEXT,
        parameters_=_OBJECT,
        inputs=_V2_TENSORS,
        outputs_=_list(_object(name=_TEXT, parameters_=_OBJECT)),
    ),
    "V2Reply": _object(model_name=_TEXT, model_version=_TEXT, id_=_TEXT, parameters_=_OBJECT, outputs=_V2_TENSORS),
}

QUERY: dict[str, Schema] = {
    "data": {
        "description": "How JSON writes a tensor's data.",
        "schema": {"enum": ["list", "base64"], "type": "string"},
    },
    "after": {"description": "List the names that follow this one.", "schema": _TEXT},
    "limit": {"description": "The most entries on a page.", "schema": _COUNT | {"minimum": 1}},
    "seed": {"description": "The same seed gives the same cases.", "schema": _COUNT},
    "count": {"description": "How many cases.", "schema": _COUNT | {"minimum": 1}, "example": 3},
    "dtype": {"description": "Only cases of this dtype.", "schema": _DTYPE | _TEXT},
    "shape": {"description": "The first input's shape, such as 4,37.", "schema": _TEXT},
    "shapes": {"description": "A JSON map from inputs to their shapes.", "schema": _TEXT},
    "attrs": {"description": "A JSON map of attributes to hold fixed.", "schema": _TEXT},
    "format": {"description": "The memory format of the tensors.", "schema": _TEXT},
    "vary": {"description": "The attributes and optional inputs that may vary, with commas between.", "schema": _TEXT},
    "special": {"description": "false leaves out NaN, infinity and subnormals.", "schema": _FLAG},
    "errors": {"description": "false leaves out the cases that must be refused.", "schema": _FLAG},
}
