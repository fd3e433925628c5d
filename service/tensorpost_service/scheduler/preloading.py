"""The models that `--model` names: stored once as the server starts, and made ready in each worker before it serves."""

import logging

from tensorpost_kernels.importers.onnx import import_model
from tensorpost_kernels.programs import Program
from tensorpost_kernels.runtime.jobs import finish
from tensorpost_tensors.errors import InvalidRequest, TensorpostError, quote

from ..settings import Settings
from ..store import Store, check_name, open_store
from . import warming
from .ready import ReadyProgram, ReadyPrograms, stored_document
from .stacking import check_batch


def put_models(settings: Settings) -> None:
    """Store the models, if all are sound. `--batch` and `--warm` hold for those that have the dimensions named."""
    programs, documents = {}, {}
    unused = {name for sizes in warming.read_sizes(settings.warm or "") for name in sizes} | {settings.batch or ""}
    for name, path in settings.model_files.items():
        try:
            programs[check_name(name, "name")] = program = Program(import_model(path, max_work=settings.max_work))
            named = warming.dimensions(program.graph.placeholders)
            if batch := settings.batch if settings.batch in named else None:
                check_batch(program.describe(), batch)
        except TensorpostError as error:
            raise InvalidRequest(f"--model {name}: {error}") from None
        documents[name] = stored_document(program, batch)
        unused -= named
    if unused - {""}:
        named = {name for program in programs.values() for name in warming.dimensions(program.graph.placeholders)}
        raise InvalidRequest(f"no model has a dimension named {quote(max(unused))}. They have {quote(sorted(named))}.")
    for name, document in documents.items():
        open_store(settings.store, settings.max_store).put_program(name, document)


def load_models(settings: Settings, store: Store, programs: ReadyPrograms) -> None:
    for name in settings.model_files:
        ready = ReadyProgram.load(name, *store.read_program(name))
        report = programs.memory_report(ready.describe())
        for warning in report["warnings"]:
            logging.getLogger("tensorpost").warning("--model %s: %s", name, warning)
        if not report["memory"]["stays_ready"]:
            continue
        placeholders = ready.program.graph.placeholders
        for sizes in warming.read_sizes(settings.warm or ""):
            own = {dim: sizes[dim] for dim in sizes.keys() & warming.dimensions(placeholders)}
            finish(ready.program.prepare(warming.ones(warming.shapes_at(placeholders, own))))
            ready.unpacked_bytes = 0
        programs.add(ready)
        programs.make_room()
