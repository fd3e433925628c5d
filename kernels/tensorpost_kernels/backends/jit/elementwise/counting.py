"""`arange` of integers. Models count positions with it, and on another back end it would cut their region in two."""

from collections.abc import Mapping

from tensorpost_kernels.codegen.ir import Value, loop, smaller
from tensorpost_kernels.codegen.vectors import Pointer
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators.arithmetic import scalar_operand
from tensorpost_kernels.operators.generators import arange
from tensorpost_tensors.dtypes import INTEGERS, Array

from ..backend import too_small
from ..groups import call_kernel
from ..runtime.launch import NativeKernel, Task, Tasks, ceil_div
from ..runtime.tape import empty

_TASK_ELEMENTS = 65_536


@call_kernel(arange, dtypes=INTEGERS, declines_auto=too_small)
def _build(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    out = empty(call.outputs["out"].shape, call.outputs["out"].dtype)
    start, step = (int(scalar_operand(call.attrs[name], "int64")) for name in ("start", "step"))
    _count(Tasks(ceil_div(out.size, _TASK_ELEMENTS), out.size), out, out.size, start, step)
    return {"out": out}


@NativeKernel
def _count(task: Task, out: Pointer, count: Value, start: Value, step: Value) -> None:
    for index in loop(task.number * _TASK_ELEMENTS, smaller((task.number + 1) * _TASK_ELEMENTS, count)):
        out[index] = start + index * step
