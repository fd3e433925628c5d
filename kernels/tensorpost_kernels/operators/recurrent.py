"""Recurrent layers. Each takes its inputs already multiplied by their weights, since `matmul` does that best."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from tensorpost_tensors.dims import Shape, Spec
from tensorpost_tensors.dtypes import Array

from ..core.accuracy import Bound, Chip
from ..core.declaration import Operator
from ..core.draws import Draw, whole_numbers
from ..core.registry import operator
from ..core.shapes import bad_attribute, require_indices, require_rank, require_shape
from ..runtime.jobs import checkpoint
from .types import Float, Integer, wide

_CURVES: dict[str, Callable[[Array], Array]] = {
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
}


@dataclass(frozen=True)
class _Rounded:
    """Values, and how far a sound kernel's may be from them. A layer's own steps, run on these, give its bound."""

    value: Array
    error: Array
    chip: Chip
    __array_ufunc__ = None

    def _after(self, value: Array, error: Array) -> "_Rounded":
        return _Rounded(value, error + self.chip.steps(2, value), self.chip)

    def __getitem__(self, key: Any) -> "_Rounded":
        return _Rounded(self.value[key], self.error[key], self.chip)

    def __add__(self, other: Any) -> "_Rounded":
        value, error = _parts(other)
        return self._after(self.value + value, self.error + error + self.chip.steps(2, np.asarray(value)))

    def __rsub__(self, other: int) -> "_Rounded":
        return self * -1 + other

    def __mul__(self, other: Any) -> "_Rounded":
        value, error = _parts(other)
        return self._after(self.value * value, self.error * (np.abs(value) + error) + error * np.abs(self.value))

    def __matmul__(self, weight: Array) -> "_Rounded":
        summing = self.chip.bound(self.chip.matmul(self.value, weight)).error
        return self._after(self.value @ weight, self.error @ np.abs(weight) + summing)

    def through(self, rising: Callable[[Array], Array]) -> "_Rounded":
        value, below, above = (rising(self.value + side * self.error) for side in (0, -1, 1))
        return self._after(value, np.maximum(above - value, value - below) + self.chip.steps(8, np.ones(())))

    __radd__, __rmul__ = __add__, __mul__


def _parts(x: Any) -> tuple[Any, Any]:
    return (x.value, x.error) if isinstance(x, _Rounded) else (x, 0)


@dataclass(frozen=True)
class Recurrence:
    """The attributes that all three layers have."""

    reverse: bool = False
    clip: float = 0.0

    def curve(self, name: str, x: Any, *, clipped: bool = True) -> Any:
        def rising(x: Array) -> Array:
            return _CURVES[name](x.clip(-self.clip, self.clip) if self.clip and clipped else x)

        return x.through(rising) if isinstance(x, _Rounded) else rising(x)

    def unroll(
        self, step: Any, x: Array, width: int, starts: list[Array | None], lengths: Array | None, chip: Chip | None
    ) -> list[Array]:
        """Every step's first state, and the last of each state. With a `chip`, their errors."""
        if lengths is not None:
            require_indices("lengths", lengths, 0, len(x) + 1)
        ends = np.full((x.shape[1], 1), len(x)) if lengths is None else lengths[:, None].astype(np.int64)
        values = [np.zeros((x.shape[1], width)) if start is None else wide(start) for start in starts]
        errors = [np.zeros_like(value) for value in values]
        out = np.zeros((len(x), x.shape[1], width))
        for time in range(len(x))[:: -1 if self.reverse else 1]:
            checkpoint()
            states = [_Rounded(*pair, chip) for pair in zip(values, errors, strict=True)] if chip else values
            for index, state in enumerate(step(wide(x[time]), *states)):
                values[index] = np.where(time < ends, _parts(state)[0], values[index])
                errors[index] = np.where(time < ends, _parts(state)[1], errors[index])
            out[time] = np.where(time < ends, (errors if chip else values)[0], 0)
        return [out, *(errors if chip else values)]


class States(NamedTuple):
    out: Float
    last_hidden: Float


