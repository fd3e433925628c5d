"""The accuracy of attention and of its gradient: the steps that a flash kernel takes, each of which is disturbed."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tensorpost_tensors.dims import size
from tensorpost_tensors.dtypes import Array

from ..core.disturbance import Arithmetic, Steps
from .attention import attention, attention_grad
from .attention_blocks import Scoring, head_bias

_MOST_SCORES = 2**18  # of the heads that are worked on together


class _Heads(NamedTuple):
    """Some heads of one item. `queries` indexes their queries, and `keys` their keys and values that are in use."""

    queries: tuple[int, slice]
    keys: tuple[int, Array, slice]
    capped: Array  # the scores before the mask
    weights: Array
    lse: Array


def _heads(
    query: Array, key: Array, mask: Array | None, key_lengths: Array | None, scoring: Scoring, arithmetic: Arithmetic
) -> Iterator[_Heads]:
    (batch, heads, queries, head_size), (_, groups, keys, _) = query.shape, key.shape
    hides = mask is not None or scoring.causal != "none" or max(scoring.window) >= 0
    step = max(_MOST_SCORES // max(queries * keys, 1), 1)
    for item, first in itertools.product(range(batch), range(0, heads, step)):
        length = keys if key_lengths is None else int(key_lengths[item])
        some = np.arange(first, min(first + step, heads))
        own, used = (item, slice(first, first + step)), (item, some // (heads // groups), slice(length))
        products = arithmetic.product(query[own] * scoring.factor(head_size), key[used].mT, "scores", split=False)
        scores = capped = arithmetic.stored(arithmetic.stored(products, "scores"), "scores")  # before and after scaling
        if scoring.softcap:
            ratios = scores / scoring.softcap
            scores = capped = scoring.softcap * arithmetic.function("tanh", ratios, np.tanh(ratios))
        if hides:
            masked = some if mask is not None and mask.shape[-3:-2] > (1,) else some[:1]
            biases = [head_bias(mask, key_lengths, scoring, (batch, heads, queries, keys), item, at) for at in masked]
            scores = scores + np.stack(biases)[..., :length]
        if mask is not None and mask.dtype != bool:
            scores = arithmetic.step(scores, "scores")
        top = scores.max(-1, keepdims=True, initial=-np.inf)
        top[top == -np.inf] = 0
        powers = scores - top
        sums = arithmetic.total(np.exp(powers, out=powers))
        lse = top + arithmetic.function("log", sums, np.log(sums))
        powers /= np.where(sums == 0, 1, sums)
        powers += arithmetic.flushed()
        yield _Heads(own, used, capped, powers, lse[..., 0])


def _factors(values: Array, name: str, arithmetic: Arithmetic) -> Array:
    """A product's factors share a dtype, so what is computed is rounded to that of the inputs."""
    return arithmetic.step(values, name, roundings=3, kind=arithmetic.chip.data)


def _forward(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    key_lengths: Array | None,
    scoring: Scoring,
    arithmetic: Arithmetic,
) -> dict[str, Array]:
    out, lse = np.empty((*query.shape[:3], value.shape[3])), np.empty(query.shape[:3])
    for heads in _heads(query, key, mask, key_lengths, scoring, arithmetic):
        weights = _factors(heads.weights, "weights", arithmetic)
        # A kernel that splits the keys stores each part's result, which loses about as much as one more rounding.
        out[heads.queries] = arithmetic.stored(arithmetic.product(weights, value[heads.keys], "out", split=False))
        lse[heads.queries] = arithmetic.in_working_type(heads.lse)
    return {"out": out, "lse": lse}


def _backward(
    query: Array,
    key: Array,
    value: Array,
    out_grad: Array,
    mask: Array | None,
    key_lengths: Array | None,
    scoring: Scoring,
    arithmetic: Arithmetic,
) -> dict[str, Array]:
    query_grad, key_grad, value_grad = np.zeros(query.shape), np.zeros(key.shape), np.zeros(value.shape)
    # Heads that share keys may each store their own gradient, to be added up afterwards.
    shared = arithmetic.chip.data if query.shape[1] > key.shape[1] else None
    # The weights are computed again, with errors of their own, from the log-sum-exp that the forward pass stored.
    passes = (_heads(query, key, mask, key_lengths, scoring, arithmetic) for _ in range(2))
    for forward, heads in zip(*passes, strict=True):
        incoming, values = out_grad[heads.queries], value[heads.keys]
        out = arithmetic.product(_factors(forward.weights, "weights", arithmetic), values, split=False)
        lse, stored = (np.nan_to_num(each.lse, neginf=0)[..., None] for each in (heads, forward))
        weights = heads.weights * np.exp(lse - arithmetic.in_working_type(stored, roundings=2))
        centre = arithmetic.total(incoming * _factors(out, "out", arithmetic))
        centred = arithmetic.stored(arithmetic.product(incoming, values.mT, split=False), "weights_grad") - centre
        scores_grad = scoring.factor(query.shape[3]) * arithmetic.stored(weights) * centred
        if scoring.softcap:
            scores_grad *= 1 - np.square(heads.capped / scoring.softcap)
        scores_grad, weights = (
            _factors(scores_grad, "scores_grad", arithmetic),
            _factors(weights, "weights", arithmetic),
        )
        query_grad[heads.queries] = arithmetic.product(scores_grad, key[heads.keys], "query_grad")
        for total, name, left, right in (
            (key_grad, "key_grad", scores_grad, query[heads.queries]),
            (value_grad, "value_grad", weights, incoming),
        ):
            grads = arithmetic.stored(arithmetic.product(left.mT, right, name), kind=shared)
            item, groups, in_use = heads.keys
            for group, grad in zip(groups, grads, strict=True):
                total[item, group, in_use] += grad
    return {"query_grad": query_grad, "key_grad": key_grad, "value_grad": value_grad}


def _held(inputs: Mapping[str, Any], products: int) -> int:
    """Each product with a result for every score keeps its noise, and a few heads' steps are worked on at a time."""
    batch, heads, queries, _ = map(size, inputs["query"].shape)
    scores = queries * size(inputs["key"].shape[2])
    return products * (batch * heads * scores // 12 + 2 * min(max(scores, _MOST_SCORES), heads * scores))


attention.accuracy_rule = Steps(_forward, ("scores", "weights"), lambda inputs: _held(inputs, 1))
attention_grad.accuracy_rule = Steps(
    _backward, ("scores", "weights", "out", "weights_grad", "scores_grad"), lambda inputs: _held(inputs, 3)
)
