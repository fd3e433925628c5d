# Written by scripts/generate_client.py. Change the operator's declaration, not this file.
"""What operators with several outputs return. An output that was not asked for is None."""

from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


class AddRmsNorm(NamedTuple, Generic[T]):
    out: T
    sum: T


class Attention(NamedTuple, Generic[T]):
    out: T
    lse: T


class AttentionGrad(NamedTuple, Generic[T]):
    query_grad: T
    key_grad: T
    value_grad: T


class BlockQuant(NamedTuple, Generic[T]):
    out: T
    scale: T


class Conv2dGrad(NamedTuple, Generic[T]):
    input_grad: T
    filter_grad: T


class Conv3dGrad(NamedTuple, Generic[T]):
    input_grad: T
    filter_grad: T


class DepthwiseConv2dGrad(NamedTuple, Generic[T]):
    input_grad: T
    filter_grad: T


class DynamicQuant(NamedTuple, Generic[T]):
    out: T
    scale: T
    offset: T | None


class Flatten2(NamedTuple, Generic[T]):
    out: T
    xshape: T


class Gru(NamedTuple, Generic[T]):
    out: T
    last_hidden: T


class LayerNorm(NamedTuple, Generic[T]):
    y: T
    mean: T
    variance: T


class LayerNormGrad(NamedTuple, Generic[T]):
    x_grad: T
    scale_grad: T | None
    bias_grad: T | None


class Lstm(NamedTuple, Generic[T]):
    out: T
    last_hidden: T
    last_cell: T


class MatmulGrad(NamedTuple, Generic[T]):
    x_grad: T
    y_grad: T


class MatmulWithFlattenGrad(NamedTuple, Generic[T]):
    x_grad: T
    y_grad: T


class MaxPool(NamedTuple, Generic[T]):
    out: T
    indices: T


class NonMaxSuppression(NamedTuple, Generic[T]):
    indices: T
    found: T


class PriorBox(NamedTuple, Generic[T]):
    boxes: T
    variances: T


class Reshape2(NamedTuple, Generic[T]):
    out: T
    xshape: T


class RmsNormGrad(NamedTuple, Generic[T]):
    x_grad: T
    scale_grad: T | None


class Rnn(NamedTuple, Generic[T]):
    out: T
    last_hidden: T


class Sgd(NamedTuple, Generic[T]):
    param_out: T
    master_param_out: T | None


class SoftmaxWithCrossEntropy(NamedTuple, Generic[T]):
    softmax: T
    loss: T


class Squeeze2(NamedTuple, Generic[T]):
    out: T
    xshape: T


class TopK(NamedTuple, Generic[T]):
    values: T
    indices: T
