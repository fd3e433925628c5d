"""Running oneDNN's primitives on NumPy arrays, with reorders to and from the layouts that they choose."""

import ctypes
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from tensorpost_kernels.runtime.cache import BoundedCache
from tensorpost_kernels.runtime.machine import threads
from tensorpost_tensors import buffers
from tensorpost_tensors.dtypes import Array

from .library import MAX_RANK, Argument, Handle, call, engine, library

DATA_TYPES = {"float32": 3, "int8": 5, "uint8": 6}
_ANY_LAYOUT, _QUERY_ARGUMENT, _USER_SCRATCHPAD, _IN_ORDER = 1, 255, 1, 1

_PRIMITIVES: BoundedCache["Primitive"] = BoundedCache(256)


class _Binding(ctypes.Structure):
    _fields_ = (("argument", ctypes.c_int), ("memory", ctypes.c_void_p))


def layout_of(array: Array) -> Handle:
    strides = [stride // array.itemsize for stride in array.strides]
    return Handle(
        "memory_desc", "memory_desc_create_with_strides", array.ndim, array.shape, DATA_TYPES[array.dtype.name], strides
    )


def any_layout(array: Array) -> Handle:
    """The array's shape, for a primitive to choose the layout of."""
    return Handle(
        "memory_desc", "memory_desc_create_with_tag", array.ndim, array.shape, DATA_TYPES["float32"], _ANY_LAYOUT
    )


@cache
def _attributes() -> Handle:
    """With scratch from the caller, one primitive may run on several threads at once."""
    attributes = Handle("primitive_attr", "primitive_attr_create")
    call("primitive_attr_set_scratchpad_mode", attributes, _USER_SCRATCHPAD)
    return attributes


def describe(kind: str, *arguments: Any) -> Handle:
    """The descriptor of a primitive. `arguments` are those of its C function, up to the attributes."""
    return Handle("primitive_desc", f"{kind}_primitive_desc_create", *arguments, _attributes())


class Primitive:
    def __init__(self, descriptor: Handle) -> None:
        self._descriptor = descriptor
        self._primitive = Handle("primitive", "primitive_create", descriptor)
        self._reorders: dict[Argument, Primitive] = {}

    def _layout(self, argument: Argument) -> ctypes.c_void_p:
        return ctypes.c_void_p(library().dnnl_primitive_desc_query_md(self._descriptor, _QUERY_ARGUMENT, argument))

    def buffer(self, argument: Argument) -> Array:
        """Room for a tensor in the layout that this primitive chose."""
        return buffers.empty((library().dnnl_memory_desc_get_size(self._layout(argument)),), np.dtype(np.uint8))

    def execute(self, memory: Mapping[Argument, Array]) -> None:
        """Run on tensors that are in the chosen layouts."""
        memory = {**memory, Argument.SCRATCHPAD: self.buffer(Argument.SCRATCHPAD)}
        handles = {
            argument: Handle(
                "memory", "memory_create", self._layout(argument), engine(), ctypes.c_void_p(array.ctypes.data)
            )
            for argument, array in memory.items()
            if array.size
        }
        pairs = [_Binding(argument, handle._as_parameter_) for argument, handle in handles.items()]
        bindings = (_Binding * len(pairs))(*pairs)
        stream = Handle("stream", "stream_create", engine(), _IN_ORDER)
        call("primitive_execute", self._primitive, stream, len(handles), ctypes.byref(bindings))
        call("stream_wait", stream)

    def run(
        self, inputs: Mapping[Argument, Array], outputs: Mapping[Argument, Array], workspace: Array | None = None
    ) -> None:
        """Run on plain tensors, whose strides are the same at every run."""
        memory = {**inputs, **outputs}
        for argument, array in list(memory.items()):
            if not library().dnnl_memory_desc_equal(plain := layout_of(array), self._layout(argument)):
                memory[argument] = self.buffer(argument)
                if argument not in self._reorders:
                    ends = (plain, self._layout(argument))[:: 1 if argument in inputs else -1]
                    self._reorders[argument] = Primitive(_describe_reorder(*ends))
        for argument in self._reorders.keys() & inputs.keys():
            self._reorders[argument].execute({Argument.SOURCE: inputs[argument], Argument.TARGET: memory[argument]})
        self.execute(memory if workspace is None else memory | {Argument.WORKSPACE: workspace})
        for argument in self._reorders.keys() & outputs.keys():
            self._reorders[argument].execute({Argument.SOURCE: memory[argument], Argument.TARGET: outputs[argument]})


@cache
def _first_user() -> int:
    return os.getpid()


def _usable_threads() -> int:
    """OpenMP's threads do not survive a fork, and a child that asked for them would wait for ever."""
    return threads() if _first_user() == os.getpid() else 1


def cached(purpose: Any, tensors: Sequence[Array], make: Callable[[], Handle]) -> Primitive:
    """The primitive for a purpose and for tensors laid out like these."""
    library().omp_set_num_threads(count := _usable_threads())  # which OpenMP keeps for each calling thread
    key = (purpose, count, *((array.dtype, array.shape, array.strides) for array in tensors))
    return _PRIMITIVES.get(key, lambda: Primitive(make()))


def _describe_reorder(source: Any, target: Any) -> Handle:
    return describe("reorder", source, engine(), target, engine())


def copy(target: Array, source: Array) -> None:
    """Between views, by oneDNN's reorder wherever that can describe them."""
    target, source = target.squeeze(), source.squeeze()
    is_described = 0 < target.ndim <= MAX_RANK and target.size and min(*target.strides, *source.strides) > 0
    if not is_described or target.dtype.name not in DATA_TYPES:
        np.copyto(target, source)
        return
    reorder = cached("reorder", [target, source], lambda: _describe_reorder(layout_of(source), layout_of(target)))
    reorder.execute({Argument.SOURCE: source, Argument.TARGET: target})
