"""Recurrent layers: for each direction, one product for all the inputs, and then our operator for the steps."""

from collections.abc import Callable, Sequence
from typing import Any

from ..builder import Builder
from ..table import translates
from ..values import Refusal, Value
from .structure import stacked

Direction = Callable[[int, Value | None], tuple[Value | None, dict[str, Any]]]
"""From a direction's number and its states' bias: the part that `x` can hold, and the operator's own arguments."""


def _layer(
    g: Builder,
    name: str,
    inputs: Sequence[Any],
    states: dict[str, Value | None],
    own: Direction,
    *,
    clip: float = 0.0,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
) -> list[Value]:
    x, weights, recurrences, biases, lengths = inputs
    x = x.transpose(1, 0, 2) if layout else x.of_rank(3)
    results = []
    for index, reverse in enumerate({"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]):
        projected = g.op("matmul", x, weights.take(0, index), transpose_y=True)
        both = biases and biases.take(0, index).reshape([2, -1])
        shared, arguments = own(index, both and both.take(0, 1))
        projected = projected + (both.take(0, 0) + shared) if both else projected
        arguments |= {key: state and state.of_rank(3).take(layout, index) for key, state in states.items()}
        results.append(
            g.op(name, projected, recurrences.take(0, index), lengths=lengths, reverse=reverse, clip=clip, **arguments)
        )
    every, *last = zip(*results, strict=True)
    out = stacked(g, every, 1)
    return [out.transpose(2, 0, 1, 3) if layout else out, *(stacked(g, parts, layout) for parts in last)]


def _require_usual(activations: Sequence[str], *usual: str) -> None:
    if any(name.lower() != usual[index % len(usual)] for index, name in enumerate(activations)):
        raise Refusal(f"the activations {list(activations)} are not supported, only {list(usual)}")


@translates("RNN")
def rnn(g: Builder, *inputs: Any, activations: Sequence[str] = ("Tanh", "Tanh"), **attrs: Any) -> list[Value]:
    *common, hidden = _filled(inputs, 6)
    return _layer(
        g, "rnn", common, {"hidden": hidden}, lambda at, bias: (bias, {"activation": activations[at]}), **attrs
    )


@translates("GRU")
def gru(g: Builder, *inputs: Any, activations: Sequence[str] = (), linear_before_reset: int = 0, **attrs: Any) -> Any:
    _require_usual(activations, "sigmoid", "tanh")
    *common, hidden = _filled(inputs, 6)

    def own(index: int, bias: Value | None) -> tuple[Value | None, dict[str, Any]]:
        arguments: dict[str, Any] = {"linear_before_reset": linear_before_reset}
        if bias is None:
            return None, arguments
        parts = bias.reshape([3, -1])
        return g.op("select_v2", [[True], [True], [False]], parts, 0).reshape([-1]), arguments | {
            "bias": parts.take(0, 2)
        }

    return _layer(g, "gru", common, {"hidden": hidden}, own, **attrs)


@translates("LSTM")
def lstm(g: Builder, *inputs: Any, activations: Sequence[str] = (), input_forget: int = 0, **attrs: Any) -> list[Value]:
    _require_usual(activations, "sigmoid", "tanh", "tanh")
    if input_forget:
        raise Refusal("the attribute input_forget is not supported")
    *common, hidden, cell, peepholes = _filled(inputs, 8)

    def own(index: int, bias: Value | None) -> tuple[Value | None, dict[str, Any]]:
        return bias, {"peepholes": peepholes and peepholes.take(0, index)}

    return _layer(g, "lstm", common, {"hidden": hidden, "cell": cell}, own, **attrs)


def _filled(inputs: Sequence[Any], count: int) -> list[Any]:
    return [*inputs, *[None] * (count - len(inputs))]