class LstmStates(NamedTuple):
    out: Float
    last_hidden: Float
    last_cell: Float


def _lstm(x: Array, weight: Array, peepholes: Array | None, recurrence: Recurrence, chip: Any, **given: Any) -> Any:
    width, right, curve = weight.shape[1], wide(weight).T, recurrence.curve

    def step(x: Array, hidden: Any, cell: Any) -> tuple[Any, Any]:
        sums = hidden @ right + x

        def gate(index: int, cell: Any) -> Any:
            part = slice(index * width, (index + 1) * width)
            return curve(
                "sigmoid", sums[:, part] if peepholes is None else sums[:, part] + cell * wide(peepholes[part])
            )

        cell = gate(2, cell) * cell + gate(0, cell) * curve("tanh", sums[:, 3 * width :])
        return gate(1, cell) * curve("tanh", cell, clipped=False), cell

    return recurrence.unroll(step, x, width, [given["hidden"], given["cell"]], given["lengths"], chip)


def _gru(x: Array, weight: Array, bias: Array | None, recurrence: Recurrence, chip: Any, **given: Any) -> Any:
    width, right, shift = weight.shape[1], wide(weight).T, 0 if bias is None else wide(bias)

    def step(x: Array, hidden: Any) -> tuple[Any]:
        gates = recurrence.curve("sigmoid", hidden @ right[:, : 2 * width] + x[:, : 2 * width])
        update, reset, last = gates[:, :width], gates[:, width:], right[:, 2 * width :]
        recalled = reset * (hidden @ last + shift) if given["linear_before_reset"] else (reset * hidden) @ last + shift
        return ((1 - update) * recurrence.curve("tanh", recalled + x[:, 2 * width :]) + update * hidden,)

    return recurrence.unroll(step, x, width, [given["hidden"]], given["lengths"], chip)


def _rnn(x: Array, weight: Array, activation: str, recurrence: Recurrence, chip: Any, **given: Any) -> Any:
    right = wide(weight).T

    def step(x: Array, hidden: Any) -> tuple[Any]:
        return (recurrence.curve(activation, hidden @ right + x),)

    return recurrence.unroll(step, x, len(weight), [given["hidden"]], given["lengths"], chip)


def _example(gates: int) -> dict[str, Any]:
    return {"x": [[[1.0] * gates], [[-0.5] * gates]], "weight": [[0.5]] * gates}


@operator(example=_example(1))
def rnn(
    x: Float,
    weight: Float,
    hidden: Float | None = None,
    lengths: Integer | None = None,
    *,
    activation: Literal["tanh", "relu", "sigmoid"] = "tanh",
    recurrence: Recurrence,
) -> States:
    """A simple recurrent layer: at each step, `hidden = activation(x[t] + hidden @ weight^T)`.

    `x` is `[steps, batch, H]`, and already holds the inputs times their weights, plus the biases. `weight` is `[H, H]`.
    `hidden` is `[batch, H]`, and starts as zeros if it is left out. `out` has it after every step, and `last_hidden`
    after the last. Under `reverse` the steps run from the end.

    Row `b` takes only the steps before `lengths[b]`, and has zeros in `out` at the others. Unless `clip` is 0, an
    activation's argument is first limited to that magnitude. A verdict follows the largest possible error from step to
    step, so it says less of late steps than of early ones.
    """
    return States(*_rnn(x, weight, activation, recurrence, None, hidden=hidden, lengths=lengths))


@operator(example=_example(3))
def gru(
    x: Float,
    weight: Float,
    hidden: Float | None = None,
    lengths: Integer | None = None,
    bias: Float | None = None,
    *,
    linear_before_reset: bool = False,
    recurrence: Recurrence,
) -> States:
    """A layer of gated recurrent units, with its gates in ONNX's order.

    `x` is `[steps, batch, 3H]` and `weight` is `[3H, H]`, each in the three parts `z`, `r` and `n`. `bias` is `[H]`.

        z = sigmoid(x_z + hidden @ weight_z^T), and r likewise
        n = tanh(x_n + (r * hidden) @ weight_n^T + bias)
        hidden = (1 - z) * n + z * hidden

    Under `linear_before_reset`, as in PyTorch, `n = tanh(x_n + r * (hidden @ weight_n^T + bias))`. All else is as in
    `rnn`.
    """
    given = {"hidden": hidden, "lengths": lengths, "linear_before_reset": linear_before_reset}
    return States(*_gru(x, weight, bias, recurrence, None, **given))


