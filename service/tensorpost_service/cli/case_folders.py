"""A folder of test vectors as raw files, for a program in any language to loop over and write its results into."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tensorpost_kernels import formats
from tensorpost_tensors.codecs import json_codec
from tensorpost_tensors.dims import Spec
from tensorpost_tensors.errors import InvalidRequest
from tensorpost_tensors.reports import describe_call
from tensorpost_tensors.values import Formatted, read_spec, spec_of

from .tensor_files import bad_file, buffer_of, flattened, read_dump, read_json

VERSION = 1
_PROGRAM = "program.json"
Document = dict[str, Any]


def write_folder(
    folder: Path, cases: Sequence[Document], defaults: Mapping[str, Any], format: str | None, program: object = None
) -> None:
    """`defaults` completes each case's attributes. An output whose rank suits `format` is expected in it.

    A program's cases name no operator, and the folder keeps the `program`.
    """
    if folder.exists() and any(folder.iterdir()):
        raise InvalidRequest(f"{folder} is not empty, and old results in it would be judged. Use a new one.", "--out")
    tensors = [
        tensor for case in cases for side in ("inputs", "outputs") for _, tensor in flattened(case.get(side, {}))
    ]
    if any(formats.is_sparse(spec_of(tensor).format) for tensor in tensors):
        raise InvalidRequest("raw files cannot hold sparse tensors. Fix a dense format, or use --json.", "--out")
    entries = [_write_case(folder, f"{index:03}", case, defaults, format) for index, case in enumerate(cases)]
    if program is not None:
        (folder / _PROGRAM).write_bytes(b"".join(json_codec.encode(program)))
    (folder / "manifest.json").write_bytes(b"".join(json_codec.encode({"version": VERSION, "cases": entries})))
    (folder / "manifest.txt").write_text("".join(f"{line}\n" for entry in entries for line in _lines(entry)), "utf-8")


def _write_case(folder: Path, number: str, case: Document, defaults: Mapping[str, Any], format: str | None) -> Document:
    (folder / number).mkdir(parents=True)

    def write(stem: str, tensor: Any, key: str) -> Document:
        if key == "expected" and format and not isinstance(tensor, Formatted) and _suits(spec_of(tensor), format):
            tensor = formats.to_format(tensor, format)
        files = {"file": f"{number}/{stem}.bin"} | {key: f"{number}/{stem}{'.expected' * (key == 'expected')}.bin"}
        (folder / files[key]).write_bytes(buffer_of(tensor))
        return spec_of(tensor).document() | files

    def write_all(tensors: Mapping[str, Any], key: str) -> Document:
        side = "output" if key == "expected" else "input"
        # A program's names may be anything, so only plain ones name files.
        stems = {name: name if name.isidentifier() else f"{side}-{at}" for at, name in enumerate(tensors)}
        return {
            name: [write(f"{stems[name]}.{at}", item, key) for at, item in enumerate(value)]
            if isinstance(value, list)
            else write(stems[name], value, key)
            for name, value in tensors.items()
        }

    entry = case | {"attrs": {**defaults, **case["attrs"]}, "inputs": write_all(case["inputs"], "file")}
    if case.get("error"):
        return entry | {"refusal": f"{number}/refused"}
    return entry | {"outputs": write_all(case["outputs"], "expected")}


def _suits(spec: Spec, format: str) -> bool:
    try:
        return bool(formats.check(spec._replace(format=format), "format"))
    except InvalidRequest:
        return False


def _lines(entry: Document) -> Iterator[str]:
    """The manifest as words between spaces, which `fscanf` can read."""
    yield f"case {entry['name']}"
    for name, value in entry["attrs"].items():
        values = value if isinstance(value, list | tuple) else [value]
        words = [str(int(item)) if isinstance(item, bool) else str(item) or '""' for item in values]
        yield " ".join(["attr", name, str(len(words)), *words])
    for side in ("input", "output"):
        for name, tensor in flattened(entry.get(f"{side}s", {})):
            dims = map(str, [len(tensor["shape"]), *tensor["shape"]])
            word = "_".join(name.split()) or '""'
            yield " ".join([side, word, tensor["file"], tensor["dtype"], tensor.get("format", "ND"), *dims])
    if "refusal" in entry:
        yield f"refuse {entry['refusal']}"
    yield "end"


def _read_manifest(folder: Path) -> list[Document]:
    path = folder / "manifest.json"
    if not path.is_file():
        raise bad_file(folder, "it has no manifest.json. Make the folder with `tensorpost cases OP --out DIR`.")
    match read_json(path):
        case {"version": version, "cases": [_, *_] as entries} if version == VERSION and all(map(_is_entry, entries)):
            return list(entries)
    raise bad_file(path, f"it is not a manifest of version {VERSION} with one or more cases.")


def _is_entry(entry: object) -> bool:
    match entry:
        case {"name": str(), "attrs": dict(), "inputs": dict(inputs), **rest} if isinstance(rest.get("op", ""), str):
            outputs = rest.get("outputs")
            if isinstance(outputs, dict) and outputs:
                return _are_files(inputs) and _are_files(outputs)
            return outputs is None and _are_files(inputs) and isinstance(rest.get("refusal"), str)
    return False


def _are_files(tensors: Mapping[str, Any]) -> bool:
    return all(
        isinstance(item, dict) and isinstance(item.get("file"), str) and isinstance(item.get("shape"), list)
        for _, item in flattened(tensors)
    )


def _read(folder: Path, value: Any) -> Any:
    if isinstance(value, list):
        return [_read(folder, item) for item in value]
    spec = read_spec({key: value.get(key) for key in ("dtype", "shape", "format")}, value["file"])
    if not isinstance(spec, Spec) or not all(isinstance(dim, int) for dim in spec.shape):
        raise bad_file(value["file"], "the manifest gives no sizes for it.")
    return read_dump(folder / value["file"], formats.check(spec, value["file"]))


def _unjudged(passed: bool, reason: str) -> Document:
    return {"passed": passed, "warnings": [], "outputs": {}, "explanation": reason}


def judge_folder(folder: Path, verify: Callable[..., Document]) -> list[Document]:
    """The verdict on each case of a folder, with its `name` and a line that describes the `call`."""
    entries = _read_manifest(folder)
    program = None if all("op" in entry for entry in entries) else read_json(folder / _PROGRAM)
    return [
        _judge(folder, entry, partial(verify, entry.get("op", program)))
        | {"name": entry["name"], "call": describe_call(entry["inputs"], entry["attrs"])}
        for entry in entries
    ]


def clear_results(folder: Path) -> int:
    """Delete what a kernel wrote into a folder, so that it cannot be judged again. Returns how many files that was."""
    entries = _read_manifest(folder)
    names = [tensor["file"] for entry in entries for _, tensor in flattened(entry.get("outputs") or {})]
    paths = [folder / name for name in (*names, *(entry["refusal"] for entry in entries if not entry.get("outputs")))]
    if not all(path.parent.resolve().is_relative_to(folder.resolve()) for path in paths):
        raise bad_file(folder / "manifest.json", "it names a result outside the folder.")
    written = [path for path in paths if path.is_file()]
    for path in written:
        path.unlink(missing_ok=True)
    return len(written)


def _judge(folder: Path, entry: Document, verify: Callable[..., Document]) -> Document:
    """The verdict on one case's result files. One that is missing or of the wrong length is a failure."""
    if not entry.get("outputs"):
        if (folder / entry["refusal"]).exists():
            return _unjudged(True, "refused, as it should be.")
        return _unjudged(False, f"no file {entry['refusal']} says that this was refused: {entry.get('reason')}")
    inputs = {name: _read(folder, value) for name, value in entry["inputs"].items()}
    try:
        candidate = {name: _read(folder, value) for name, value in entry["outputs"].items()}
    except FileNotFoundError as error:
        return _unjudged(False, f"the result {error.filename} is missing.")
    except InvalidRequest as error:
        return _unjudged(False, error.detail)
    return dict(verify(inputs, candidate, entry["attrs"]))
