"""`add_rms_norm`: one pass over a row adds and measures it, and a second, from the cache, scales it."""

from collections.abc import Mapping

from tensorpost_kernels.codegen.casts import cast
from tensorpost_kernels.codegen.ir import Value, intrinsic
from tensorpost_kernels.codegen.vectors import Mask, Pointer, write_line
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators.residual_norm import add_rms_norm
from tensorpost_tensors.dtypes import Array

from ..backend import SINGLES, is_empty, too_small
from ..groups import call_kernel
from ..recutting import by_rows
from ..runtime.copying import contiguous
from ..runtime.launch import NativeKernel, Task
from ..runtime.tape import empty
from .running import WIDE, Rows, cut_rows, input_bytes, may_be_recut, row_sums, rows_of


@call_kernel(
    add_rms_norm,
    dtypes=SINGLES,
    declines=is_empty,
    declines_auto=too_small,
    scratch=input_bytes,
    likeness=by_rows(1),
)
def _build(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    shape = inputs["x"].shape
    outputs = {name: empty(shape, spec.dtype) for name, spec in call.outputs.items()}
    given = [contiguous(inputs[name]) if name in inputs else None for name in ("x", "residual", "scale")]
    tasks, rows = cut_rows(shape, axis := call.attrs["begin_norm_axis"] % len(shape))
    _add_and_normalize(tasks, rows, *given, call.attrs["epsilon"], outputs.get("out"), outputs.get("sum"))
    may_be_recut(inputs["x"], axis)
    return outputs


@NativeKernel
def _add_and_normalize(
    task: Task,
    rows: Rows,
    x: Pointer,
    residual: Pointer,
    scale: Pointer | None,
    epsilon: Value,
    out: Pointer | None,
    sums: Pointer | None,
) -> None:
    def work_on_row(start: Value) -> None:
        def square(column: Value, mask: Mask) -> list[Value]:
            total = x.read(start + column, mask, WIDE) + residual.read(start + column, mask, WIDE)
            if sums is not None:
                sums.store(start + column, total, mask)
            return [total * total]

        [squares] = row_sums(rows.length, square)
        mean = squares / cast(rows.length, "float64")  # type: ignore[arg-type]
        factor = cast(1 / intrinsic("sqrt", mean + cast(epsilon, "float64")), "float32")

        def normalized(column: Value, mask: Mask) -> Value:
            value = (x.read(start + column, mask) + residual.read(start + column, mask)) * factor
            return value if scale is None else value * scale.read(column, mask)

        if out is not None:
            write_line(out + start, rows.length, normalized)

    for _, start in rows_of(task, rows):
        work_on_row(start)