@operator(example=_example(4))
def lstm(
    x: Float,
    weight: Float,
    hidden: Float | None = None,
    lengths: Integer | None = None,
    cell: Float | None = None,
    peepholes: Float | None = None,
    *,
    recurrence: Recurrence,
) -> LstmStates:
    """A layer of long short-term memory, with its gates in ONNX's order.

    `x` is `[steps, batch, 4H]` and `weight` is `[4H, H]`, each in the four parts `i`, `o`, `f` and `c`. With
    `s = x[t] + hidden @ weight^T`:

        cell = sigmoid(s_f) * cell + sigmoid(s_i) * tanh(s_c)
        hidden = sigmoid(s_o) * tanh(cell)

    `cell` is like `hidden`, and `clip` does not limit it. `peepholes` is `[3H]`, for `i`, `o` and `f`: each adds its
    product with `cell` to its part of `s`, and `o` sees the new `cell`. All else is as in `rnn`.
    """
    return LstmStates(*_lstm(x, weight, peepholes, recurrence, None, hidden=hidden, cell=cell, lengths=lengths))


def _attach_rules(layer: Operator, gates: int, unrolled: Callable[..., list[Array]]) -> None:
    def optional_shapes(batch: Any, width: Any) -> dict[str, Any]:
        state = (batch, width)
        shapes = {"hidden": state, "cell": state, "lengths": (batch,), "bias": (width,), "peepholes": (3 * width,)}
        return {name: shape for name, shape in shapes.items() if name in layer.inputs}

    @layer.shape
    def _(x: Spec, weight: Spec, clip: float, **others: Any) -> dict[str, Shape]:
        require_rank("x", x, 3)
        require_rank("weight", weight, 2)
        if not clip >= 0:
            raise bad_attribute("clip", f"clip must be 0 or more, but is {clip}.")
        (steps, batch, _), width = x.shape, weight.shape[1]
        require_shape("weight", weight, (gates * width, width), f"{gates} rows for each column")
        require_shape("x", x, (steps, batch, gates * width), "one value for each row of weight")
        for name, shape in optional_shapes(batch, width).items():
            if others[name] is not None:
                require_shape(name, others[name], shape, "to fit x and weight")
        return dict.fromkeys(layer.outputs, (batch, width)) | {"out": (steps, batch, width)}

    # A step costs time even when it is tiny.
    layer.work(lambda x, weight: 2 * x.size * weight.shape[1] + 10_000 * x.shape[0])
    layer.accuracy(lambda **given: dict(zip(layer.outputs, map(Bound, unrolled(**given)), strict=True)))

    @layer.cases
    def _(draw: Draw) -> None:
        def small(rng: np.random.Generator, shape: tuple[int, ...], inputs: object) -> Array:
            return rng.standard_normal(shape) / max(shape[-1], 1)

        width = draw.given("weight", 1, draw.given("x", 2, gates * draw.size(33)) // gates)
        steps, batch, _ = draw.tensor("x", (draw.between(1, 5), draw.batch(), gates * width), "finite")
        draw.tensor("weight", (gates * width, width), small)
        draw.attr("clip", 0.0, 0.0, 0.75)
        for name, shape in optional_shapes(batch, width).items():
            if draw.has(name):
                draw.tensor(name, shape, whole_numbers(0, steps + 1) if name == "lengths" else "finite")


_attach_rules(rnn, 1, _rnn)
_attach_rules(gru, 3, _gru)
_attach_rules(lstm, 4, _lstm)
