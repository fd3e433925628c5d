"""From LLVM IR to a function's address, by way of a cache on disk."""

import contextlib
import hashlib
import os
import tempfile
import threading
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import platformdirs

from ..runtime.machine import cpu

MAX_CACHED_FILES = 8192

_lock = threading.Lock()
_addresses: dict[str, int] = {}
# A child must not inherit the lock from a thread that it lacks.
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def cache_folder() -> Path:
    return Path(os.environ.get("TENSORPOST_CACHE") or platformdirs.user_cache_dir("tensorpost")) / "kernels"


def load(source: str) -> int:
    """The address of `@entry`. A file is named by the hash of all that decides its code, so none is ever stale."""
    name = "k" + hashlib.sha256(f"{llvmlite.__version__} {cpu()} {source}".encode()).hexdigest()[:40]
    with _lock:
        if name not in _addresses:
            path = cache_folder() / name
            if (code := read_checked(path)) is None:
                code = _compile(source.replace("@entry(", f"@{name}("))
                write_checked(path, code)
            _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
            _engine().finalize_object()
            _addresses[name] = _engine().get_function_address(name)
        return _addresses[name]


def _new_target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(cpu().triple)
    return target.create_target_machine(cpu().name, cpu().features, opt=3, codemodel="jitdefault", jit=True)


_target_machine = cache(_new_target_machine)


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_target_machine())  # it owns its target machine


def _compile(source: str) -> bytes:
    machine = _target_machine()
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = cpu().triple, str(machine.target_data)
        optimize(module, machine)
        return bytes(machine.emit_object(module))


def optimize(module: Any, machine: Any) -> None:
    module.verify()
    # Kernels choose their own vectors and unrolling.
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
    with llvm.create_pass_builder(machine, tuning) as builder:
        passes = builder.getModulePassManager()
        passes.run(module, builder)
        # llvmlite's own `close` frees nothing here, because the class inherits an empty `_dispose` first.
        llvm.ffi.lib.LLVMPY_DisposeNewModulePassManger(passes)
        passes.detach()


def read_checked(path: Path) -> bytes | None:
    """A damaged file would crash the process, so each begins with its checksum."""
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    return None


def write_checked(path: Path, code: bytes) -> None:
    with contextlib.suppress(OSError):  # without a writable folder, each process compiles for itself
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        if len(files := list(os.scandir(path.parent))) >= MAX_CACHED_FILES:
            for file in sorted(files, key=lambda file: file.stat().st_mtime)[: len(files) // 4]:
                os.unlink(file)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(hashlib.sha256(code).digest() + code)
        os.replace(draft.name, path)
