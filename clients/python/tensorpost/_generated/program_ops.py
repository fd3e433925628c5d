# Written by scripts/generate_client.py. Change the operator's declaration, not this file.
"""Each operator, added to a program as a node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

from .._documents import DTypeLike, TensorLike
from .._value import Value
from . import results


class ProgramOps:
    """Each operator, added to a program as a node."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call

    def abs(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """`|x|`.

        The lowest signed integer has no opposite, and stays as it is.
        """
        got = self._call("abs", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def acos(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """The angle from 0 to pi whose cosine is `x`.

        Outside [-1, 1] it is NaN.
        """
        got = self._call("acos", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def acosh(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """The inverse hyperbolic cosine of `x`.

        Below 1 it is NaN.
        """
        got = self._call("acosh", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def add(self, x: Value | TensorLike, y: Value | TensorLike, *, name: str | None = None) -> Value:
        """`x + y`, with broadcasting.

        Integers wrap.
        """
        got = self._call("add", {"x": x, "y": y}, {}, {"out": None}, name)
        return got["out"]

    def add_rms_norm(
        self,
        x: Value | TensorLike,
        residual: Value | TensorLike,
        scale: Value | TensorLike | None = None,
        *,
        epsilon: float | Value = 1e-05,
        begin_norm_axis: int | Value = -1,
        name: str | None = None,
    ) -> results.AddRmsNorm[Value]:
        """`sum = x + residual`, and `out = rms_norm(sum, scale)`.

        Here the norm reads the sum before it is rounded. A kernel that reads it afterwards passes too.
        """
        got = self._call(
            "add_rms_norm",
            {"x": x, "residual": residual, "scale": scale},
            {"epsilon": epsilon, "begin_norm_axis": begin_norm_axis},
            {"out": None, "sum": None},
            name,
        )
        return results.AddRmsNorm(got.get("out"), got.get("sum"))

    def arange(
        self,
        *,
        start: float | Value = 0,
        stop: float | Value,
        step: float | Value = 1,
        out_dtype: DTypeLike | Value = "int64",
        name: str | None = None,
    ) -> Value:
        """The vector `start`, `start + step`, `start + 2 * step`, ... up to but not including `stop`.

        It has `ceil((stop - start) / step)` elements, or none if that is negative. Floats are computed in float64 and
        rounded once, so no error builds up along the vector. For integers all three must be whole, and the values wrap.
        """
        got = self._call(
            "arange",
            {},
            {"start": start, "stop": stop, "step": step, "out_dtype": out_dtype},
            {"out": None},
            name,
        )
        return got["out"]

    def argmax(
        self,
        x: Value | TensorLike,
        *,
        axis: int | Value = -1,
        keep_dim: bool | Value = False,
        last: bool | Value = False,
        name: str | None = None,
    ) -> Value:
        """The index of the largest element of `x` along `axis`.

        Of equal elements the first wins, or under `last` the last. A NaN beats every number, as in NumPy. The axis may not
        be empty. It vanishes, or stays with size 1 under `keep_dim`.
        """
        got = self._call("argmax", {"x": x}, {"axis": axis, "keep_dim": keep_dim, "last": last}, {"out": None}, name)
        return got["out"]

    def argmin(
        self,
        x: Value | TensorLike,
        *,
        axis: int | Value = -1,
        keep_dim: bool | Value = False,
        last: bool | Value = False,
        name: str | None = None,
    ) -> Value:
        """The index of the smallest element of `x` along `axis`.

        Of equal elements the first wins, or under `last` the last. A NaN beats every number, as in NumPy. The axis may not
        be empty. It vanishes, or stays with size 1 under `keep_dim`.
        """
        got = self._call("argmin", {"x": x}, {"axis": axis, "keep_dim": keep_dim, "last": last}, {"out": None}, name)
        return got["out"]

    def asin(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """The angle from -pi/2 to pi/2 whose sine is `x`.

        Outside [-1, 1] it is NaN.
        """
        got = self._call("asin", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def asinh(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """The inverse hyperbolic sine of `x`.

        It is finite for every finite `x`.
        """
        got = self._call("asinh", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def atan(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """The angle whose tangent is `x`.

        It runs from -pi/2 to pi/2.
        """
        got = self._call("atan", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def atanh(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """The inverse hyperbolic tangent of `x`.

        Outside [-1, 1] it is NaN.
        """
        got = self._call("atanh", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def attention(
        self,
        query: Value | TensorLike,
        key: Value | TensorLike,
        value: Value | TensorLike,
        mask: Value | TensorLike | None = None,
        key_lengths: Value | TensorLike | None = None,
        *,
        scale: float | Value | None = None,
        causal: Literal["none", "top_left", "bottom_right"] | Value = "none",
        softcap: float | Value = 0.0,
        window: Sequence[int | Value] | Value = (-1, -1),
        name: str | None = None,
    ) -> results.Attention[Value]:
        """Each query's mean of the values, weighted by the softmax of its products with the keys.

        `query` is `[B, H, L, D]`, `key` is `[B, G, S, D]` and `value` is `[B, G, S, E]`. Each `H / G` heads in a row share
        one head of keys and values.

            s = scale * query @ key^T            scale is 1 / sqrt(D) unless it is given
            s = softcap * tanh(s / softcap)      unless softcap is 0
            s = s + mask                         a bool mask keeps a key where it is true
            out = softmax(s) @ value             lse = log(sum(exp(s)))

        `mask` broadcasts to `[B, H, L, S]`. `key_lengths` `[B]` says how many keys are in use, and the rest are never read.

        Query `i` has the place `p = i`, as in PyTorch. With `causal` set to `bottom_right`, the last query has the place of
        the last key in use, as a decoder with a cache needs. A causal query sees the keys up to `p`. A `window` of
        `[left, right]` keeps those from `p - left` to `p + right`, and -1 is no limit. A query that sees no key gives
        zeros, and minus infinity for `lse`.
        """
        got = self._call(
            "attention",
            {"query": query, "key": key, "value": value, "mask": mask, "key_lengths": key_lengths},
            {"scale": scale, "causal": causal, "softcap": softcap, "window": window},
            {"out": None, "lse": None},
            name,
        )
        return results.Attention(got.get("out"), got.get("lse"))

    def attention_grad(
        self,
        query: Value | TensorLike,
        key: Value | TensorLike,
        value: Value | TensorLike,
        out_grad: Value | TensorLike,
        mask: Value | TensorLike | None = None,
        key_lengths: Value | TensorLike | None = None,
        *,
        scale: float | Value | None = None,
        causal: Literal["none", "top_left", "bottom_right"] | Value = "none",
        softcap: float | Value = 0.0,
        window: Sequence[int | Value] | Value = (-1, -1),
        name: str | None = None,
    ) -> results.AttentionGrad[Value]:
        """The gradients of `attention`.

        With `P` the weights `softmax(s)`, which are computed again:

            dS = scale * P * (out_grad @ value^T - rowsum(out_grad * out))
            query_grad = dS @ key      key_grad = dS^T @ query      value_grad = P^T @ out_grad

        With `softcap`, `dS` is also multiplied by the slope of the cap. Heads that share keys add their gradients.
        """
        got = self._call(
            "attention_grad",
            {"query": query, "key": key, "value": value, "out_grad": out_grad, "mask": mask, "key_lengths": key_lengths},
            {"scale": scale, "causal": causal, "softcap": softcap, "window": window},
            {"query_grad": None, "key_grad": None, "value_grad": None},
            name,
        )
        return results.AttentionGrad(got.get("query_grad"), got.get("key_grad"), got.get("value_grad"))

    def avg_pool(
        self,
        x: Value | TensorLike,
        *,
        strides: Sequence[int | Value] | Value = (),
        paddings: Sequence[int | Value] | Value = (),
        dilations: Sequence[int | Value] | Value = (),
        padding_algorithm: Literal["EXPLICIT", "SAME", "SAME_LOWER"] | Value = "EXPLICIT",
        ksize: Sequence[int | Value] | Value,
        ceil_mode: bool | Value = False,
        exclusive: bool | Value = True,
        name: str | None = None,
    ) -> Value:
        """The average of each window, at any rank.

        `x` is `[batch, channels, ...]`, with one or more axes after those two. Along each, tap `j < ksize` of window `o` reads
        `o * stride - before + j * dilation`. `paddings` has one entry for each axis, or two: before and after. "SAME" pads
        instead so that an extent `n` becomes `ceil(n / stride)`, with the odd element after, and "SAME_LOWER" puts it before.
        `ceil_mode` rounds the number of windows up, but none may start past the last element.

        Under `exclusive` a sum is divided by the number of its real elements, and a window with none gives NaN. Otherwise the
        padding counts too, though not what `ceil_mode` adds beyond it.
        """
        got = self._call(
            "avg_pool",
            {"x": x},
            {"strides": strides, "paddings": paddings, "dilations": dilations, "padding_algorithm": padding_algorithm, "ksize": ksize, "ceil_mode": ceil_mode, "exclusive": exclusive},
            {"out": None},
            name,
        )
        return got["out"]

    def batch_norm(
        self,
        x: Value | TensorLike,
        scale: Value | TensorLike,
        bias: Value | TensorLike,
        mean: Value | TensorLike,
        variance: Value | TensorLike,
        *,
        epsilon: float | Value = 1e-05,
        data_layout: Literal["NCHW", "NHWC", "NCL", "NLC", "NCDHW", "NDHWC"] | Value = "NCHW",
        name: str | None = None,
    ) -> Value:
        """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, with stored statistics for each channel.

        This is the form for inference. `x` has rank 2 or more. Its channels lie along axis 1, or along the last axis if
        `data_layout` ends in C.
        """
        got = self._call(
            "batch_norm",
            {"x": x, "scale": scale, "bias": bias, "mean": mean, "variance": variance},
            {"epsilon": epsilon, "data_layout": data_layout},
            {"y": None},
            name,
        )
        return got["y"]

    def bitcast(self, x: Value | TensorLike, *, out_dtype: DTypeLike | Value, name: str | None = None) -> Value:
        """The bits of `x`, read as `out_dtype`.

        The two dtypes must have the same width. Any byte but 0 is read as true.
        """
        got = self._call("bitcast", {"x": x}, {"out_dtype": out_dtype}, {"out": None}, name)
        return got["out"]

    def bitwise_and(self, x: Value | TensorLike, y: Value | TensorLike, *, name: str | None = None) -> Value:
        """`x & y`, bit by bit, with broadcasting.

        A bool counts as one bit.
        """
        got = self._call("bitwise_and", {"x": x, "y": y}, {}, {"out": None}, name)
        return got["out"]

    def bitwise_not(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """`~x`: each bit flipped.

        A bool counts as one bit.
        """
        got = self._call("bitwise_not", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def bitwise_or(self, x: Value | TensorLike, y: Value | TensorLike, *, name: str | None = None) -> Value:
        """`x | y`, bit by bit, with broadcasting.

        A bool counts as one bit.
        """
        got = self._call("bitwise_or", {"x": x, "y": y}, {}, {"out": None}, name)
        return got["out"]

    def bitwise_xor(self, x: Value | TensorLike, y: Value | TensorLike, *, name: str | None = None) -> Value:
        """`x ^ y`, bit by bit, with broadcasting.

        A bool counts as one bit.
        """
        got = self._call("bitwise_xor", {"x": x, "y": y}, {}, {"out": None}, name)
        return got["out"]

    def block_dequant(
        self,
        x: Value | TensorLike,
        scale: Value | TensorLike,
        global_scale: Value | TensorLike | None = None,
        *,
        block: Sequence[int | Value] | Value = (32,),
        out_dtype: DTypeLike | Value = "float32",
        name: str | None = None,
    ) -> Value:
        """`x * scale * global_scale`, rounded once, with one scale for each block.

        It undoes `block_quant`, up to that operator's rounding.
        """
        got = self._call(
            "block_dequant",
            {"x": x, "scale": scale, "global_scale": global_scale},
            {"block": block, "out_dtype": out_dtype},
            {"out": None},
            name,
        )
        return got["out"]

    def block_quant(
        self,
        x: Value | TensorLike,
        global_scale: Value | TensorLike | None = None,
        *,
        out_dtype: DTypeLike | Value,
        scale_dtype: DTypeLike | Value = "float8_e8m0fnu",
        block: Sequence[int | Value] | Value = (32,),
        scale_rounding: Literal["floor", "up"] | Value = "floor",
        name: str | None = None,
    ) -> results.BlockQuant[Value]:
        """Quantise each block of `x` with a scale that follows from its largest magnitude.

        `block` gives sizes for the last axes, and a block at an edge may be short. Let `a` be a block's largest magnitude,
        `M` the largest value of `out_dtype`, and `g` the `global_scale`, or 1.

            float8_e8m0fnu, floor:  scale = 2^(floor(log2(a / g)) - floor(log2(M)))
            float8_e8m0fnu, up:     scale = the least power of two at or above a / M / g
            any other scale_dtype:  scale = cast(a / M / g)
            out = cast(x / (scale * g))

        The first line is the rule of OCP's MX formats, and the second is cuDNN's. NVFP4 is float4_e2m1fn with blocks of 16
        and float8_e4m3fn scales. The arithmetic is in the working type, and every cast rounds to nearest and saturates.
        A block whose scale is 0 gives zeros. So does one with NaN or infinity in it, and its scale is NaN.
        """
        got = self._call(
            "block_quant",
            {"x": x, "global_scale": global_scale},
            {"out_dtype": out_dtype, "scale_dtype": scale_dtype, "block": block, "scale_rounding": scale_rounding},
            {"out": None, "scale": None},
            name,
        )
        return results.BlockQuant(got.get("out"), got.get("scale"))

    def cast(
        self,
        x: Value | TensorLike,
        *,
        out_dtype: DTypeLike | Value,
        in_dtype: DTypeLike | Value | None = None,
        saturate: bool | Value = True,
        round_mode: Literal["up", "down", "nearest"] | Value = "up",
        name: str | None = None,
    ) -> Value:
        """`x` converted to `out_dtype`.

        To a float, the exact value is rounded once, to nearest with ties to even; overflow gives infinity. A float goes to
        an integer by truncating toward zero and saturating, and NaN gives 0. Between integers the low bits are kept. To
        bool it is `x != 0`. `in_dtype` is ignored, as in Paddle.

        To an 8-bit float, overflow and infinity give the largest value, as in ONNX. Without `saturate` they give NaN, or
        infinity in float8_e5m2. To float4_e2m1fn they always give the largest value, and NaN gives -0.

        To float8_e8m0fnu, which holds only powers of two, `round_mode` says which way to round, and `nearest` sends ties
        up. A negative value gives NaN. Zero and tiny values give the least value, or NaN without `saturate`.
        """
        got = self._call(
            "cast",
            {"x": x},
            {"out_dtype": out_dtype, "in_dtype": in_dtype, "saturate": saturate, "round_mode": round_mode},
            {"out": None},
            name,
        )
        return got["out"]

    def ceil(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """`x` rounded up to a whole number.

        The result is still a float. It keeps the sign of `x`, also when it is zero.
        """
        got = self._call("ceil", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def clip(
        self,
        x: Value | TensorLike,
        low: Value | TensorLike | None = None,
        high: Value | TensorLike | None = None,
        *,
        name: str | None = None,
    ) -> Value:
        """`x` raised to `low` where it is below it, and then lowered to `high` where it is above it, with broadcasting.

        NaN stays NaN, and a bound that is NaN or absent does nothing.
        """
        got = self._call("clip", {"x": x, "low": low, "high": high}, {}, {"out": None}, name)
        return got["out"]

    def col2im(
        self,
        x: Value | TensorLike,
        *,
        strides: Sequence[int | Value] | Value = (),
        paddings: Sequence[int | Value] | Value = (),
        dilations: Sequence[int | Value] | Value = (),
        padding_algorithm: Literal["EXPLICIT", "SAME", "SAME_LOWER"] | Value = "EXPLICIT",
        output_size: Sequence[int | str | Value] | Value,
        ksize: Sequence[int | str | Value] | Value,
        name: str | None = None,
    ) -> Value:
        """Images put together from their windows, which are added where they overlap. PyTorch calls it `fold`.

        `x` is `[batch, channels * taps, windows]`, with taps and windows in C order, and the result is
        `[batch, channels, *output_size]`. The windows lie as in `max_pool`, and what falls on padding is dropped.
        """
        got = self._call(
            "col2im",
            {"x": x},
            {"strides": strides, "paddings": paddings, "dilations": dilations, "padding_algorithm": padding_algorithm, "output_size": output_size, "ksize": ksize},
            {"out": None},
            name,
        )
        return got["out"]

    def concat(self, x: Sequence[Value | TensorLike], *, axis: int | Value = 0, name: str | None = None) -> Value:
        """The tensors of `x` joined along `axis`.

        Their other sizes must be equal.
        """
        got = self._call("concat", {"x": x}, {"axis": axis}, {"out": None}, name)
        return got["out"]

    def conv2d(
        self,
        input: Value | TensorLike,
        filter: Value | TensorLike,
        *,
        strides: Sequence[int | Value] | Value = (1, 1),
        paddings: Sequence[int | Value] | Value = (0, 0),
        padding_algorithm: Literal["EXPLICIT", "SAME", "VALID"] | Value = "EXPLICIT",
        data_format: Literal["NCHW", "NHWC"] | Value = "NCHW",
        dilations: Sequence[int | Value] | Value = (1, 1),
        groups: int | Value = 1,
        name: str | None = None,
    ) -> Value:
        """The cross-correlation of a batch of images with a bank of filters, over zero padding.

        `filter` is `[M, C / groups, kh, kw]` in every `data_format`. With `g = m // (M / groups)`:

            output[b, m, o] = sum over c < C / groups and taps j of
                              filter[m, c, j] * input[b, g * (C / groups) + c, o * stride - before + j * dilation]

        `paddings` has one entry for each spatial axis, or two: before and after. "VALID" pads nothing. "SAME" pads so that
        an extent `n` becomes `ceil(n / stride)`, with the odd element after, and resets every dilation to 1 as Paddle
        does. Only the batch may be empty. There is no bias.
        """
        got = self._call(
            "conv2d",
            {"input": input, "filter": filter},
            {"strides": strides, "paddings": paddings, "padding_algorithm": padding_algorithm, "data_format": data_format, "dilations": dilations, "groups": groups},
            {"output": None},
            name,
        )
        return got["output"]

    def conv2d_grad(
        self,
        input: Value | TensorLike,
        filter: Value | TensorLike,
        output_grad: Value | TensorLike,
        *,
        strides: Sequence[int | Value] | Value = (1, 1),
        paddings: Sequence[int | Value] | Value = (0, 0),
        padding_algorithm: Literal["EXPLICIT", "SAME", "VALID"] | Value = "EXPLICIT",
        data_format: Literal["NCHW", "NHWC"] | Value = "NCHW",
        dilations: Sequence[int | Value] | Value = (1, 1),
        groups: int | Value = 1,
        name: str | None = None,
    ) -> results.Conv2dGrad[Value]:
        """The gradients of `conv2d` for its input and its filter.

        For each term `filter[m, c, j] * input[i]` of an `output[b, m, o]`:

            input_grad[i]        += output_grad[b, m, o] * filter[m, c, j]     (dropped if i is padding)
            filter_grad[m, c, j] += output_grad[b, m, o] * input[i]

        The attributes are those of `conv2d`. An empty batch gives a `filter_grad` of zeros.
        """
        got = self._call(
            "conv2d_grad",
            {"input": input, "filter": filter, "output_grad": output_grad},
            {"strides": strides, "paddings": paddings, "padding_algorithm": padding_algorithm, "data_format": data_format, "dilations": dilations, "groups": groups},
            {"input_grad": None, "filter_grad": None},
            name,
        )
        return results.Conv2dGrad(got.get("input_grad"), got.get("filter_grad"))

    def conv3d(
        self,
        input: Value | TensorLike,
        filter: Value | TensorLike,
        *,
        strides: Sequence[int | Value] | Value = (1, 1, 1),
        paddings: Sequence[int | Value] | Value = (0, 0, 0),
        padding_algorithm: Literal["EXPLICIT", "SAME", "VALID"] | Value = "EXPLICIT",
        data_format: Literal["NCDHW", "NDHWC"] | Value = "NCDHW",
        dilations: Sequence[int | Value] | Value = (1, 1, 1),
        groups: int | Value = 1,
        name: str | None = None,
    ) -> Value:
        """The cross-correlation of a batch of volumes with a bank of filters, over zero padding.

            output[b, m, o] = sum over c < C / groups and taps j of
                              filter[m, c, j] * input[b, g * (C / groups) + c, o * stride - before + j * dilation]

        All is as in `conv2d`, with a third spatial axis. Attributes list the axes as depth, height, width, which is the
        reverse of `pad3d`.
        """
        got = self._call(
            "conv3d",
            {"input": input, "filter": filter},
            {"strides": strides, "paddings": paddings, "padding_algorithm": padding_algorithm, "data_format": data_format, "dilations": dilations, "groups": groups},
            {"output": None},
            name,
        )
        return got["output"]

    def conv3d_grad(
        self,
        input: Value | TensorLike,
        filter: Value | TensorLike,
        output_grad: Value | TensorLike,
        *,
        strides: Sequence[int | Value] | Value = (1, 1, 1),
        paddings: Sequence[int | Value] | Value = (0, 0, 0),
        padding_algorithm: Literal["EXPLICIT", "SAME", "VALID"] | Value = "EXPLICIT",
        data_format: Literal["NCDHW", "NDHWC"] | Value = "NCDHW",
        dilations: Sequence[int | Value] | Value = (1, 1, 1),
        groups: int | Value = 1,
        name: str | None = None,
    ) -> results.Conv3dGrad[Value]:
        """The gradients of `conv3d` for its input and its filter.

        For each term `filter[m, c, j] * input[i]` of an `output[b, m, o]`:

            input_grad[i]        += output_grad[b, m, o] * filter[m, c, j]     (dropped if i is padding)
            filter_grad[m, c, j] += output_grad[b, m, o] * input[i]

        The attributes are those of `conv3d`. An empty batch gives a `filter_grad` of zeros.
        """
        got = self._call(
            "conv3d_grad",
            {"input": input, "filter": filter, "output_grad": output_grad},
            {"strides": strides, "paddings": paddings, "padding_algorithm": padding_algorithm, "data_format": data_format, "dilations": dilations, "groups": groups},
            {"input_grad": None, "filter_grad": None},
            name,
        )
        return results.Conv3dGrad(got.get("input_grad"), got.get("filter_grad"))

    def conv_integer(
        self,
        input: Value | TensorLike,
        filter: Value | TensorLike,
        input_zero_point: Value | TensorLike | None = None,
        filter_zero_point: Value | TensorLike | None = None,
        *,
        strides: Sequence[int | Value] | Value = (1, 1),
        paddings: Sequence[int | Value] | Value = (0, 0),
        padding_algorithm: Literal["EXPLICIT", "SAME", "VALID"] | Value = "EXPLICIT",
        data_format: Literal["NCHW", "NHWC"] | Value = "NCHW",
        dilations: Sequence[int | Value] | Value = (1, 1),
        groups: int | Value = 1,
        name: str | None = None,
    ) -> Value:
        """`conv2d` of two quantised tensors, as ONNX's ConvInteger.

            output = conv2d(input - input_zero_point, filter - filter_zero_point)

        `input_zero_point` is one number, and the padding has that value. `filter_zero_point` is one number, or one for each
        filter. Sums are exact, and wrap.
        """
        got = self._call(
            "conv_integer",
            {"input": input, "filter": filter, "input_zero_point": input_zero_point, "filter_zero_point": filter_zero_point},
            {"strides": strides, "paddings": paddings, "padding_algorithm": padding_algorithm, "data_format": data_format, "dilations": dilations, "groups": groups},
            {"output": None},
            name,
        )
        return got["output"]

    def conv_transpose(
        self,
        x: Value | TensorLike,
        filter: Value | TensorLike,
        *,
        strides: Sequence[int | Value] | Value = (),
        paddings: Sequence[int | Value] | Value = (),
        dilations: Sequence[int | Value] | Value = (),
        padding_algorithm: Literal["EXPLICIT", "SAME", "SAME_LOWER"] | Value = "EXPLICIT",
        groups: int | Value = 1,
        output_padding: Sequence[int | Value] | Value = (),
        output_size: Sequence[int | str | Value] | Value = (),
        name: str | None = None,
    ) -> Value:
        """The transposed convolution of `x`, at any rank: each element adds a scaled filter to the result.

        `x` is `[batch, C, ...]` and `filter` is `[C, M / groups, ...]`. With `g = c // (C / groups)`, for each tap `j`:

            out[b, g * (M / groups) + m, i * stride - before + j * dilation] += x[b, c, i] * filter[c, m, j]

        An extent `n` becomes `(n - 1) * stride + (taps - 1) * dilation + 1 + output_padding - before - after`, or
        `output_size` if that is given. `paddings` has one entry for each axis, or two: before and after. "SAME" chooses
        them instead, with the odd element after, so that the extent becomes `output_size` or else `n * stride`.
        "SAME_LOWER" puts the odd element before. Only the batch may be empty. There is no bias.
        """
        got = self._call(
            "conv_transpose",
            {"x": x, "filter": filter},
            {"strides": strides, "paddings": paddings, "dilations": dilations, "padding_algorithm": padding_algorithm, "groups": groups, "output_padding": output_padding, "output_size": output_size},
            {"out": None},
            name,
        )
        return got["out"]

    def cos(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """The cosine of `x` in radians.

        It is within 4 epsilons of the true value (1 for 16-bit floats) for every finite input. An infinity gives NaN.
        """
        got = self._call("cos", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def cosh(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """The hyperbolic cosine of `x`.

        Overflow gives an infinity.
        """
        got = self._call("cosh", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def cumprod(
        self,
        x: Value | TensorLike,
        *,
        axis: int | Value = -1,
        exclusive: bool | Value = False,
        reverse: bool | Value = False,
        name: str | None = None,
    ) -> Value:
        """The running product of `x` along `axis`: `out[i] = x[0] * ... * x[i]`.

        Under `exclusive` a product leaves out its own `x[i]`, so the first is 1. Under `reverse` the products run from the
        end. Integers wrap.
        """
        got = self._call(
            "cumprod",
            {"x": x},
            {"axis": axis, "exclusive": exclusive, "reverse": reverse},
            {"out": None},
            name,
        )
        return got["out"]

    def cumsum(
        self,
        x: Value | TensorLike,
        *,
        axis: int | Value = -1,
        exclusive: bool | Value = False,
        reverse: bool | Value = False,
        name: str | None = None,
    ) -> Value:
        """The running sum of `x` along `axis`: `out[i] = x[0] + ... + x[i]`.

        Under `exclusive` a sum leaves out its own `x[i]`, so the first is 0. Under `reverse` the sums run from the end.
        Integers wrap.
        """
        got = self._call(
            "cumsum",
            {"x": x},
            {"axis": axis, "exclusive": exclusive, "reverse": reverse},
            {"out": None},
            name,
        )
        return got["out"]

    def depthwise_conv2d(
        self,
        input: Value | TensorLike,
        filter: Value | TensorLike,
        *,
        strides: Sequence[int | Value] | Value = (1, 1),
        paddings: Sequence[int | Value] | Value = (0, 0),
        padding_algorithm: Literal["EXPLICIT", "SAME", "VALID"] | Value = "EXPLICIT",
        data_format: Literal["NCHW", "NHWC"] | Value = "NCHW",
        dilations: Sequence[int | Value] | Value = (1, 1),
        groups: int | Value = 1,
        name: str | None = None,
    ) -> Value:
        """`conv2d` under the name that Paddle uses when each channel is its own group.

        `output[b, m, o] = sum over taps j of filter[m, 0, j] * input[b, m // (M / C), o * stride - before + j * dilation]`
        once `groups` is set to the number of channels `C`. It is not inferred, and the default is still 1.
        """
        got = self._call(
            "depthwise_conv2d",
            {"input": input, "filter": filter},
            {"strides": strides, "paddings": paddings, "padding_algorithm": padding_algorithm, "data_format": data_format, "dilations": dilations, "groups": groups},
            {"output": None},
            name,
        )
        return got["output"]

    def depthwise_conv2d_grad(
        self,
        input: Value | TensorLike,
        filter: Value | TensorLike,
        output_grad: Value | TensorLike,
        *,
        strides: Sequence[int | Value] | Value = (1, 1),
        paddings: Sequence[int | Value] | Value = (0, 0),
        padding_algorithm: Literal["EXPLICIT", "SAME", "VALID"] | Value = "EXPLICIT",
        data_format: Literal["NCHW", "NHWC"] | Value = "NCHW",
        dilations: Sequence[int | Value] | Value = (1, 1),
        groups: int | Value = 1,
        name: str | None = None,
    ) -> results.DepthwiseConv2dGrad[Value]:
        """The gradients of `depthwise_conv2d` for its input and its filter.

        For each term `filter[m, c, j] * input[i]` of an `output[b, m, o]`:

            input_grad[i]        += output_grad[b, m, o] * filter[m, c, j]     (dropped if i is padding)
            filter_grad[m, c, j] += output_grad[b, m, o] * input[i]

        The attributes are those of `depthwise_conv2d`. An empty batch gives a `filter_grad` of zeros.
        """
        got = self._call(
            "depthwise_conv2d_grad",
            {"input": input, "filter": filter, "output_grad": output_grad},
            {"strides": strides, "paddings": paddings, "padding_algorithm": padding_algorithm, "data_format": data_format, "dilations": dilations, "groups": groups},
            {"input_grad": None, "filter_grad": None},
            name,
        )
        return results.DepthwiseConv2dGrad(got.get("input_grad"), got.get("filter_grad"))

    def dequant_per_channel(
        self,
        x: Value | TensorLike,
        scale: Value | TensorLike,
        offset: Value | TensorLike | None = None,
        *,
        name: str | None = None,
    ) -> Value:
        """`(x - offset) * scale`, in the dtype of `scale`.

        `scale` and `offset` broadcast to the shape of `x`; an absent or empty offset counts as 0. The subtraction is in
        the working type, so it never wraps. Overflow gives infinity.
        """
        got = self._call("dequant_per_channel", {"x": x, "scale": scale, "offset": offset}, {}, {"out": None}, name)
        return got["out"]

    def dequantize_linear(
        self,
        x: Value | TensorLike,
        scale: Value | TensorLike,
        zero_point: Value | TensorLike | None = None,
        *,
        axis: int | Value = 1,
        block_size: int | Value = 0,
        out_dtype: DTypeLike | Value | None = None,
        name: str | None = None,
    ) -> Value:
        """`(x - zero_point) * scale`, as in ONNX.

        `scale` and `zero_point` are shaped as for `quantize_linear`. Each step is in the working type, so the subtraction
        never wraps. The result has the dtype `out_dtype`, or else that of `scale`, with float32 for float8_e8m0fnu.
        """
        got = self._call(
            "dequantize_linear",
            {"x": x, "scale": scale, "zero_point": zero_point},
            {"axis": axis, "block_size": block_size, "out_dtype": out_dtype},
            {"out": None},
            name,
        )
        return got["out"]

    def det(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """The determinant of each square matrix in `x`, whose rows and columns are its last two axes.

        That of an empty matrix is 1.
        """
        got = self._call("det", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def dft(
        self,
        x: Value | TensorLike,
        *,
        axis: int | Value = -2,
        length: int | str | Value | None = None,
        inverse: bool | Value = False,
        onesided: bool | Value = False,
        name: str | None = None,
    ) -> Value:
        """The discrete Fourier transform along `axis`: `out[k] = sum over j of x[j] * exp(-2 pi i j k / n)`.

        The last axis of `x` holds a real number, or a real and an imaginary part. That of the result holds both. `n` is
        `length`, to which the axis is cut or padded with zeros, or else the size of the axis. Under `inverse` the exponent
        is positive and the sum is divided by `n`.

        `onesided` takes a real signal, and gives only the `n // 2 + 1` values that do not repeat. With `inverse` it takes
        those, and gives the real signal; `n` is then `2 * (size - 1)` by default.
        """
        got = self._call(
            "dft",
            {"x": x},
            {"axis": axis, "length": length, "inverse": inverse, "onesided": onesided},
            {"out": None},
            name,
        )
        return got["out"]

    def div(self, x: Value | TensorLike, y: Value | TensorLike, *, name: str | None = None) -> Value:
        """`x / y` for integers, truncated toward zero as in C, with broadcasting.

        Division by zero gives 0, and the lowest signed integer over -1 wraps. For floats, see `realdiv`.
        """
        got = self._call("div", {"x": x, "y": y}, {}, {"out": None}, name)
        return got["out"]

    def drop_axes(
        self,
        x: Value | TensorLike,
        *,
        axes: Sequence[int | Value] | Value,
        name: str | None = None,
    ) -> Value:
        """`x` without the axes in `axes`, each of which must have size 1.

        Unlike that of `squeeze`, the rank of the result never depends on a size.
        """
        got = self._call("drop_axes", {"x": x}, {"axes": axes}, {"out": None}, name)
        return got["out"]

    def dynamic_quant(
        self,
        x: Value | TensorLike,
        *,
        asymmetric: bool | Value = False,
        name: str | None = None,
    ) -> results.DynamicQuant[Value]:
        """Quantise each row of the last axis to int8, with a scale of its own.

        With `hi` and `lo` a row's largest and smallest values:

            symmetric:   span = max(|x|)   scale = span / 127   out = x / scale
            asymmetric:  span = hi - lo    scale = span / 255   offset = -(hi + lo) / (2 * scale)
                         out = x / scale + offset

        `out` is rounded as in `quant`, and `offset` exists only when `asymmetric`. A row whose span is at most 1e-12 gets
        0 for `out` and `offset`, so the asymmetric form loses a constant row. NaN or infinity in a row gives an `out` of 0.
        """
        got = self._call(
            "dynamic_quant",
            {"x": x},
            {"asymmetric": asymmetric},
            {"out": None, "scale": None, "offset": None},
            name,
        )
        return results.DynamicQuant(got.get("out"), got.get("scale"), got.get("offset"))

    def equal(
        self,
        x: Value | TensorLike,
        y: Value | TensorLike,
        *,
        out_dtype: DTypeLike | Value = "bool",
        name: str | None = None,
    ) -> Value:
        """`x == y`, with broadcasting and no tolerance.

        NaN equals nothing, and -0 equals 0.
        """
        got = self._call("equal", {"x": x, "y": y}, {"out_dtype": out_dtype}, {"out": None}, name)
        return got["out"]

    def erf(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """The error function of `x`.

        It runs from -1 to 1.
        """
        got = self._call("erf", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def exp(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """`e^x`.

        Overflow gives infinity.
        """
        got = self._call("exp", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def expand(
        self,
        x: Value | TensorLike,
        *,
        shape: Sequence[int | str | Value] | Value,
        name: str | None = None,
    ) -> Value:
        """`x` broadcast with a tensor of the shape `shape`.

        As in ONNX, both may grow: where `shape` has a 1, `x` keeps its size. Expanding a number fills a tensor with it.
        """
        got = self._call("expand", {"x": x}, {"shape": shape}, {"out": None}, name)
        return got["out"]

    def expm1(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """`e^x - 1`, which keeps its digits for a tiny `x`.

        Overflow gives an infinity.
        """
        got = self._call("expm1", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def fc(
        self,
        input: Value | TensorLike,
        w: Value | TensorLike,
        bias: Value | TensorLike | None = None,
        *,
        in_num_col_dims: int | Value = 1,
        activation_type: Literal["", "relu"] | Value = "",
        padding_weights: bool | Value = False,
        name: str | None = None,
    ) -> Value:
        """A fully connected layer: `activation(input @ w + bias)`.

        The first `in_num_col_dims` axes of `input` form the rows, and keep their shape. `w` is `[K, N]`, or with
        `padding_weights` `[K + 4, N + 4]`, of which the rest is never read. `bias` is `[N]` or `[1, N]`. "relu" keeps NaN.
        """
        got = self._call(
            "fc",
            {"input": input, "w": w, "bias": bias},
            {"in_num_col_dims": in_num_col_dims, "activation_type": activation_type, "padding_weights": padding_weights},
            {"out": None},
            name,
        )
        return got["out"]

    def flatten(self, x: Value | TensorLike, *, axis: int | Value = 1, name: str | None = None) -> Value:
        """`x` as a matrix of shape `[prod(x.shape[:axis]), prod(x.shape[axis:])]`.

        The result always has rank 2, unlike that of today's `paddle.flatten`. `axis` may not be negative.
        """
        got = self._call("flatten", {"x": x}, {"axis": axis}, {"out": None}, name)
        return got["out"]

    def flatten2(
        self,
        x: Value | TensorLike,
        *,
        axis: int | Value = 1,
        name: str | None = None,
    ) -> results.Flatten2[Value]:
        """`x` as a matrix of shape `[prod(x.shape[:axis]), prod(x.shape[axis:])]`.

        The result always has rank 2, unlike that of today's `paddle.flatten`. `axis` may not be negative.

        The second output, `xshape`, is empty and has the shape `[0, *x.shape]`, for the gradient to read.
        """
        got = self._call("flatten2", {"x": x}, {"axis": axis}, {"out": None, "xshape": None}, name)
        return results.Flatten2(got.get("out"), got.get("xshape"))

    def flatten2_grad(
        self,
        xshape: Value | TensorLike,
        out_grad: Value | TensorLike,
        *,
        axis: int | Value | None = None,
        name: str | None = None,
    ) -> Value:
        """The gradient of `flatten2`: `out_grad` given the shape `xshape.shape[1:]`.

        `axis` is ignored.
        """
        got = self._call(
            "flatten2_grad",
            {"xshape": xshape, "out_grad": out_grad},
            {"axis": axis},
            {"x_grad": None},
            name,
        )
        return got["x_grad"]

    def flatten_grad(
        self,
        x: Value | TensorLike,
        out_grad: Value | TensorLike,
        *,
        axis: int | Value | None = None,
        name: str | None = None,
    ) -> Value:
        """The gradient of `flatten`: `out_grad` given the shape `x.shape`.

        `axis` is ignored.
        """
        got = self._call("flatten_grad", {"x": x, "out_grad": out_grad}, {"axis": axis}, {"x_grad": None}, name)
        return got["x_grad"]

    def floor(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """`x` rounded down to a whole number.

        The result is still a float. It keeps the sign of `x`, also when it is zero.
        """
        got = self._call("floor", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def gather(
        self,
        x: Value | TensorLike,
        index: Value | TensorLike,
        *,
        axis: int | Value = 0,
        name: str | None = None,
    ) -> Value:
        """The slices of `x` along `axis` that `index` names: `out[a, i, b] = x[a, index[i], b]`.

        As in `np.take`, `index` has any rank and its shape takes the place of the axis, and a negative index counts from
        the end. One out of range is an error.
        """
        got = self._call("gather", {"x": x, "index": index}, {"axis": axis}, {"out": None}, name)
        return got["out"]

    def gather_elements(
        self,
        x: Value | TensorLike,
        index: Value | TensorLike,
        *,
        axis: int | Value = 0,
        name: str | None = None,
    ) -> Value:
        """For each element of `index`, the element of `x` that it names along `axis`: `out[a, i] = x[a, index[a, i]]`.

        `index` has the rank of `x`, and is no larger along the other axes. A negative index counts from the end. One out
        of range is an error.
        """
        got = self._call("gather_elements", {"x": x, "index": index}, {"axis": axis}, {"out": None}, name)
        return got["out"]

    def gather_nd(
        self,
        x: Value | TensorLike,
        index: Value | TensorLike,
        *,
        batch_dims: int | Value = 0,
        name: str | None = None,
    ) -> Value:
        """The slices of `x` that the rows of `index` name: `out[i] = x[index[i, 0], index[i, 1], ...]`.

        The last axis of `index` holds one place, and its other axes take the place of those of `x` that are indexed. The
        first `batch_dims` axes are common to both, and are not indexed. A negative index counts from the end. One out of
        range is an error.
        """
        got = self._call("gather_nd", {"x": x, "index": index}, {"batch_dims": batch_dims}, {"out": None}, name)
        return got["out"]

    def gelu(self, x: Value | TensorLike, *, approximate: bool | Value = False, name: str | None = None) -> Value:
        """The Gaussian error linear unit.

            exact:        x / 2 * (1 + erf(x / sqrt(2)))
            approximate:  x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))

        Minus infinity gives NaN, as in PyTorch.
        """
        got = self._call("gelu", {"x": x}, {"approximate": approximate}, {"out": None}, name)
        return got["out"]

    def gelu_grad(
        self,
        x: Value | TensorLike,
        out_grad: Value | TensorLike,
        *,
        approximate: bool | Value = False,
        name: str | None = None,
    ) -> Value:
        """The gradient of `gelu`: `out_grad` times its slope at `x`.

        An infinite `x` gives NaN, as in PyTorch.
        """
        got = self._call(
            "gelu_grad",
            {"x": x, "out_grad": out_grad},
            {"approximate": approximate},
            {"x_grad": None},
            name,
        )
        return got["x_grad"]

    def greater(
        self,
        x: Value | TensorLike,
        y: Value | TensorLike,
        *,
        out_dtype: DTypeLike | Value = "bool",
        name: str | None = None,
    ) -> Value:
        """`x > y`, with broadcasting.

        NaN compares false with everything, true is greater than false, and integers compare exactly.
        """
        got = self._call("greater", {"x": x, "y": y}, {"out_dtype": out_dtype}, {"out": None}, name)
        return got["out"]

    def greater_equal(self, x: Value | TensorLike, y: Value | TensorLike, *, name: str | None = None) -> Value:
        """`x >= y`, with broadcasting.

        It is false if either is NaN. -0 equals 0, and integers compare exactly.
        """
        got = self._call("greater_equal", {"x": x, "y": y}, {}, {"out": None}, name)
        return got["out"]

    def grid_sample(
        self,
        x: Value | TensorLike,
        grid: Value | TensorLike,
        *,
        mode: Literal["nearest", "linear", "cubic"] | Value = "linear",
        outside: Literal["zeros", "border", "reflection"] | Value = "zeros",
        align_corners: bool | Value = False,
        name: str | None = None,
    ) -> Value:
        """The images `x` read at the points in `grid`, as by PyTorch and ONNX.

        `x` is `[batch, channels, ...]` with `r` axes after those two, `grid` is `[batch, *points, r]`, and the result is
        `[batch, channels, *points]`. A point lists its last axis first, as `(x, y)`. -1 and 1 are the outer edges of the
        image, or under `align_corners` the centres of its first and last elements. Beyond those lie zeros, the border
        repeated, or the image reflected. "nearest" rounds ties to even, and "cubic" has Keys' coefficient -0.75. A point
        that holds NaN gives NaN.
        """
        got = self._call(
            "grid_sample",
            {"x": x, "grid": grid},
            {"mode": mode, "outside": outside, "align_corners": align_corners},
            {"out": None},
            name,
        )
        return got["out"]

    def gru(
        self,
        x: Value | TensorLike,
        weight: Value | TensorLike,
        hidden: Value | TensorLike | None = None,
        lengths: Value | TensorLike | None = None,
        bias: Value | TensorLike | None = None,
        *,
        linear_before_reset: bool | Value = False,
        reverse: bool | Value = False,
        clip: float | Value = 0.0,
        name: str | None = None,
    ) -> results.Gru[Value]:
        """A layer of gated recurrent units, with its gates in ONNX's order.

        `x` is `[steps, batch, 3H]` and `weight` is `[3H, H]`, each in the three parts `z`, `r` and `n`. `bias` is `[H]`.

            z = sigmoid(x_z + hidden @ weight_z^T), and r likewise
            n = tanh(x_n + (r * hidden) @ weight_n^T + bias)
            hidden = (1 - z) * n + z * hidden

        Under `linear_before_reset`, as in PyTorch, `n = tanh(x_n + r * (hidden @ weight_n^T + bias))`. All else is as in
        `rnn`.
        """
        got = self._call(
            "gru",
            {"x": x, "weight": weight, "hidden": hidden, "lengths": lengths, "bias": bias},
            {"linear_before_reset": linear_before_reset, "reverse": reverse, "clip": clip},
            {"out": None, "last_hidden": None},
            name,
        )
        return results.Gru(got.get("out"), got.get("last_hidden"))

    def is_nan(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """Whether `x` is NaN."""
        got = self._call("is_nan", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def layer_norm(
        self,
        x: Value | TensorLike,
        scale: Value | TensorLike | None = None,
        bias: Value | TensorLike | None = None,
        *,
        begin_norm_axis: int | Value = 1,
        epsilon: float | Value = 1e-05,
        name: str | None = None,
    ) -> results.LayerNorm[Value]:
        """Normalise each group of `x` to mean 0 and variance 1, then scale and shift it.

        A group is all axes from `begin_norm_axis` on, and has `K` elements:

            mean = sum(x) / K        variance = sum((x - mean)^2) / K
            y = (x - mean) / sqrt(variance + epsilon) * scale + bias

        `scale` and `bias` have shape `[K]`, however many axes a group spans. `epsilon` is from 0 to 0.001, as in Paddle.
        """
        got = self._call(
            "layer_norm",
            {"x": x, "scale": scale, "bias": bias},
            {"begin_norm_axis": begin_norm_axis, "epsilon": epsilon},
            {"y": None, "mean": None, "variance": None},
            name,
        )
        return results.LayerNorm(got.get("y"), got.get("mean"), got.get("variance"))

    def layer_norm_grad(
        self,
        x: Value | TensorLike,
        y_grad: Value | TensorLike,
        scale: Value | TensorLike | None = None,
        bias: Value | TensorLike | None = None,
        *,
        begin_norm_axis: int | Value = 1,
        epsilon: float | Value = 1e-05,
        name: str | None = None,
    ) -> results.LayerNormGrad[Value]:
        """The gradients of `layer_norm`.

        With `n` the normalised `x`, `g = y_grad * scale`, and the means taken over each group:

            x_grad = (g - mean(g) - n * mean(g * n)) / sqrt(variance + epsilon)
            scale_grad = sum over the groups of y_grad * n        bias_grad = sum over the groups of y_grad

        `scale_grad` and `bias_grad` exist where `scale` and `bias` are given, and have their dtypes.
        """
        got = self._call(
            "layer_norm_grad",
            {"x": x, "y_grad": y_grad, "scale": scale, "bias": bias},
            {"begin_norm_axis": begin_norm_axis, "epsilon": epsilon},
            {"x_grad": None, "scale_grad": None, "bias_grad": None},
            name,
        )
        return results.LayerNormGrad(got.get("x_grad"), got.get("scale_grad"), got.get("bias_grad"))

    def less(
        self,
        x: Value | TensorLike,
        y: Value | TensorLike,
        *,
        out_dtype: DTypeLike | Value = "bool",
        name: str | None = None,
    ) -> Value:
        """`x < y`, with broadcasting.

        NaN compares false with everything, false is less than true, and integers compare exactly.
        """
        got = self._call("less", {"x": x, "y": y}, {"out_dtype": out_dtype}, {"out": None}, name)
        return got["out"]

    def less_equal(self, x: Value | TensorLike, y: Value | TensorLike, *, name: str | None = None) -> Value:
        """`x <= y`, with broadcasting.

        It is false if either is NaN. -0 equals 0, and integers compare exactly.
        """
        got = self._call("less_equal", {"x": x, "y": y}, {}, {"out": None}, name)
        return got["out"]

    def log(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """The natural logarithm of `x`.

        Zero gives minus infinity, and a negative number gives NaN.
        """
        got = self._call("log", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def log1p(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """`log(1 + x)`, which keeps its digits for a tiny `x`.

        Below -1 it is NaN.
        """
        got = self._call("log1p", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def logical_and(
        self,
        x: Value | TensorLike,
        y: Value | TensorLike,
        *,
        out_dtype: DTypeLike | Value = "bool",
        name: str | None = None,
    ) -> Value:
        """`x != 0 and y != 0`, with broadcasting.

        NaN counts as true, and -0 as false.
        """
        got = self._call("logical_and", {"x": x, "y": y}, {"out_dtype": out_dtype}, {"out": None}, name)
        return got["out"]

    def logical_not(
        self,
        x: Value | TensorLike,
        *,
        out_dtype: DTypeLike | Value = "bool",
        name: str | None = None,
    ) -> Value:
        """`x == 0`.

        NaN counts as true, and -0 as false.
        """
        got = self._call("logical_not", {"x": x}, {"out_dtype": out_dtype}, {"out": None}, name)
        return got["out"]

    def logical_or(
        self,
        x: Value | TensorLike,
        y: Value | TensorLike,
        *,
        out_dtype: DTypeLike | Value = "bool",
        name: str | None = None,
    ) -> Value:
        """`x != 0 or y != 0`, with broadcasting.

        NaN counts as true, and -0 as false.
        """
        got = self._call("logical_or", {"x": x, "y": y}, {"out_dtype": out_dtype}, {"out": None}, name)
        return got["out"]

    def lstm(
        self,
        x: Value | TensorLike,
        weight: Value | TensorLike,
        hidden: Value | TensorLike | None = None,
        lengths: Value | TensorLike | None = None,
        cell: Value | TensorLike | None = None,
        peepholes: Value | TensorLike | None = None,
        *,
        reverse: bool | Value = False,
        clip: float | Value = 0.0,
        name: str | None = None,
    ) -> results.Lstm[Value]:
        """A layer of long short-term memory, with its gates in ONNX's order.

        `x` is `[steps, batch, 4H]` and `weight` is `[4H, H]`, each in the four parts `i`, `o`, `f` and `c`. With
        `s = x[t] + hidden @ weight^T`:

            cell = sigmoid(s_f) * cell + sigmoid(s_i) * tanh(s_c)
            hidden = sigmoid(s_o) * tanh(cell)

        `cell` is like `hidden`, and `clip` does not limit it. `peepholes` is `[3H]`, for `i`, `o` and `f`: each adds its
        product with `cell` to its part of `s`, and `o` sees the new `cell`. All else is as in `rnn`.
        """
        got = self._call(
            "lstm",
            {"x": x, "weight": weight, "hidden": hidden, "lengths": lengths, "cell": cell, "peepholes": peepholes},
            {"reverse": reverse, "clip": clip},
            {"out": None, "last_hidden": None, "last_cell": None},
            name,
        )
        return results.Lstm(got.get("out"), got.get("last_hidden"), got.get("last_cell"))

    def matmul(
        self,
        x: Value | TensorLike,
        y: Value | TensorLike,
        *,
        transpose_x: bool | Value = False,
        transpose_y: bool | Value = False,
        name: str | None = None,
    ) -> Value:
        """The matrix product of the last two axes, with the leading axes broadcast.

            out[..., i, j] = sum over k of x[..., i, k] * y[..., k, j]

        `transpose_x` and `transpose_y` first swap an operand's last two axes. As in NumPy, a vector is a row on the left
        and a column on the right, and its axis is left out of the result. An inner size of 0 gives zeros. Integers wrap.
        """
        got = self._call(
            "matmul",
            {"x": x, "y": y},
            {"transpose_x": transpose_x, "transpose_y": transpose_y},
            {"out": None},
            name,
        )
        return got["out"]

    def matmul_grad(
        self,
        x: Value | TensorLike,
        y: Value | TensorLike,
        out_grad: Value | TensorLike,
        *,
        transpose_x: bool | Value = False,
        transpose_y: bool | Value = False,
        name: str | None = None,
    ) -> results.MatmulGrad[Value]:
        """The gradients of `matmul`: `x_grad = out_grad @ y^T` and `y_grad = x^T @ out_grad`.

        Each has the shape of its input, so it is summed over the axes along which that was broadcast, and transposed if
        that was.
        """
        got = self._call(
            "matmul_grad",
            {"x": x, "y": y, "out_grad": out_grad},
            {"transpose_x": transpose_x, "transpose_y": transpose_y},
            {"x_grad": None, "y_grad": None},
            name,
        )
        return results.MatmulGrad(got.get("x_grad"), got.get("y_grad"))

    def matmul_integer(
        self,
        x: Value | TensorLike,
        y: Value | TensorLike,
        x_zero_point: Value | TensorLike | None = None,
        y_zero_point: Value | TensorLike | None = None,
        *,
        name: str | None = None,
    ) -> Value:
        """The matrix product of two quantised tensors, as ONNX's MatMulInteger.

            out[..., i, j] = sum over k of (x[..., i, k] - x_zero_point) * (y[..., k, j] - y_zero_point)

        A zero point broadcasts to its operand, and is the same for every `k`. So it is one number, or `[M, 1]` for the rows
        of `x`, or `[N]` for the columns of `y`. Leading axes and vectors are as in `matmul`. Sums are exact, and wrap.
        """
        got = self._call(
            "matmul_integer",
            {"x": x, "y": y, "x_zero_point": x_zero_point, "y_zero_point": y_zero_point},
            {},
            {"out": None},
            name,
        )
        return got["out"]

    def matmul_with_flatten(
        self,
        x: Value | TensorLike,
        y: Value | TensorLike,
        *,
        x_num_col_dims: int | Value = 1,
        y_num_col_dims: int | Value = 1,
        name: str | None = None,
    ) -> Value:
        """The matrix product of two flattened tensors, which Paddle calls `mul`.

        With `a = x_num_col_dims` and `b = y_num_col_dims`:

            X = x as [prod(x.shape[:a]), prod(x.shape[a:])]      Y = y as [prod(y.shape[:b]), prod(y.shape[b:])]
            out = X @ Y, with shape x.shape[:a] + y.shape[b:]

        An inner size of 0 gives zeros.
        """
        got = self._call(
            "matmul_with_flatten",
            {"x": x, "y": y},
            {"x_num_col_dims": x_num_col_dims, "y_num_col_dims": y_num_col_dims},
            {"out": None},
            name,
        )
        return got["out"]

    def matmul_with_flatten_grad(
        self,
        x: Value | TensorLike,
        y: Value | TensorLike,
        out_grad: Value | TensorLike,
        *,
        x_num_col_dims: int | Value = 1,
        y_num_col_dims: int | Value = 1,
        name: str | None = None,
    ) -> results.MatmulWithFlattenGrad[Value]:
        """The gradients of `matmul_with_flatten`, which Paddle calls `mul_grad`.

        With `X`, `Y` and `G` the flattened `x`, `y` and `out_grad`: `x_grad = G @ Y.T` and `y_grad = X.T @ G`, each in the
        shape of its operand.
        """
        got = self._call(
            "matmul_with_flatten_grad",
            {"x": x, "y": y, "out_grad": out_grad},
            {"x_num_col_dims": x_num_col_dims, "y_num_col_dims": y_num_col_dims},
            {"x_grad": None, "y_grad": None},
            name,
        )
        return results.MatmulWithFlattenGrad(got.get("x_grad"), got.get("y_grad"))

    def max_pool(
        self,
        x: Value | TensorLike,
        *,
        strides: Sequence[int | Value] | Value = (),
        paddings: Sequence[int | Value] | Value = (),
        dilations: Sequence[int | Value] | Value = (),
        padding_algorithm: Literal["EXPLICIT", "SAME", "SAME_LOWER"] | Value = "EXPLICIT",
        ksize: Sequence[int | Value] | Value,
        ceil_mode: bool | Value = False,
        name: str | None = None,
    ) -> results.MaxPool[Value]:
        """The largest value of each window, at any rank, and its flat index in `x`.

        `x` is `[batch, channels, ...]`, with one or more axes after those two. Along each, tap `j < ksize` of window `o` reads
        `o * stride - before + j * dilation`. `paddings` has one entry for each axis, or two: before and after. "SAME" pads
        instead so that an extent `n` becomes `ceil(n / stride)`, with the odd element after, and "SAME_LOWER" puts it before.
        `ceil_mode` rounds the number of windows up, but none may start past the last element.

        Padding is ignored. Of equal values the first wins, and a NaN beats every number. A window that holds only padding gives
        minus infinity or the lowest integer, and the index -1.
        """
        got = self._call(
            "max_pool",
            {"x": x},
            {"strides": strides, "paddings": paddings, "dilations": dilations, "padding_algorithm": padding_algorithm, "ksize": ksize, "ceil_mode": ceil_mode},
            {"out": None, "indices": None},
            name,
        )
        return results.MaxPool(got.get("out"), got.get("indices"))

    def maximum(self, x: Value | TensorLike, y: Value | TensorLike, *, name: str | None = None) -> Value:
        """`max(x, y)`, with broadcasting.

        It is NaN if either is, and +0 is larger than -0.
        """
        got = self._call("maximum", {"x": x, "y": y}, {}, {"out": None}, name)
        return got["out"]

    def minimum(self, x: Value | TensorLike, y: Value | TensorLike, *, name: str | None = None) -> Value:
        """`min(x, y)`, with broadcasting.

        It is NaN if either is, and -0 is smaller than +0.
        """
        got = self._call("minimum", {"x": x, "y": y}, {}, {"out": None}, name)
        return got["out"]

    def mod(
        self,
        x: Value | TensorLike,
        y: Value | TensorLike,
        *,
        truncate: bool | Value = False,
        name: str | None = None,
    ) -> Value:
        """The remainder of `x / y`, with broadcasting.

        It has the sign of `y`, as Python's `%` has. Under `truncate` it has the sign of `x`, as C's `%` and `fmod` have.
        Division by zero gives NaN, or for integers 0.
        """
        got = self._call("mod", {"x": x, "y": y}, {"truncate": truncate}, {"out": None}, name)
        return got["out"]

    def mul(self, x: Value | TensorLike, y: Value | TensorLike, *, name: str | None = None) -> Value:
        """`x * y` element by element, with broadcasting.

        Integers wrap. Paddle's `mul` is a matrix product: see `matmul_with_flatten`.
        """
        got = self._call("mul", {"x": x, "y": y}, {}, {"out": None}, name)
        return got["out"]

    def muls(self, x: Value | TensorLike, *, var_attr: float | Value = 0.0, name: str | None = None) -> Value:
        """`x * var_attr`, for a number `var_attr`.

        The factor is rounded to the working type, never to 16 bits. For integers it must be whole; it may be negative or
        wider than the dtype, and the exact product wraps.
        """
        got = self._call("muls", {"x": x}, {"var_attr": var_attr}, {"out": None}, name)
        return got["out"]

    def neg(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """`-x`.

        The sign of a float zero flips. Unsigned integers and the lowest signed one wrap.
        """
        got = self._call("neg", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def non_max_suppression(
        self,
        boxes: Value | TensorLike,
        scores: Value | TensorLike,
        *,
        limit: int | str | Value,
        iou_threshold: float | Value = 0.0,
        score_threshold: float | Value | None = None,
        centered: bool | Value = False,
        name: str | None = None,
    ) -> results.NonMaxSuppression[Value]:
        """The best boxes of each class, without those that overlap a better one.

        `boxes` is `[batch, n, 4]` and `scores` is `[batch, classes, n]`. A box is two opposite corners, or under `centered`
        its centre and its sides. For each image and class, the boxes that score above `score_threshold` are tried from the
        best down, the earlier of equals first, until `limit` are chosen. A box is passed over if its intersection with a
        chosen one, over their union, exceeds `iou_threshold`. All this is computed in the working type.

        The first `found` rows of `indices` are the `[image, class, box]` that were chosen, and its other rows are -1.
        """
        got = self._call(
            "non_max_suppression",
            {"boxes": boxes, "scores": scores},
            {"limit": limit, "iou_threshold": iou_threshold, "score_threshold": score_threshold, "centered": centered},
            {"indices": None, "found": None},
            name,
        )
        return results.NonMaxSuppression(got.get("indices"), got.get("found"))

    def nonzero(self, x: Value | TensorLike, *, count: int | str | Value, name: str | None = None) -> Value:
        """The places of the first `count` elements of `x` that are not zero, in C order, as `[rank, count]`.

        If `x` has fewer, the remaining columns are -1. NaN counts as not zero. To get all in a program, feed `count` with
        their number.
        """
        got = self._call("nonzero", {"x": x}, {"count": count}, {"out": None}, name)
        return got["out"]

    def not_equal(self, x: Value | TensorLike, y: Value | TensorLike, *, name: str | None = None) -> Value:
        """`x != y`, with broadcasting.

        It is true if either is NaN. -0 equals 0, and integers compare exactly.
        """
        got = self._call("not_equal", {"x": x, "y": y}, {}, {"out": None}, name)
        return got["out"]

    def pad(
        self,
        x: Value | TensorLike,
        value: Value | TensorLike | None = None,
        *,
        pads: Sequence[int | str | Value] | Value,
        axes: Sequence[int | Value] | Value = (),
        mode: Literal["constant", "reflect", "edge", "wrap"] | Value = "constant",
        name: str | None = None,
    ) -> Value:
        """A tensor of any rank, padded along `axes`, or along all axes if none are listed.

        `pads` has the amount before each of those axes, and then the amount after each, as in ONNX. A negative amount
        removes elements, which the padding then does not copy. Padded by 2 and 2, `a b c` becomes:

            constant:  v v a b c v v    where v is the one element of value, or 0
            reflect:   c b a b c b a    it may turn several times
            edge:      a a a b c c c
            wrap:      b c a b c a b    it may wrap several times
        """
        got = self._call(
            "pad",
            {"x": x, "value": value},
            {"pads": pads, "axes": axes, "mode": mode},
            {"out": None},
            name,
        )
        return got["out"]

    def pad2d(
        self,
        x: Value | TensorLike,
        *,
        paddings: Sequence[int | Value] | Value,
        mode: Literal["constant", "reflect", "edge"] | Value = "constant",
        pad_value: float | Value = 0.0,
        data_format: Literal["NCHW", "NHWC"] | Value = "NCHW",
        name: str | None = None,
    ) -> Value:
        """A batch of images padded by `[top, bottom, left, right]`.

        Padded by 2 and 2, `a b c` becomes:

            constant:  v v a b c v v    where v is pad_value, converted as by cast
            reflect:   c b a b c b a    the padding must be less than the extent
            edge:      a a a b c c c
        """
        got = self._call(
            "pad2d",
            {"x": x},
            {"paddings": paddings, "mode": mode, "pad_value": pad_value, "data_format": data_format},
            {"out": None},
            name,
        )
        return got["out"]

    def pad3d(
        self,
        x: Value | TensorLike,
        *,
        paddings: Sequence[int | Value] | Value,
        mode: Literal["constant", "reflect", "replicate", "circular"] | Value = "constant",
        value: float | Value = 0.0,
        data_format: Literal["NCDHW", "NDHWC"] | Value = "NCDHW",
        name: str | None = None,
    ) -> Value:
        """A batch of volumes padded by `[left, right, top, bottom, front, back]`: width first, unlike in `pad2d`.

        Padded by 2 and 2, `a b c` becomes:

            constant:   v v a b c v v    where v is value, converted as by cast
            reflect:    c b a b c b a    the padding must be less than the extent
            replicate:  a a a b c c c
            circular:   b c a b c a b    it may wrap several times
        """
        got = self._call(
            "pad3d",
            {"x": x},
            {"paddings": paddings, "mode": mode, "value": value, "data_format": data_format},
            {"out": None},
            name,
        )
        return got["out"]

    def pool2d(
        self,
        x: Value | TensorLike,
        *,
        strides: Sequence[int | Value] | Value = (1, 1),
        paddings: Sequence[int | Value] | Value = (0, 0),
        padding_algorithm: Literal["EXPLICIT", "SAME", "VALID"] | Value = "EXPLICIT",
        data_format: Literal["NCHW", "NHWC"] | Value = "NCHW",
        pooling_type: Literal["max", "avg"] | Value,
        ksize: Sequence[int | Value] | Value,
        ceil_mode: bool | Value = False,
        exclusive: bool | Value = True,
        adaptive: bool | Value = False,
        global_pooling: bool | Value = False,
        name: str | None = None,
    ) -> Value:
        """The largest value, or the average, of each window of a batch of images.

        Along an axis of extent `n`, window `o` covers `lo:hi` and counts as `c` elements, by the first rule that applies:

            global_pooling:  lo = 0                       hi = n                          c = n
            adaptive:        lo = floor(o * n / ksize)    hi = ceil((o + 1) * n / ksize)  c = hi - lo
            otherwise:       lo = max(start, 0)           hi = min(start + ksize, n)      start = o * stride - before
                             c = hi - lo if exclusive, and otherwise min(start + ksize, n + before) - start

        "avg" divides a window's sum by the product of its two `c`. As in Paddle, the last `c` is limited by the padding
        before the axis, so it equals PyTorch's `count_include_pad` only for even padding. "max" ignores padding and keeps
        NaN. Padding is as in `conv2d`, and `ceil_mode` rounds the number of windows up. Each window must hold an element.
        """
        got = self._call(
            "pool2d",
            {"x": x},
            {"strides": strides, "paddings": paddings, "padding_algorithm": padding_algorithm, "data_format": data_format, "pooling_type": pooling_type, "ksize": ksize, "ceil_mode": ceil_mode, "exclusive": exclusive, "adaptive": adaptive, "global_pooling": global_pooling},
            {"out": None},
            name,
        )
        return got["out"]

    def pool2d_grad(
        self,
        x: Value | TensorLike,
        out: Value | TensorLike,
        out_grad: Value | TensorLike,
        *,
        strides: Sequence[int | Value] | Value = (1, 1),
        paddings: Sequence[int | Value] | Value = (0, 0),
        padding_algorithm: Literal["EXPLICIT", "SAME", "VALID"] | Value = "EXPLICIT",
        data_format: Literal["NCHW", "NHWC"] | Value = "NCHW",
        pooling_type: Literal["max", "avg"] | Value,
        ksize: Sequence[int | Value] | Value,
        ceil_mode: bool | Value = False,
        exclusive: bool | Value = True,
        adaptive: bool | Value = False,
        global_pooling: bool | Value = False,
        name: str | None = None,
    ) -> Value:
        """The gradient of `pool2d`.

            avg:  x_grad[i] += out_grad[o] / (c_h * c_w)    for each element i of window o
            max:  x_grad[i] += out_grad[o]                  for the first largest element i of window o

        First means row by row, from the left, so ties are not shared; NaN counts as largest. The values of `out` are not
        read. The attributes are those of `pool2d`.
        """
        got = self._call(
            "pool2d_grad",
            {"x": x, "out": out, "out_grad": out_grad},
            {"strides": strides, "paddings": paddings, "padding_algorithm": padding_algorithm, "data_format": data_format, "pooling_type": pooling_type, "ksize": ksize, "ceil_mode": ceil_mode, "exclusive": exclusive, "adaptive": adaptive, "global_pooling": global_pooling},
            {"x_grad": None},
            name,
        )
        return got["x_grad"]

    def pow(self, x: Value | TensorLike, y: Value | TensorLike, *, name: str | None = None) -> Value:
        """`x` to the power `y`, with broadcasting.

        Floats follow C: a negative `x` with a fractional `y` gives NaN, and a `y` of 0 gives 1 even for NaN. Integers are
        exact and wrap. With a negative `y` they are truncated toward zero, and 0 gives 0.
        """
        got = self._call("pow", {"x": x, "y": y}, {}, {"out": None}, name)
        return got["out"]

    def prior_box(
        self,
        input: Value | TensorLike,
        image: Value | TensorLike,
        *,
        min_sizes: Sequence[float | Value] | Value,
        max_sizes: Sequence[float | Value] | Value = (),
        aspect_ratios: Sequence[float | Value] | Value = (),
        variances: Sequence[float | Value] | Value,
        flip: bool | Value = True,
        clip: bool | Value = True,
        step_w: float | Value = 0.0,
        step_h: float | Value = 0.0,
        offset: float | Value = 0.5,
        min_max_aspect_ratios_order: bool | Value = False,
        name: str | None = None,
    ) -> results.PriorBox[Value]:
        """The anchor boxes of an SSD detector, for each cell of a feature map `[N, C, H, W]` over an image.

        Only the shapes of the inputs are read. The ratios are 1, then each new one of `aspect_ratios`, followed by its
        inverse under `flip`. For each `m = min_sizes[i]` a cell has a box `m * sqrt(q)` wide and `m / sqrt(q)` high for
        each ratio `q`, and a square of side `sqrt(m * max_sizes[i])`: last, or second under `min_max_aspect_ratios_order`.

            cx = (w + offset) * step_w    cy = (h + offset) * step_h
            box = [(cx - width / 2) / IW, (cy - height / 2) / IH, (cx + width / 2) / IW, (cy + height / 2) / IH]

        If either step is 0, both are the image's size `IW`, `IH` over the map's. `clip` clamps to [0, 1]. Both outputs are
        `[H, W, boxes per cell, 4]`, and `variances` repeats the attribute.
        """
        got = self._call(
            "prior_box",
            {"input": input, "image": image},
            {"min_sizes": min_sizes, "max_sizes": max_sizes, "aspect_ratios": aspect_ratios, "variances": variances, "flip": flip, "clip": clip, "step_w": step_w, "step_h": step_h, "offset": offset, "min_max_aspect_ratios_order": min_max_aspect_ratios_order},
            {"boxes": None, "variances": None},
            name,
        )
        return results.PriorBox(got.get("boxes"), got.get("variances"))

    def quant(
        self,
        x: Value | TensorLike,
        *,
        input_scale: float | Value = 1.0,
        input_offset: int | Value = 0,
        name: str | None = None,
    ) -> Value:
        """`x * input_scale + input_offset`, rounded to int8.

        The product and the sum are each rounded in the working type. Ties go to even, the result is clipped to
        [-128, 127], and NaN gives 0. `input_offset` must fit in int32.
        """
        got = self._call(
            "quant",
            {"x": x},
            {"input_scale": input_scale, "input_offset": input_offset},
            {"out": None},
            name,
        )
        return got["out"]

    def quant_per_channel(
        self,
        x: Value | TensorLike,
        scale: Value | TensorLike,
        offset: Value | TensorLike | None = None,
        *,
        name: str | None = None,
    ) -> Value:
        """`x / scale + offset`, rounded to int8.

        `scale` and `offset` broadcast to the shape of `x`; an absent or empty offset counts as 0. Unlike in ONNX, the
        offset is added before rounding. Ties go to even, the result is clipped to [-128, 127], and NaN gives 0.
        """
        got = self._call("quant_per_channel", {"x": x, "scale": scale, "offset": offset}, {}, {"out": None}, name)
        return got["out"]

    def quantize_linear(
        self,
        x: Value | TensorLike,
        scale: Value | TensorLike,
        zero_point: Value | TensorLike | None = None,
        *,
        axis: int | Value = 1,
        block_size: int | Value = 0,
        out_dtype: DTypeLike | Value | None = None,
        saturate: bool | Value = True,
        name: str | None = None,
    ) -> Value:
        """`x / scale`, rounded to a small dtype and moved by a zero point, as in ONNX.

            to integers:  clip(round(x / scale) + zero_point)
            to floats:    cast(x / scale + zero_point)

        `scale` is one number, or a vector along `axis`. With `block_size` it has the shape of `x`, but with one value for
        each block along `axis`. `zero_point` has the shape of `scale`. The result has the dtype `out_dtype`, or else that
        of `zero_point`, or else uint8.

        The division is in the working type, and ties go to even. To an integer, NaN gives 0. `saturate` is as in `cast`.
        """
        got = self._call(
            "quantize_linear",
            {"x": x, "scale": scale, "zero_point": zero_point},
            {"axis": axis, "block_size": block_size, "out_dtype": out_dtype, "saturate": saturate},
            {"out": None},
            name,
        )
        return got["out"]

    def random_normal(
        self,
        *,
        shape: Sequence[int | str | Value] | Value,
        mean: float | Value = 0.0,
        scale: float | Value = 1.0,
        seed: int | Value = 0,
        out_dtype: DTypeLike | Value = "float32",
        name: str | None = None,
    ) -> Value:
        """Random numbers from the normal distribution with this `mean` and the standard deviation `scale`.

        The same `seed` always gives the same values, so a program that is run twice repeats itself. They come from the
        64-bit words of the PCG64 generator, seeded as by NumPy: each word gives `u = (word >> 11) / 2^53`.
        Each result takes two, and is `mean + scale * sqrt(-2 * log(1 - u1)) * cos(2 * pi * u2)`.
        """
        got = self._call(
            "random_normal",
            {},
            {"shape": shape, "mean": mean, "scale": scale, "seed": seed, "out_dtype": out_dtype},
            {"out": None},
            name,
        )
        return got["out"]

    def random_uniform(
        self,
        *,
        shape: Sequence[int | str | Value] | Value,
        low: float | Value = 0.0,
        high: float | Value = 1.0,
        seed: int | Value = 0,
        out_dtype: DTypeLike | Value = "float32",
        name: str | None = None,
    ) -> Value:
        """Random numbers spread evenly from `low` to `high`.

        The same `seed` always gives the same values, so a program that is run twice repeats itself. They come from the
        64-bit words of the PCG64 generator, seeded as by NumPy: each word gives `u = (word >> 11) / 2^53`. The result is `low + (high - low) * u`.
        """
        got = self._call(
            "random_uniform",
            {},
            {"shape": shape, "low": low, "high": high, "seed": seed, "out_dtype": out_dtype},
            {"out": None},
            name,
        )
        return got["out"]

    def realdiv(self, x: Value | TensorLike, y: Value | TensorLike, *, name: str | None = None) -> Value:
        """`x / y`, with broadcasting.

        It is a true division, never a product with a reciprocal. Division by zero gives an infinity or NaN.
        """
        got = self._call("realdiv", {"x": x, "y": y}, {}, {"out": None}, name)
        return got["out"]

    def reduce_max(
        self,
        x: Value | TensorLike,
        *,
        dim: Sequence[int | Value] | Value = (0,),
        keep_dim: bool | Value = False,
        reduce_all: bool | Value = False,
        name: str | None = None,
    ) -> Value:
        """`max(x)` over the axes in `dim`, which are chosen as in `reduce_sum`.

        A NaN makes its result NaN. A reduced axis may not be empty. Between -0 and 0 either may win.
        """
        got = self._call(
            "reduce_max",
            {"x": x},
            {"dim": dim, "keep_dim": keep_dim, "reduce_all": reduce_all},
            {"out": None},
            name,
        )
        return got["out"]

    def reduce_mean(
        self,
        x: Value | TensorLike,
        *,
        dim: Sequence[int | Value] | Value = (0,),
        keep_dim: bool | Value = False,
        reduce_all: bool | Value = False,
        name: str | None = None,
    ) -> Value:
        """`sum(x) / count` over the axes in `dim`, which are chosen as in `reduce_sum`.

        The mean of integers is exact, then truncated toward zero. The mean of nothing is NaN, or for integers an error.
        """
        got = self._call(
            "reduce_mean",
            {"x": x},
            {"dim": dim, "keep_dim": keep_dim, "reduce_all": reduce_all},
            {"out": None},
            name,
        )
        return got["out"]

    def reduce_mean_grad(
        self,
        x: Value | TensorLike,
        out_grad: Value | TensorLike,
        *,
        dim: Sequence[int | Value] | Value = (0,),
        keep_dim: bool | Value = False,
        reduce_all: bool | Value = False,
        name: str | None = None,
    ) -> Value:
        """The gradient of `reduce_mean`: `out_grad / count`, repeated along the reduced axes.

        Only the shape and dtype of `x` are read.
        """
        got = self._call(
            "reduce_mean_grad",
            {"x": x, "out_grad": out_grad},
            {"dim": dim, "keep_dim": keep_dim, "reduce_all": reduce_all},
            {"x_grad": None},
            name,
        )
        return got["x_grad"]

    def reduce_min(
        self,
        x: Value | TensorLike,
        *,
        dim: Sequence[int | Value] | Value = (0,),
        keep_dim: bool | Value = False,
        reduce_all: bool | Value = False,
        name: str | None = None,
    ) -> Value:
        """`min(x)` over the axes in `dim`, which are chosen as in `reduce_sum`.

        A NaN makes its result NaN. A reduced axis may not be empty. Between -0 and 0 either may win.
        """
        got = self._call(
            "reduce_min",
            {"x": x},
            {"dim": dim, "keep_dim": keep_dim, "reduce_all": reduce_all},
            {"out": None},
            name,
        )
        return got["out"]

    def reduce_prod(
        self,
        x: Value | TensorLike,
        *,
        dim: Sequence[int | Value] | Value = (0,),
        keep_dim: bool | Value = False,
        reduce_all: bool | Value = False,
        name: str | None = None,
    ) -> Value:
        """The product of `x` over the axes in `dim`, which are chosen as in `reduce_sum`.

        Integers wrap, and an empty product is 1.
        """
        got = self._call(
            "reduce_prod",
            {"x": x},
            {"dim": dim, "keep_dim": keep_dim, "reduce_all": reduce_all},
            {"out": None},
            name,
        )
        return got["out"]

    def reduce_sum(
        self,
        x: Value | TensorLike,
        *,
        dim: Sequence[int | Value] | Value = (0,),
        keep_dim: bool | Value = False,
        reduce_all: bool | Value = False,
        out_dtype: DTypeLike | Value | None = None,
        name: str | None = None,
    ) -> Value:
        """The sum of `x` over the axes in `dim`.

        The default reduces axis 0 only. `reduce_all`, or an empty `dim`, reduces every axis. Reduced axes vanish, or stay
        with size 1 under `keep_dim`.

        Each element is cast to `out_dtype` before it is added. Without one, bool and int32 are summed as int64, and other
        dtypes as themselves. Integers wrap, and an empty sum is 0.
        """
        got = self._call(
            "reduce_sum",
            {"x": x},
            {"dim": dim, "keep_dim": keep_dim, "reduce_all": reduce_all, "out_dtype": out_dtype},
            {"out": None},
            name,
        )
        return got["out"]

    def reduce_sum_grad(
        self,
        x: Value | TensorLike,
        out_grad: Value | TensorLike,
        *,
        dim: Sequence[int | Value] | Value = (0,),
        keep_dim: bool | Value = False,
        reduce_all: bool | Value = False,
        out_dtype: DTypeLike | Value | None = None,
        name: str | None = None,
    ) -> Value:
        """The gradient of `reduce_sum`: `out_grad` repeated along the reduced axes.

        Only the shape and dtype of `x` are read. With `out_dtype`, `out_grad` has that dtype and is cast to that of `x`.
        """
        got = self._call(
            "reduce_sum_grad",
            {"x": x, "out_grad": out_grad},
            {"dim": dim, "keep_dim": keep_dim, "reduce_all": reduce_all, "out_dtype": out_dtype},
            {"x_grad": None},
            name,
        )
        return got["x_grad"]

    def relu(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """`max(x, 0)`.

        NaN stays NaN, and -0 becomes +0.
        """
        got = self._call("relu", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def relu_grad(self, out: Value | TensorLike, out_grad: Value | TensorLike, *, name: str | None = None) -> Value:
        """The gradient of `relu`: `out_grad` where `out > 0`, and otherwise +0.

        `out` is the forward result. Where it is NaN, the gradient is 0.
        """
        got = self._call("relu_grad", {"out": out, "out_grad": out_grad}, {}, {"x_grad": None}, name)
        return got["x_grad"]

    def reorder(self, x: Value | TensorLike, *, format: str | Value | None = None, name: str | None = None) -> Value:
        """`x` in the memory format `format`, or plain if none is given.

        `out[i] = x[i]` at every logical index, and padding is zero. A sparse format keeps the elements that are not equal
        to zero, so it loses the sign of -0.
        """
        got = self._call("reorder", {"x": x}, {"format": format}, {"out": None}, name)
        return got["out"]

    def reshape(
        self,
        x: Value | TensorLike,
        *,
        shape: Sequence[int | str | Value] | Value,
        allowzero: int | Value | None = None,
        name: str | None = None,
    ) -> Value:
        """`x` with its elements, in C order, given the shape `shape`.

        One entry may be -1, which stands for whatever is left. A 0 copies the size of `x` at that position, unless `x` is
        empty, when it is a plain 0 and may not stand beside a -1. `allowzero` settles this as ONNX does, whether `x` is
        empty or not: under 0 a 0 always copies, and under 1 it never does.
        """
        got = self._call("reshape", {"x": x}, {"shape": shape, "allowzero": allowzero}, {"out": None}, name)
        return got["out"]

    def reshape2(
        self,
        x: Value | TensorLike,
        *,
        shape: Sequence[int | str | Value] | Value,
        allowzero: int | Value | None = None,
        name: str | None = None,
    ) -> results.Reshape2[Value]:
        """`x` with its elements, in C order, given the shape `shape`.

        One entry may be -1, which stands for whatever is left. A 0 copies the size of `x` at that position, unless `x` is
        empty, when it is a plain 0 and may not stand beside a -1. `allowzero` settles this as ONNX does, whether `x` is
        empty or not: under 0 a 0 always copies, and under 1 it never does.

        The second output, `xshape`, is empty and has the shape `[0, *x.shape]`, for the gradient to read.
        """
        got = self._call(
            "reshape2",
            {"x": x},
            {"shape": shape, "allowzero": allowzero},
            {"out": None, "xshape": None},
            name,
        )
        return results.Reshape2(got.get("out"), got.get("xshape"))

    def reshape2_grad(
        self,
        xshape: Value | TensorLike,
        out_grad: Value | TensorLike,
        *,
        shape: Sequence[int | str | Value] | Value | None = None,
        name: str | None = None,
    ) -> Value:
        """The gradient of `reshape2`: `out_grad` given the shape `xshape.shape[1:]`.

        `shape` is ignored.
        """
        got = self._call(
            "reshape2_grad",
            {"xshape": xshape, "out_grad": out_grad},
            {"shape": shape},
            {"x_grad": None},
            name,
        )
        return got["x_grad"]

    def reshape_grad(
        self,
        x: Value | TensorLike,
        out_grad: Value | TensorLike,
        *,
        shape: Sequence[int | str | Value] | Value | None = None,
        name: str | None = None,
    ) -> Value:
        """The gradient of `reshape`: `out_grad` given the shape `x.shape`.

        `shape` is ignored.
        """
        got = self._call("reshape_grad", {"x": x, "out_grad": out_grad}, {"shape": shape}, {"x_grad": None}, name)
        return got["x_grad"]

    def resize(
        self,
        x: Value | TensorLike,
        *,
        sizes: Sequence[int | str | Value] | Value = (),
        scales: Sequence[float | Value] | Value = (),
        axes: Sequence[int | Value] | Value = (),
        mode: Literal["nearest", "linear", "cubic"] | Value = "nearest",
        coordinates: Literal["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"] | Value = "half_pixel",
        rounding: Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"] | Value = "round_prefer_floor",
        aspect: Literal["stretch", "not_larger", "not_smaller"] | Value = "stretch",
        antialias: bool | Value = False,
        exclude_outside: bool | Value = False,
        cubic_a: float | Value = -0.75,
        roi: Sequence[float | Value] | Value = (),
        fill: float | Value = 0.0,
        name: str | None = None,
    ) -> Value:
        """`x` resampled along `axes`, or along all axes if none are listed, as by ONNX's Resize.

        Give either `sizes`, or `scales`, under which an extent `n` becomes `m = floor(n * scale)`, multiplied in float32.
        With `sizes` the scale is `m / n`, unless `aspect` asks for one scale for all axes: the smallest of those under
        "not_larger", or the largest under "not_smaller". `coordinates` says where in `x` element `i` of the result lies:

            half_pixel:            (i + 0.5) / scale - 0.5
            half_pixel_symmetric:  the same, plus (n - m / scale) / 2
            pytorch_half_pixel:    as half_pixel, but 0 if m is 1
            align_corners:         i * (n - 1) / (m - 1), or 0 if m is 1
            asymmetric:            i / scale
            tf_crop_and_resize:    (start + (end - start) * i / (m - 1)) * (n - 1), with i / (m - 1) = 0.5 if m is 1

        For the last, `roi` has the `start` of each axis and then the `end` of each, and a place outside `x` gives `fill`.

        "nearest" takes any dtype. It finds the place in float32, as ONNX Runtime does, and rounds it by `rounding`.
        "linear" and "cubic" take floats, and weigh 2 or 4 neighbours along each axis; `cubic_a` is Keys' coefficient. A
        neighbour outside `x` repeats the edge, or is left out under `exclude_outside`. `antialias` widens the filter by
        `1 / scale` along an axis that shrinks.
        """
        got = self._call(
            "resize",
            {"x": x},
            {"sizes": sizes, "scales": scales, "axes": axes, "mode": mode, "coordinates": coordinates, "rounding": rounding, "aspect": aspect, "antialias": antialias, "exclude_outside": exclude_outside, "cubic_a": cubic_a, "roi": roi, "fill": fill},
            {"out": None},
            name,
        )
        return got["out"]

    def rms_norm(
        self,
        x: Value | TensorLike,
        scale: Value | TensorLike | None = None,
        *,
        epsilon: float | Value = 1e-05,
        begin_norm_axis: int | Value = -1,
        name: str | None = None,
    ) -> Value:
        """`x / sqrt(mean(x^2) + epsilon) * scale`, with the mean taken over all axes from `begin_norm_axis` on.

        `scale` has the shape of those axes, or is flat. A kernel may round to the dtype of `x` before it scales, as Llama's
        does, and still pass.
        """
        got = self._call(
            "rms_norm",
            {"x": x, "scale": scale},
            {"epsilon": epsilon, "begin_norm_axis": begin_norm_axis},
            {"out": None},
            name,
        )
        return got["out"]

    def rms_norm_grad(
        self,
        x: Value | TensorLike,
        out_grad: Value | TensorLike,
        scale: Value | TensorLike | None = None,
        *,
        epsilon: float | Value = 1e-05,
        begin_norm_axis: int | Value = -1,
        name: str | None = None,
    ) -> results.RmsNormGrad[Value]:
        """The gradients of `rms_norm`.

        With `n` the normalised `x`, `g = out_grad * scale`, and the means taken over each group:

            x_grad = (g - n * mean(g * n)) / sqrt(mean(x^2) + epsilon)
            scale_grad = sum over the groups of out_grad * n

        `scale_grad` exists where `scale` is given, and has its dtype and shape.
        """
        got = self._call(
            "rms_norm_grad",
            {"x": x, "out_grad": out_grad, "scale": scale},
            {"epsilon": epsilon, "begin_norm_axis": begin_norm_axis},
            {"x_grad": None, "scale_grad": None},
            name,
        )
        return results.RmsNormGrad(got.get("x_grad"), got.get("scale_grad"))

    def rnn(
        self,
        x: Value | TensorLike,
        weight: Value | TensorLike,
        hidden: Value | TensorLike | None = None,
        lengths: Value | TensorLike | None = None,
        *,
        activation: Literal["tanh", "relu", "sigmoid"] | Value = "tanh",
        reverse: bool | Value = False,
        clip: float | Value = 0.0,
        name: str | None = None,
    ) -> results.Rnn[Value]:
        """A simple recurrent layer: at each step, `hidden = activation(x[t] + hidden @ weight^T)`.

        `x` is `[steps, batch, H]`, and already holds the inputs times their weights, plus the biases. `weight` is `[H, H]`.
        `hidden` is `[batch, H]`, and starts as zeros if it is left out. `out` has it after every step, and `last_hidden`
        after the last. Under `reverse` the steps run from the end.

        Row `b` takes only the steps before `lengths[b]`, and has zeros in `out` at the others. Unless `clip` is 0, an
        activation's argument is first limited to that magnitude. A verdict follows the largest possible error from step to
        step, so it says less of late steps than of early ones.
        """
        got = self._call(
            "rnn",
            {"x": x, "weight": weight, "hidden": hidden, "lengths": lengths},
            {"activation": activation, "reverse": reverse, "clip": clip},
            {"out": None, "last_hidden": None},
            name,
        )
        return results.Rnn(got.get("out"), got.get("last_hidden"))

    def roi_align(
        self,
        x: Value | TensorLike,
        boxes: Value | TensorLike,
        batch_index: Value | TensorLike,
        *,
        output_size: Sequence[int | Value] | Value,
        spatial_scale: float | Value = 1.0,
        sampling_ratio: int | Value = 0,
        aligned: bool | Value = True,
        mode: Literal["avg", "max"] | Value = "avg",
        name: str | None = None,
    ) -> Value:
        """Each box of the images `x`, pooled into `output_size` bins, as in Mask R-CNN.

        `x` is `[batch, channels, H, W]`. Box `i` is `[x1, y1, x2, y2]` in the image `batch_index[i]`, and is first scaled
        by `spatial_scale`. Under `aligned` it is then moved by -0.5, and otherwise its sides are at least 1. A box may be
        at most four times as large as the image.

        Along each axis a bin is read at `sampling_ratio` evenly spaced points, or if that is 0 at `ceil(its side)`, by
        linear interpolation. A point more than one element outside the image gives 0. "avg" is the mean of the points.
        "max" is, as in ONNX, the largest of their weighted neighbours.
        """
        got = self._call(
            "roi_align",
            {"x": x, "boxes": boxes, "batch_index": batch_index},
            {"output_size": output_size, "spatial_scale": spatial_scale, "sampling_ratio": sampling_ratio, "aligned": aligned, "mode": mode},
            {"out": None},
            name,
        )
        return got["out"]

    def rotary_embedding(
        self,
        x: Value | TensorLike,
        cos: Value | TensorLike,
        sin: Value | TensorLike,
        positions: Value | TensorLike | None = None,
        *,
        interleaved: bool | Value = False,
        rotary_dim: int | Value = 0,
        name: str | None = None,
    ) -> Value:
        """Turn pairs of each head's elements by angles that depend on the token's position, as in ONNX.

            (a, b) becomes (a * cos - b * sin, a * sin + b * cos)

        `x` is `[B, H, L, D]`. Its first `R = rotary_dim` elements turn, or all `D` if that is 0, and the rest are copied.
        Pair `i` is the elements `(i, i + R/2)`, or `(2i, 2i + 1)` if `interleaved`.

        `cos` and `sin` are `[B, L, R/2]`. With `positions` `[B, L]`, they are tables `[places, R/2]` in which each token
        looks up its row. Either way `B` may be 1, or left out.
        """
        got = self._call(
            "rotary_embedding",
            {"x": x, "cos": cos, "sin": sin, "positions": positions},
            {"interleaved": interleaved, "rotary_dim": rotary_dim},
            {"out": None},
            name,
        )
        return got["out"]

    def round(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """`x` rounded to the nearest whole number, with ties to the even one.

        The result is still a float. It keeps the sign of `x`, also when it is zero.
        """
        got = self._call("round", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def scaled_matmul(
        self,
        x: Value | TensorLike,
        y: Value | TensorLike,
        x_scale: Value | TensorLike | None = None,
        y_scale: Value | TensorLike | None = None,
        y_zero_point: Value | TensorLike | None = None,
        global_scale: Value | TensorLike | None = None,
        bias: Value | TensorLike | None = None,
        *,
        x_block: Sequence[int | Value] | Value = (),
        y_block: Sequence[int | Value] | Value = (),
        transpose_y: bool | Value = False,
        out_dtype: DTypeLike | Value = "float32",
        name: str | None = None,
    ) -> Value:
        """The matrix product of quantised factors, which may differ in dtype.

            out = global_scale * (x * x_scale) @ ((y - y_zero_point) * y_scale) + bias

        `x` is `[..., M, K]`. `y` is `[..., K, N]`, or `[..., N, K]` with `transpose_y`. Leading axes broadcast, and so does
        `bias`. `x_block` and `y_block` give sizes for the last axes of a factor as it is stored, and each scale or zero
        point then serves one such block. Without a block they broadcast to their factor.

        This covers FP8, MX and NVFP4 products, 8-bit and 4-bit weights, and 16-bit factors with a float32 result.
        """
        got = self._call(
            "scaled_matmul",
            {"x": x, "y": y, "x_scale": x_scale, "y_scale": y_scale, "y_zero_point": y_zero_point, "global_scale": global_scale, "bias": bias},
            {"x_block": x_block, "y_block": y_block, "transpose_y": transpose_y, "out_dtype": out_dtype},
            {"out": None},
            name,
        )
        return got["out"]

    def scatter_elements(
        self,
        x: Value | TensorLike,
        index: Value | TensorLike,
        updates: Value | TensorLike,
        *,
        axis: int | Value = 0,
        reduction: Literal["none", "add", "mul", "max", "min"] | Value = "none",
        name: str | None = None,
    ) -> Value:
        """`x` with `updates` written where `gather_elements` would read: `out[a, index[a, i]] = updates[a, i]`.

        With the `reduction` "none" an update replaces the element, and where two meet the later one wins. With another it is
        added to the element, multiplied with it or compared with it, and a NaN stays. Integers wrap.
        """
        got = self._call(
            "scatter_elements",
            {"x": x, "index": index, "updates": updates},
            {"axis": axis, "reduction": reduction},
            {"out": None},
            name,
        )
        return got["out"]

    def scatter_nd(
        self,
        x: Value | TensorLike,
        index: Value | TensorLike,
        updates: Value | TensorLike,
        *,
        reduction: Literal["none", "add", "mul", "max", "min"] | Value = "none",
        name: str | None = None,
    ) -> Value:
        """`x` with `updates` written where `gather_nd` would read: `out[index[i, 0], index[i, 1], ...] = updates[i]`.

        With the `reduction` "none" an update replaces the element, and where two meet the later one wins. With another it is
        added to the element, multiplied with it or compared with it, and a NaN stays. Integers wrap.
        """
        got = self._call(
            "scatter_nd",
            {"x": x, "index": index, "updates": updates},
            {"reduction": reduction},
            {"out": None},
            name,
        )
        return got["out"]

    def select_v2(
        self,
        condition: Value | TensorLike,
        x1: Value | TensorLike,
        x2: Value | TensorLike,
        *,
        name: str | None = None,
    ) -> Value:
        """`x1` where `condition` holds, and otherwise `x2`.

        All three broadcast together, so a vector of conditions runs along the last axis. Values are copied bit for bit.
        """
        got = self._call("select_v2", {"condition": condition, "x1": x1, "x2": x2}, {}, {"y": None}, name)
        return got["y"]

    def sgd(
        self,
        param: Value | TensorLike,
        grad: Value | TensorLike,
        learning_rate: Value | TensorLike,
        grad_rows: Value | TensorLike | None = None,
        master_param: Value | TensorLike | None = None,
        *,
        multi_precision: bool | Value = False,
        name: str | None = None,
    ) -> results.Sgd[Value]:
        """`param - learning_rate * grad`: one step of gradient descent.

        With `grad_rows` the gradient is sparse: row `grad_rows[i]` loses `learning_rate * grad[i]`, repeated rows add up,
        and the result is rounded once. With `multi_precision` the step is applied to `master_param` in place of `param`,
        giving `master_param_out`, and `param_out` is that rounded to the dtype of `param`.
        """
        got = self._call(
            "sgd",
            {"param": param, "grad": grad, "learning_rate": learning_rate, "grad_rows": grad_rows, "master_param": master_param},
            {"multi_precision": multi_precision},
            {"param_out": None, "master_param_out": None},
            name,
        )
        return results.Sgd(got.get("param_out"), got.get("master_param_out"))

    def shape(
        self,
        x: Value | TensorLike,
        *,
        start: int | Value = 0,
        end: int | Value | None = None,
        name: str | None = None,
    ) -> Value:
        """`x.shape[start:end]`, as a vector.

        In a program it reads no data, and its result can feed another node's attribute.
        """
        got = self._call("shape", {"x": x}, {"start": start, "end": end}, {"out": None}, name)
        return got["out"]

    def shift_left(self, x: Value | TensorLike, y: Value | TensorLike, *, name: str | None = None) -> Value:
        """`x << y`, with broadcasting.

        Bits that leave the dtype are lost. A `y` that is negative, or not below the dtype's width, shifts all bits out.
        """
        got = self._call("shift_left", {"x": x, "y": y}, {}, {"out": None}, name)
        return got["out"]

    def shift_right(self, x: Value | TensorLike, y: Value | TensorLike, *, name: str | None = None) -> Value:
        """`x >> y`, with broadcasting.

        A signed integer keeps its sign, so the result is rounded down. A `y` that is negative, or not below the dtype's
        width, shifts all bits out.
        """
        got = self._call("shift_right", {"x": x, "y": y}, {}, {"out": None}, name)
        return got["out"]

    def sigmoid(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """`1 / (1 + exp(-x))`."""
        got = self._call("sigmoid", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def sign(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """-1, 0 or 1, as `x` is negative, zero or positive.

        NaN stays NaN.
        """
        got = self._call("sign", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def silu(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """`x / (1 + exp(-x))`, also called swish.

        Minus infinity gives NaN, as in PyTorch.
        """
        got = self._call("silu", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def silu_grad(self, x: Value | TensorLike, out_grad: Value | TensorLike, *, name: str | None = None) -> Value:
        """The gradient of `silu`: `out_grad * s * (1 + x * (1 - s))`, where `s = sigmoid(x)`.

        An infinite `x` gives NaN, as in PyTorch.
        """
        got = self._call("silu_grad", {"x": x, "out_grad": out_grad}, {}, {"x_grad": None}, name)
        return got["x_grad"]

    def sin(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """The sine of `x` in radians.

        It is within 4 epsilons of the true value (1 for 16-bit floats) for every finite input. An infinity gives NaN.
        """
        got = self._call("sin", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def sinh(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """The hyperbolic sine of `x`.

        Overflow gives an infinity.
        """
        got = self._call("sinh", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def slice(
        self,
        input: Value | TensorLike,
        *,
        axes: Sequence[int | Value] | Value,
        starts: Sequence[int | str | Value] | Value = (),
        ends: Sequence[int | str | Value] | Value = (),
        decrease_axis: Sequence[int | Value] | Value = (),
        infer_flags: Sequence[int | Value] | Value = (),
        name: str | None = None,
    ) -> Value:
        """`input[starts[i]:ends[i]]` along each `axes[i]`, with bounds read as Python reads them.

        The axes in `decrease_axis` must then have size 1, and are removed. `infer_flags` is ignored.
        """
        got = self._call(
            "slice",
            {"input": input},
            {"axes": axes, "starts": starts, "ends": ends, "decrease_axis": decrease_axis, "infer_flags": infer_flags},
            {"out": None},
            name,
        )
        return got["out"]

    def slice_grad(
        self,
        input: Value | TensorLike,
        out_grad: Value | TensorLike,
        *,
        axes: Sequence[int | Value] | Value,
        starts: Sequence[int | str | Value] | Value = (),
        ends: Sequence[int | str | Value] | Value = (),
        decrease_axis: Sequence[int | Value] | Value = (),
        infer_flags: Sequence[int | Value] | Value = (),
        name: str | None = None,
    ) -> Value:
        """The gradient of `slice`: zeros shaped like `input`, with `out_grad` in the sliced region.

        Only the shape and dtype of `input` are read.
        """
        got = self._call(
            "slice_grad",
            {"input": input, "out_grad": out_grad},
            {"axes": axes, "starts": starts, "ends": ends, "decrease_axis": decrease_axis, "infer_flags": infer_flags},
            {"input_grad": None},
            name,
        )
        return got["input_grad"]

    def softmax(self, x: Value | TensorLike, *, axis: int | Value = -1, name: str | None = None) -> Value:
        """`exp(x - max(x)) / sum(exp(x - max(x)))` along `axis`.

        Minus infinity gives 0, so it serves as a mask. A row that holds NaN or plus infinity, or only minus infinity, is
        NaN throughout.
        """
        got = self._call("softmax", {"x": x}, {"axis": axis}, {"out": None}, name)
        return got["out"]

    def softmax_grad(
        self,
        out: Value | TensorLike,
        out_grad: Value | TensorLike,
        *,
        axis: int | Value = -1,
        name: str | None = None,
    ) -> Value:
        """The gradient of `softmax`: `out * (out_grad - sum(out * out_grad))` along `axis`.

        `out` is the forward result.
        """
        got = self._call("softmax_grad", {"out": out, "out_grad": out_grad}, {"axis": axis}, {"x_grad": None}, name)
        return got["x_grad"]

    def softmax_with_cross_entropy(
        self,
        logits: Value | TensorLike,
        label: Value | TensorLike,
        *,
        axis: int | Value = -1,
        ignore_index: int | Value = -100,
        name: str | None = None,
    ) -> results.SoftmaxWithCrossEntropy[Value]:
        """The softmax of `logits`, and each row's `loss = -log(softmax[label])`.

        For logits `[N, C]`, `label` is `[N]` or `[N, 1]` and `loss` is `[N, 1]`. The loss is found from the logits, so it
        stays finite where the softmax underflows. A row labelled `ignore_index` has loss 0; any other label outside
        `[0, C)` is an error.
        """
        got = self._call(
            "softmax_with_cross_entropy",
            {"logits": logits, "label": label},
            {"axis": axis, "ignore_index": ignore_index},
            {"softmax": None, "loss": None},
            name,
        )
        return results.SoftmaxWithCrossEntropy(got.get("softmax"), got.get("loss"))

    def softmax_with_cross_entropy_grad(
        self,
        label: Value | TensorLike,
        softmax: Value | TensorLike,
        loss_grad: Value | TensorLike,
        *,
        axis: int | Value = -1,
        ignore_index: int | Value = -100,
        name: str | None = None,
    ) -> Value:
        """The gradient of `softmax_with_cross_entropy`: `(softmax - one_hot(label)) * loss_grad`.

        `softmax` is the forward result. `label` and `loss_grad` are each `[N]` or `[N, 1]`. A row labelled `ignore_index`
        gets zeros.
        """
        got = self._call(
            "softmax_with_cross_entropy_grad",
            {"label": label, "softmax": softmax, "loss_grad": loss_grad},
            {"axis": axis, "ignore_index": ignore_index},
            {"logits_grad": None},
            name,
        )
        return got["logits_grad"]

    def split(
        self,
        x: Value | TensorLike,
        *,
        axis: int | Value = 0,
        num: int = 0,
        sections: Sequence[int] = (),
        name: str | None = None,
    ) -> list[Value]:
        """`x` cut along `axis` into a list of consecutive pieces.

        `sections` gives their sizes, of which one may be -1 for a remainder of at least 1. Without `sections` there are
        `num` equal pieces.
        """
        got = self._call(
            "split",
            {"x": x},
            {"axis": axis, "num": num, "sections": sections},
            {"out": num or len(sections)},
            name,
        )
        return got["out"]

    def sqrt(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """The square root of `x`.

        A negative number gives NaN, and -0 gives -0.
        """
        got = self._call("sqrt", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def squeeze(
        self,
        x: Value | TensorLike,
        *,
        axes: Sequence[int | Value] | Value = (),
        name: str | None = None,
    ) -> Value:
        """`x` without its axes of size 1: those listed in `axes`, or all if none are.

        A listed axis of another size is kept, without an error.
        """
        got = self._call("squeeze", {"x": x}, {"axes": axes}, {"out": None}, name)
        return got["out"]

    def squeeze2(
        self,
        x: Value | TensorLike,
        *,
        axes: Sequence[int | Value] | Value = (),
        name: str | None = None,
    ) -> results.Squeeze2[Value]:
        """`x` without its axes of size 1: those listed in `axes`, or all if none are.

        A listed axis of another size is kept, without an error.

        The second output, `xshape`, is empty and has the shape `[0, *x.shape]`, for the gradient to read.
        """
        got = self._call("squeeze2", {"x": x}, {"axes": axes}, {"out": None, "xshape": None}, name)
        return results.Squeeze2(got.get("out"), got.get("xshape"))

    def squeeze2_grad(
        self,
        xshape: Value | TensorLike,
        out_grad: Value | TensorLike,
        *,
        axes: Sequence[int | Value] | Value | None = None,
        name: str | None = None,
    ) -> Value:
        """The gradient of `squeeze2`: `out_grad` given the shape `xshape.shape[1:]`.

        `axes` is ignored.
        """
        got = self._call(
            "squeeze2_grad",
            {"xshape": xshape, "out_grad": out_grad},
            {"axes": axes},
            {"x_grad": None},
            name,
        )
        return got["x_grad"]

    def squeeze_grad(
        self,
        x: Value | TensorLike,
        out_grad: Value | TensorLike,
        *,
        axes: Sequence[int | Value] | Value | None = None,
        name: str | None = None,
    ) -> Value:
        """The gradient of `squeeze`: `out_grad` given the shape `x.shape`.

        `axes` is ignored.
        """
        got = self._call("squeeze_grad", {"x": x, "out_grad": out_grad}, {"axes": axes}, {"x_grad": None}, name)
        return got["x_grad"]

    def strided_slice(
        self,
        x: Value | TensorLike,
        *,
        axes: Sequence[int | Value] | Value = (),
        starts: Sequence[int | str | Value] | Value,
        ends: Sequence[int | str | Value] | Value,
        strides: Sequence[int | Value] | Value = (),
        name: str | None = None,
    ) -> Value:
        """`x[starts[i]:ends[i]:strides[i]]` along each `axes[i]`.

        Without `axes` the first axes are cut, and without `strides` each is 1. A negative bound counts from the end, and a
        negative stride walks backward. As in ONNX, a bound outside the axis is moved to its edge, so a backward slice that
        starts before the axis still holds the first element.
        """
        got = self._call(
            "strided_slice",
            {"x": x},
            {"axes": axes, "starts": starts, "ends": ends, "strides": strides},
            {"out": None},
            name,
        )
        return got["out"]

    def sub(self, x: Value | TensorLike, y: Value | TensorLike, *, name: str | None = None) -> Value:
        """`x - y`, with broadcasting.

        Integers wrap.
        """
        got = self._call("sub", {"x": x, "y": y}, {}, {"out": None}, name)
        return got["out"]

    def sum(self, x: Sequence[Value | TensorLike], *, name: str | None = None) -> Value:
        """`x[0] + x[1] + ...`, for a list of tensors of one shape.

        Nothing is broadcast or reduced: for that, see `add` and `reduce_sum`. Integers wrap.
        """
        got = self._call("sum", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def tan(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """The tangent of `x` in radians.

        An infinity gives NaN.
        """
        got = self._call("tan", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def tanh(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """The hyperbolic tangent of `x`.

        It is within 4 epsilons of the true value (1 for 16-bit floats).
        """
        got = self._call("tanh", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def tile(
        self,
        x: Value | TensorLike,
        *,
        repeats: Sequence[int | str | Value] | Value,
        name: str | None = None,
    ) -> Value:
        """Whole copies of `x` side by side, `repeats[i]` of them along axis `i`."""
        got = self._call("tile", {"x": x}, {"repeats": repeats}, {"out": None}, name)
        return got["out"]

    def top_k(
        self,
        x: Value | TensorLike,
        *,
        k: int | str | Value,
        axis: int | Value = -1,
        largest: bool | Value = True,
        name: str | None = None,
    ) -> results.TopK[Value]:
        """The `k` largest elements of `x` along `axis`, largest first, and their indices.

        Without `largest` they are the `k` smallest, smallest first. Equal elements keep their order, and NaN counts as
        larger than any number. With a `k` of the whole axis, this is a stable sort.
        """
        got = self._call(
            "top_k",
            {"x": x},
            {"k": k, "axis": axis, "largest": largest},
            {"values": None, "indices": None},
            name,
        )
        return results.TopK(got.get("values"), got.get("indices"))

    def transfer_dtype(
        self,
        x: Value | TensorLike,
        *,
        out_dtype: DTypeLike | Value,
        in_dtype: DTypeLike | Value | None = None,
        name: str | None = None,
    ) -> Value:
        """`x` converted to `out_dtype`, exactly as by `cast`.

        Paddle gives this name to the casts that it inserts.
        """
        got = self._call(
            "transfer_dtype",
            {"x": x},
            {"out_dtype": out_dtype, "in_dtype": in_dtype},
            {"out": None},
            name,
        )
        return got["out"]

    def transpose(
        self,
        x: Value | TensorLike,
        *,
        perm: Sequence[int | Value] | Value | None = None,
        name: str | None = None,
    ) -> Value:
        """`x` with its axes in the order `perm`: `out.shape[i] = x.shape[perm[i]]`.

        Without `perm`, their order is reversed.
        """
        got = self._call("transpose", {"x": x}, {"perm": perm}, {"out": None}, name)
        return got["out"]

    def trilu(
        self,
        x: Value | TensorLike,
        *,
        k: int | Value = 0,
        upper: bool | Value = True,
        name: str | None = None,
    ) -> Value:
        """A triangle of each matrix in `x`, with zeros elsewhere.

        Under `upper` it keeps the elements with `column - row >= k`, and otherwise those with `column - row <= k`.
        """
        got = self._call("trilu", {"x": x}, {"k": k, "upper": upper}, {"out": None}, name)
        return got["out"]

    def trunc(self, x: Value | TensorLike, *, name: str | None = None) -> Value:
        """`x` rounded toward zero to a whole number.

        The result is still a float. It keeps the sign of `x`, also when it is zero.
        """
        got = self._call("trunc", {"x": x}, {}, {"out": None}, name)
        return got["out"]

    def unsqueeze(
        self,
        x: Value | TensorLike,
        *,
        axes: Sequence[int | Value] | Value,
        name: str | None = None,
    ) -> Value:
        """`x` with new axes of size 1, which stand at the places `axes` in the result."""
        got = self._call("unsqueeze", {"x": x}, {"axes": axes}, {"out": None}, name)
        return got["out"]
