// Written by scripts/generate_client.py. Change the operator's declaration, not this file.

import type { OperatorOptions } from "./documents.js";
import type { DType, Inputs, Tensor, TensorLike } from "./tensors.js";

type Int = number | bigint;
type Call = <O>(op: string, inputs: Inputs, options?: OperatorOptions & { outputs?: readonly string[] }) => Promise<O>;

/** Each operator, run on the server. Its attributes and optional inputs go in the last argument. */
export class Ops {
  readonly #call: Call;

  constructor(call: Call) {
    this.#call = call;
  }

  /**
   * `|x|`.
   *
   * The lowest signed integer has no opposite, and stays as it is.
   */
  async abs(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("abs", { x }, options)).out;
  }

  /**
   * The angle from 0 to pi whose cosine is `x`.
   *
   * Outside [-1, 1] it is NaN.
   */
  async acos(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("acos", { x }, options)).out;
  }

  /**
   * The inverse hyperbolic cosine of `x`.
   *
   * Below 1 it is NaN.
   */
  async acosh(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("acosh", { x }, options)).out;
  }

  /**
   * `x + y`, with broadcasting.
   *
   * Integers wrap.
   */
  async add(x: TensorLike, y: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("add", { x, y }, options)).out;
  }

  /**
   * `sum = x + residual`, and `out = rms_norm(sum, scale)`.
   *
   * Here the norm reads the sum before it is rounded. A kernel that reads it afterwards passes too.
   */
  async add_rms_norm(x: TensorLike, residual: TensorLike, options: OperatorOptions & { scale?: TensorLike, epsilon?: number, begin_norm_axis?: Int, outputs?: readonly ("out" | "sum")[] } = {}): Promise<{ out: Tensor, sum: Tensor }> {
    const { scale, ...rest } = options;
    return this.#call<{ out: Tensor, sum: Tensor }>("add_rms_norm", { x, residual, scale }, rest);
  }

  /**
   * The vector `start`, `start + step`, `start + 2 * step`, ... up to but not including `stop`.
   *
   * It has `ceil((stop - start) / step)` elements, or none if that is negative. Floats are computed in float64 and
   * rounded once, so no error builds up along the vector. For integers all three must be whole, and the values wrap.
   */
  async arange(options: OperatorOptions & { start?: Int, stop: Int, step?: Int, out_dtype?: DType }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("arange", {  }, options)).out;
  }

  /**
   * The index of the largest element of `x` along `axis`.
   *
   * Of equal elements the first wins, or under `last` the last. A NaN beats every number, as in NumPy. The axis may not
   * be empty. It vanishes, or stays with size 1 under `keep_dim`.
   */
  async argmax(x: TensorLike, options: OperatorOptions & { axis?: Int, keep_dim?: boolean, last?: boolean } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("argmax", { x }, options)).out;
  }

  /**
   * The index of the smallest element of `x` along `axis`.
   *
   * Of equal elements the first wins, or under `last` the last. A NaN beats every number, as in NumPy. The axis may not
   * be empty. It vanishes, or stays with size 1 under `keep_dim`.
   */
  async argmin(x: TensorLike, options: OperatorOptions & { axis?: Int, keep_dim?: boolean, last?: boolean } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("argmin", { x }, options)).out;
  }

  /**
   * The angle from -pi/2 to pi/2 whose sine is `x`.
   *
   * Outside [-1, 1] it is NaN.
   */
  async asin(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("asin", { x }, options)).out;
  }

  /**
   * The inverse hyperbolic sine of `x`.
   *
   * It is finite for every finite `x`.
   */
  async asinh(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("asinh", { x }, options)).out;
  }

  /**
   * The angle whose tangent is `x`.
   *
   * It runs from -pi/2 to pi/2.
   */
  async atan(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("atan", { x }, options)).out;
  }

  /**
   * The inverse hyperbolic tangent of `x`.
   *
   * Outside [-1, 1] it is NaN.
   */
  async atanh(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("atanh", { x }, options)).out;
  }

  /**
   * Each query's mean of the values, weighted by the softmax of its products with the keys.
   *
   * `query` is `[B, H, L, D]`, `key` is `[B, G, S, D]` and `value` is `[B, G, S, E]`. Each `H / G` heads in a row share
   * one head of keys and values.
   *
   *     s = scale * query @ key^T            scale is 1 / sqrt(D) unless it is given
   *     s = softcap * tanh(s / softcap)      unless softcap is 0
   *     s = s + mask                         a bool mask keeps a key where it is true
   *     out = softmax(s) @ value             lse = log(sum(exp(s)))
   *
   * `mask` broadcasts to `[B, H, L, S]`. `key_lengths` `[B]` says how many keys are in use, and the rest are never read.
   *
   * Query `i` has the place `p = i`, as in PyTorch. With `causal` set to `bottom_right`, the last query has the place of
   * the last key in use, as a decoder with a cache needs. A causal query sees the keys up to `p`. A `window` of
   * `[left, right]` keeps those from `p - left` to `p + right`, and -1 is no limit. A query that sees no key gives
   * zeros, and minus infinity for `lse`.
   */
  async attention(query: TensorLike, key: TensorLike, value: TensorLike, options: OperatorOptions & { mask?: TensorLike, key_lengths?: TensorLike, scale?: number, causal?: "none" | "top_left" | "bottom_right", softcap?: number, window?: readonly Int[], outputs?: readonly ("out" | "lse")[] } = {}): Promise<{ out: Tensor, lse: Tensor }> {
    const { mask, key_lengths, ...rest } = options;
    return this.#call<{ out: Tensor, lse: Tensor }>("attention", { query, key, value, mask, key_lengths }, rest);
  }

  /**
   * The gradients of `attention`.
   *
   * With `P` the weights `softmax(s)`, which are computed again:
   *
   *     dS = scale * P * (out_grad @ value^T - rowsum(out_grad * out))
   *     query_grad = dS @ key      key_grad = dS^T @ query      value_grad = P^T @ out_grad
   *
   * With `softcap`, `dS` is also multiplied by the slope of the cap. Heads that share keys add their gradients.
   */
  async attention_grad(query: TensorLike, key: TensorLike, value: TensorLike, out_grad: TensorLike, options: OperatorOptions & { mask?: TensorLike, key_lengths?: TensorLike, scale?: number, causal?: "none" | "top_left" | "bottom_right", softcap?: number, window?: readonly Int[], outputs?: readonly ("query_grad" | "key_grad" | "value_grad")[] } = {}): Promise<{ query_grad: Tensor, key_grad: Tensor, value_grad: Tensor }> {
    const { mask, key_lengths, ...rest } = options;
    return this.#call<{ query_grad: Tensor, key_grad: Tensor, value_grad: Tensor }>("attention_grad", { query, key, value, out_grad, mask, key_lengths }, rest);
  }

  /**
   * The average of each window, at any rank.
   *
   * `x` is `[batch, channels, ...]`, with one or more axes after those two. Along each, tap `j < ksize` of window `o` reads
   * `o * stride - before + j * dilation`. `paddings` has one entry for each axis, or two: before and after. "SAME" pads
   * instead so that an extent `n` becomes `ceil(n / stride)`, with the odd element after, and "SAME_LOWER" puts it before.
   * `ceil_mode` rounds the number of windows up, but none may start past the last element.
   *
   * Under `exclusive` a sum is divided by the number of its real elements, and a window with none gives NaN. Otherwise the
   * padding counts too, though not what `ceil_mode` adds beyond it.
   */
  async avg_pool(x: TensorLike, options: OperatorOptions & { strides?: readonly Int[], paddings?: readonly Int[], dilations?: readonly Int[], padding_algorithm?: "EXPLICIT" | "SAME" | "SAME_LOWER", ksize: readonly Int[], ceil_mode?: boolean, exclusive?: boolean }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("avg_pool", { x }, options)).out;
  }

  /**
   * `(x - mean) / sqrt(variance + epsilon) * scale + bias`, with stored statistics for each channel.
   *
   * This is the form for inference. `x` has rank 2 or more. Its channels lie along axis 1, or along the last axis if
   * `data_layout` ends in C.
   */
  async batch_norm(x: TensorLike, scale: TensorLike, bias: TensorLike, mean: TensorLike, variance: TensorLike, options: OperatorOptions & { epsilon?: number, data_layout?: "NCHW" | "NHWC" | "NCL" | "NLC" | "NCDHW" | "NDHWC" } = {}): Promise<Tensor> {
    return (await this.#call<{ y: Tensor }>("batch_norm", { x, scale, bias, mean, variance }, options)).y;
  }

  /**
   * The bits of `x`, read as `out_dtype`.
   *
   * The two dtypes must have the same width. Any byte but 0 is read as true.
   */
  async bitcast(x: TensorLike, options: OperatorOptions & { out_dtype: DType }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("bitcast", { x }, options)).out;
  }

  /**
   * `x & y`, bit by bit, with broadcasting.
   *
   * A bool counts as one bit.
   */
  async bitwise_and(x: TensorLike, y: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("bitwise_and", { x, y }, options)).out;
  }

  /**
   * `~x`: each bit flipped.
   *
   * A bool counts as one bit.
   */
  async bitwise_not(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("bitwise_not", { x }, options)).out;
  }

  /**
   * `x | y`, bit by bit, with broadcasting.
   *
   * A bool counts as one bit.
   */
  async bitwise_or(x: TensorLike, y: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("bitwise_or", { x, y }, options)).out;
  }

  /**
   * `x ^ y`, bit by bit, with broadcasting.
   *
   * A bool counts as one bit.
   */
  async bitwise_xor(x: TensorLike, y: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("bitwise_xor", { x, y }, options)).out;
  }

  /**
   * `x * scale * global_scale`, rounded once, with one scale for each block.
   *
   * It undoes `block_quant`, up to that operator's rounding.
   */
  async block_dequant(x: TensorLike, scale: TensorLike, options: OperatorOptions & { global_scale?: TensorLike, block?: readonly Int[], out_dtype?: DType } = {}): Promise<Tensor> {
    const { global_scale, ...rest } = options;
    return (await this.#call<{ out: Tensor }>("block_dequant", { x, scale, global_scale }, rest)).out;
  }

  /**
   * Quantise each block of `x` with a scale that follows from its largest magnitude.
   *
   * `block` gives sizes for the last axes, and a block at an edge may be short. Let `a` be a block's largest magnitude,
   * `M` the largest value of `out_dtype`, and `g` the `global_scale`, or 1.
   *
   *     float8_e8m0fnu, floor:  scale = 2^(floor(log2(a / g)) - floor(log2(M)))
   *     float8_e8m0fnu, up:     scale = the least power of two at or above a / M / g
   *     any other scale_dtype:  scale = cast(a / M / g)
   *     out = cast(x / (scale * g))
   *
   * The first line is the rule of OCP's MX formats, and the second is cuDNN's. NVFP4 is float4_e2m1fn with blocks of 16
   * and float8_e4m3fn scales. The arithmetic is in the working type, and every cast rounds to nearest and saturates.
   * A block whose scale is 0 gives zeros. So does one with NaN or infinity in it, and its scale is NaN.
   */
  async block_quant(x: TensorLike, options: OperatorOptions & { global_scale?: TensorLike, out_dtype: DType, scale_dtype?: DType, block?: readonly Int[], scale_rounding?: "floor" | "up", outputs?: readonly ("out" | "scale")[] }): Promise<{ out: Tensor, scale: Tensor }> {
    const { global_scale, ...rest } = options;
    return this.#call<{ out: Tensor, scale: Tensor }>("block_quant", { x, global_scale }, rest);
  }

  /**
   * `x` converted to `out_dtype`.
   *
   * To a float, the exact value is rounded once, to nearest with ties to even; overflow gives infinity. A float goes to
   * an integer by truncating toward zero and saturating, and NaN gives 0. Between integers the low bits are kept. To
   * bool it is `x != 0`. `in_dtype` is ignored, as in Paddle.
   *
   * To an 8-bit float, overflow and infinity give the largest value, as in ONNX. Without `saturate` they give NaN, or
   * infinity in float8_e5m2. To float4_e2m1fn they always give the largest value, and NaN gives -0.
   *
   * To float8_e8m0fnu, which holds only powers of two, `round_mode` says which way to round, and `nearest` sends ties
   * up. A negative value gives NaN. Zero and tiny values give the least value, or NaN without `saturate`.
   */
  async cast(x: TensorLike, options: OperatorOptions & { out_dtype: DType, in_dtype?: DType, saturate?: boolean, round_mode?: "up" | "down" | "nearest" }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("cast", { x }, options)).out;
  }

  /**
   * `x` rounded up to a whole number.
   *
   * The result is still a float. It keeps the sign of `x`, also when it is zero.
   */
  async ceil(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("ceil", { x }, options)).out;
  }

  /**
   * `x` raised to `low` where it is below it, and then lowered to `high` where it is above it, with broadcasting.
   *
   * NaN stays NaN, and a bound that is NaN or absent does nothing.
   */
  async clip(x: TensorLike, options: OperatorOptions & { low?: TensorLike, high?: TensorLike } = {}): Promise<Tensor> {
    const { low, high, ...rest } = options;
    return (await this.#call<{ out: Tensor }>("clip", { x, low, high }, rest)).out;
  }

  /**
   * Images put together from their windows, which are added where they overlap. PyTorch calls it `fold`.
   *
   * `x` is `[batch, channels * taps, windows]`, with taps and windows in C order, and the result is
   * `[batch, channels, *output_size]`. The windows lie as in `max_pool`, and what falls on padding is dropped.
   */
  async col2im(x: TensorLike, options: OperatorOptions & { strides?: readonly Int[], paddings?: readonly Int[], dilations?: readonly Int[], padding_algorithm?: "EXPLICIT" | "SAME" | "SAME_LOWER", output_size: readonly Int[], ksize: readonly Int[] }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("col2im", { x }, options)).out;
  }

  /**
   * The tensors of `x` joined along `axis`.
   *
   * Their other sizes must be equal.
   */
  async concat(x: readonly TensorLike[], options: OperatorOptions & { axis?: Int } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("concat", { x }, options)).out;
  }

  /**
   * The cross-correlation of a batch of images with a bank of filters, over zero padding.
   *
   * `filter` is `[M, C / groups, kh, kw]` in every `data_format`. With `g = m // (M / groups)`:
   *
   *     output[b, m, o] = sum over c < C / groups and taps j of
   *                       filter[m, c, j] * input[b, g * (C / groups) + c, o * stride - before + j * dilation]
   *
   * `paddings` has one entry for each spatial axis, or two: before and after. "VALID" pads nothing. "SAME" pads so that
   * an extent `n` becomes `ceil(n / stride)`, with the odd element after, and resets every dilation to 1 as Paddle
   * does. Only the batch may be empty. There is no bias.
   */
  async conv2d(input: TensorLike, filter: TensorLike, options: OperatorOptions & { strides?: readonly Int[], paddings?: readonly Int[], padding_algorithm?: "EXPLICIT" | "SAME" | "VALID", data_format?: "NCHW" | "NHWC", dilations?: readonly Int[], groups?: Int } = {}): Promise<Tensor> {
    return (await this.#call<{ output: Tensor }>("conv2d", { input, filter }, options)).output;
  }

  /**
   * The gradients of `conv2d` for its input and its filter.
   *
   * For each term `filter[m, c, j] * input[i]` of an `output[b, m, o]`:
   *
   *     input_grad[i]        += output_grad[b, m, o] * filter[m, c, j]     (dropped if i is padding)
   *     filter_grad[m, c, j] += output_grad[b, m, o] * input[i]
   *
   * The attributes are those of `conv2d`. An empty batch gives a `filter_grad` of zeros.
   */
  async conv2d_grad(input: TensorLike, filter: TensorLike, output_grad: TensorLike, options: OperatorOptions & { strides?: readonly Int[], paddings?: readonly Int[], padding_algorithm?: "EXPLICIT" | "SAME" | "VALID", data_format?: "NCHW" | "NHWC", dilations?: readonly Int[], groups?: Int, outputs?: readonly ("input_grad" | "filter_grad")[] } = {}): Promise<{ input_grad: Tensor, filter_grad: Tensor }> {
    return this.#call<{ input_grad: Tensor, filter_grad: Tensor }>("conv2d_grad", { input, filter, output_grad }, options);
  }

  /**
   * The cross-correlation of a batch of volumes with a bank of filters, over zero padding.
   *
   *     output[b, m, o] = sum over c < C / groups and taps j of
   *                       filter[m, c, j] * input[b, g * (C / groups) + c, o * stride - before + j * dilation]
   *
   * All is as in `conv2d`, with a third spatial axis. Attributes list the axes as depth, height, width, which is the
   * reverse of `pad3d`.
   */
  async conv3d(input: TensorLike, filter: TensorLike, options: OperatorOptions & { strides?: readonly Int[], paddings?: readonly Int[], padding_algorithm?: "EXPLICIT" | "SAME" | "VALID", data_format?: "NCDHW" | "NDHWC", dilations?: readonly Int[], groups?: Int } = {}): Promise<Tensor> {
    return (await this.#call<{ output: Tensor }>("conv3d", { input, filter }, options)).output;
  }

  /**
   * The gradients of `conv3d` for its input and its filter.
   *
   * For each term `filter[m, c, j] * input[i]` of an `output[b, m, o]`:
   *
   *     input_grad[i]        += output_grad[b, m, o] * filter[m, c, j]     (dropped if i is padding)
   *     filter_grad[m, c, j] += output_grad[b, m, o] * input[i]
   *
   * The attributes are those of `conv3d`. An empty batch gives a `filter_grad` of zeros.
   */
  async conv3d_grad(input: TensorLike, filter: TensorLike, output_grad: TensorLike, options: OperatorOptions & { strides?: readonly Int[], paddings?: readonly Int[], padding_algorithm?: "EXPLICIT" | "SAME" | "VALID", data_format?: "NCDHW" | "NDHWC", dilations?: readonly Int[], groups?: Int, outputs?: readonly ("input_grad" | "filter_grad")[] } = {}): Promise<{ input_grad: Tensor, filter_grad: Tensor }> {
    return this.#call<{ input_grad: Tensor, filter_grad: Tensor }>("conv3d_grad", { input, filter, output_grad }, options);
  }

  /**
   * `conv2d` of two quantised tensors, as ONNX's ConvInteger.
   *
   *     output = conv2d(input - input_zero_point, filter - filter_zero_point)
   *
   * `input_zero_point` is one number, and the padding has that value. `filter_zero_point` is one number, or one for each
   * filter. Sums are exact, and wrap.
   */
  async conv_integer(input: TensorLike, filter: TensorLike, options: OperatorOptions & { input_zero_point?: TensorLike, filter_zero_point?: TensorLike, strides?: readonly Int[], paddings?: readonly Int[], padding_algorithm?: "EXPLICIT" | "SAME" | "VALID", data_format?: "NCHW" | "NHWC", dilations?: readonly Int[], groups?: Int } = {}): Promise<Tensor> {
    const { input_zero_point, filter_zero_point, ...rest } = options;
    return (await this.#call<{ output: Tensor }>("conv_integer", { input, filter, input_zero_point, filter_zero_point }, rest)).output;
  }

  /**
   * The transposed convolution of `x`, at any rank: each element adds a scaled filter to the result.
   *
   * `x` is `[batch, C, ...]` and `filter` is `[C, M / groups, ...]`. With `g = c // (C / groups)`, for each tap `j`:
   *
   *     out[b, g * (M / groups) + m, i * stride - before + j * dilation] += x[b, c, i] * filter[c, m, j]
   *
   * An extent `n` becomes `(n - 1) * stride + (taps - 1) * dilation + 1 + output_padding - before - after`, or
   * `output_size` if that is given. `paddings` has one entry for each axis, or two: before and after. "SAME" chooses
   * them instead, with the odd element after, so that the extent becomes `output_size` or else `n * stride`.
   * "SAME_LOWER" puts the odd element before. Only the batch may be empty. There is no bias.
   */
  async conv_transpose(x: TensorLike, filter: TensorLike, options: OperatorOptions & { strides?: readonly Int[], paddings?: readonly Int[], dilations?: readonly Int[], padding_algorithm?: "EXPLICIT" | "SAME" | "SAME_LOWER", groups?: Int, output_padding?: readonly Int[], output_size?: readonly Int[] } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("conv_transpose", { x, filter }, options)).out;
  }

  /**
   * The cosine of `x` in radians.
   *
   * It is within 4 epsilons of the true value (1 for 16-bit floats) for every finite input. An infinity gives NaN.
   */
  async cos(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("cos", { x }, options)).out;
  }

  /**
   * The hyperbolic cosine of `x`.
   *
   * Overflow gives an infinity.
   */
  async cosh(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("cosh", { x }, options)).out;
  }

  /**
   * The running product of `x` along `axis`: `out[i] = x[0] * ... * x[i]`.
   *
   * Under `exclusive` a product leaves out its own `x[i]`, so the first is 1. Under `reverse` the products run from the
   * end. Integers wrap.
   */
  async cumprod(x: TensorLike, options: OperatorOptions & { axis?: Int, exclusive?: boolean, reverse?: boolean } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("cumprod", { x }, options)).out;
  }

  /**
   * The running sum of `x` along `axis`: `out[i] = x[0] + ... + x[i]`.
   *
   * Under `exclusive` a sum leaves out its own `x[i]`, so the first is 0. Under `reverse` the sums run from the end.
   * Integers wrap.
   */
  async cumsum(x: TensorLike, options: OperatorOptions & { axis?: Int, exclusive?: boolean, reverse?: boolean } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("cumsum", { x }, options)).out;
  }

  /**
   * `conv2d` under the name that Paddle uses when each channel is its own group.
   *
   * `output[b, m, o] = sum over taps j of filter[m, 0, j] * input[b, m // (M / C), o * stride - before + j * dilation]`
   * once `groups` is set to the number of channels `C`. It is not inferred, and the default is still 1.
   */
  async depthwise_conv2d(input: TensorLike, filter: TensorLike, options: OperatorOptions & { strides?: readonly Int[], paddings?: readonly Int[], padding_algorithm?: "EXPLICIT" | "SAME" | "VALID", data_format?: "NCHW" | "NHWC", dilations?: readonly Int[], groups?: Int } = {}): Promise<Tensor> {
    return (await this.#call<{ output: Tensor }>("depthwise_conv2d", { input, filter }, options)).output;
  }

  /**
   * The gradients of `depthwise_conv2d` for its input and its filter.
   *
   * For each term `filter[m, c, j] * input[i]` of an `output[b, m, o]`:
   *
   *     input_grad[i]        += output_grad[b, m, o] * filter[m, c, j]     (dropped if i is padding)
   *     filter_grad[m, c, j] += output_grad[b, m, o] * input[i]
   *
   * The attributes are those of `depthwise_conv2d`. An empty batch gives a `filter_grad` of zeros.
   */
  async depthwise_conv2d_grad(input: TensorLike, filter: TensorLike, output_grad: TensorLike, options: OperatorOptions & { strides?: readonly Int[], paddings?: readonly Int[], padding_algorithm?: "EXPLICIT" | "SAME" | "VALID", data_format?: "NCHW" | "NHWC", dilations?: readonly Int[], groups?: Int, outputs?: readonly ("input_grad" | "filter_grad")[] } = {}): Promise<{ input_grad: Tensor, filter_grad: Tensor }> {
    return this.#call<{ input_grad: Tensor, filter_grad: Tensor }>("depthwise_conv2d_grad", { input, filter, output_grad }, options);
  }

  /**
   * `(x - offset) * scale`, in the dtype of `scale`.
   *
   * `scale` and `offset` broadcast to the shape of `x`; an absent or empty offset counts as 0. The subtraction is in
   * the working type, so it never wraps. Overflow gives infinity.
   */
  async dequant_per_channel(x: TensorLike, scale: TensorLike, options: OperatorOptions & { offset?: TensorLike } = {}): Promise<Tensor> {
    const { offset, ...rest } = options;
    return (await this.#call<{ out: Tensor }>("dequant_per_channel", { x, scale, offset }, rest)).out;
  }

  /**
   * `(x - zero_point) * scale`, as in ONNX.
   *
   * `scale` and `zero_point` are shaped as for `quantize_linear`. Each step is in the working type, so the subtraction
   * never wraps. The result has the dtype `out_dtype`, or else that of `scale`, with float32 for float8_e8m0fnu.
   */
  async dequantize_linear(x: TensorLike, scale: TensorLike, options: OperatorOptions & { zero_point?: TensorLike, axis?: Int, block_size?: Int, out_dtype?: DType } = {}): Promise<Tensor> {
    const { zero_point, ...rest } = options;
    return (await this.#call<{ out: Tensor }>("dequantize_linear", { x, scale, zero_point }, rest)).out;
  }

  /**
   * The determinant of each square matrix in `x`, whose rows and columns are its last two axes.
   *
   * That of an empty matrix is 1.
   */
  async det(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("det", { x }, options)).out;
  }

  /**
   * The discrete Fourier transform along `axis`: `out[k] = sum over j of x[j] * exp(-2 pi i j k / n)`.
   *
   * The last axis of `x` holds a real number, or a real and an imaginary part. That of the result holds both. `n` is
   * `length`, to which the axis is cut or padded with zeros, or else the size of the axis. Under `inverse` the exponent
   * is positive and the sum is divided by `n`.
   *
   * `onesided` takes a real signal, and gives only the `n // 2 + 1` values that do not repeat. With `inverse` it takes
   * those, and gives the real signal; `n` is then `2 * (size - 1)` by default.
   */
  async dft(x: TensorLike, options: OperatorOptions & { axis?: Int, length?: Int, inverse?: boolean, onesided?: boolean } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("dft", { x }, options)).out;
  }

  /**
   * `x / y` for integers, truncated toward zero as in C, with broadcasting.
   *
   * Division by zero gives 0, and the lowest signed integer over -1 wraps. For floats, see `realdiv`.
   */
  async div(x: TensorLike, y: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("div", { x, y }, options)).out;
  }

  /**
   * `x` without the axes in `axes`, each of which must have size 1.
   *
   * Unlike that of `squeeze`, the rank of the result never depends on a size.
   */
  async drop_axes(x: TensorLike, options: OperatorOptions & { axes: readonly Int[] }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("drop_axes", { x }, options)).out;
  }

  /**
   * Quantise each row of the last axis to int8, with a scale of its own.
   *
   * With `hi` and `lo` a row's largest and smallest values:
   *
   *     symmetric:   span = max(|x|)   scale = span / 127   out = x / scale
   *     asymmetric:  span = hi - lo    scale = span / 255   offset = -(hi + lo) / (2 * scale)
   *                  out = x / scale + offset
   *
   * `out` is rounded as in `quant`, and `offset` exists only when `asymmetric`. A row whose span is at most 1e-12 gets
   * 0 for `out` and `offset`, so the asymmetric form loses a constant row. NaN or infinity in a row gives an `out` of 0.
   */
  async dynamic_quant(x: TensorLike, options: OperatorOptions & { asymmetric?: boolean, outputs?: readonly ("out" | "scale" | "offset")[] } = {}): Promise<{ out: Tensor, scale: Tensor, offset?: Tensor }> {
    return this.#call<{ out: Tensor, scale: Tensor, offset?: Tensor }>("dynamic_quant", { x }, options);
  }

  /**
   * `x == y`, with broadcasting and no tolerance.
   *
   * NaN equals nothing, and -0 equals 0.
   */
  async equal(x: TensorLike, y: TensorLike, options: OperatorOptions & { out_dtype?: DType } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("equal", { x, y }, options)).out;
  }

  /**
   * The error function of `x`.
   *
   * It runs from -1 to 1.
   */
  async erf(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("erf", { x }, options)).out;
  }

  /**
   * `e^x`.
   *
   * Overflow gives infinity.
   */
  async exp(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("exp", { x }, options)).out;
  }

  /**
   * `x` broadcast with a tensor of the shape `shape`.
   *
   * As in ONNX, both may grow: where `shape` has a 1, `x` keeps its size. Expanding a number fills a tensor with it.
   */
  async expand(x: TensorLike, options: OperatorOptions & { shape: readonly Int[] }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("expand", { x }, options)).out;
  }

  /**
   * `e^x - 1`, which keeps its digits for a tiny `x`.
   *
   * Overflow gives an infinity.
   */
  async expm1(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("expm1", { x }, options)).out;
  }

  /**
   * A fully connected layer: `activation(input @ w + bias)`.
   *
   * The first `in_num_col_dims` axes of `input` form the rows, and keep their shape. `w` is `[K, N]`, or with
   * `padding_weights` `[K + 4, N + 4]`, of which the rest is never read. `bias` is `[N]` or `[1, N]`. "relu" keeps NaN.
   */
  async fc(input: TensorLike, w: TensorLike, options: OperatorOptions & { bias?: TensorLike, in_num_col_dims?: Int, activation_type?: "" | "relu", padding_weights?: boolean } = {}): Promise<Tensor> {
    const { bias, ...rest } = options;
    return (await this.#call<{ out: Tensor }>("fc", { input, w, bias }, rest)).out;
  }

  /**
   * `x` as a matrix of shape `[prod(x.shape[:axis]), prod(x.shape[axis:])]`.
   *
   * The result always has rank 2, unlike that of today's `paddle.flatten`. `axis` may not be negative.
   */
  async flatten(x: TensorLike, options: OperatorOptions & { axis?: Int } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("flatten", { x }, options)).out;
  }

  /**
   * `x` as a matrix of shape `[prod(x.shape[:axis]), prod(x.shape[axis:])]`.
   *
   * The result always has rank 2, unlike that of today's `paddle.flatten`. `axis` may not be negative.
   *
   * The second output, `xshape`, is empty and has the shape `[0, *x.shape]`, for the gradient to read.
   */
  async flatten2(x: TensorLike, options: OperatorOptions & { axis?: Int, outputs?: readonly ("out" | "xshape")[] } = {}): Promise<{ out: Tensor, xshape: Tensor }> {
    return this.#call<{ out: Tensor, xshape: Tensor }>("flatten2", { x }, options);
  }

  /**
   * The gradient of `flatten2`: `out_grad` given the shape `xshape.shape[1:]`.
   *
   * `axis` is ignored.
   */
  async flatten2_grad(xshape: TensorLike, out_grad: TensorLike, options: OperatorOptions & { axis?: Int } = {}): Promise<Tensor> {
    return (await this.#call<{ x_grad: Tensor }>("flatten2_grad", { xshape, out_grad }, options)).x_grad;
  }

  /**
   * The gradient of `flatten`: `out_grad` given the shape `x.shape`.
   *
   * `axis` is ignored.
   */
  async flatten_grad(x: TensorLike, out_grad: TensorLike, options: OperatorOptions & { axis?: Int } = {}): Promise<Tensor> {
    return (await this.#call<{ x_grad: Tensor }>("flatten_grad", { x, out_grad }, options)).x_grad;
  }

  /**
   * `x` rounded down to a whole number.
   *
   * The result is still a float. It keeps the sign of `x`, also when it is zero.
   */
  async floor(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("floor", { x }, options)).out;
  }

  /**
   * The slices of `x` along `axis` that `index` names: `out[a, i, b] = x[a, index[i], b]`.
   *
   * As in `np.take`, `index` has any rank and its shape takes the place of the axis, and a negative index counts from
   * the end. One out of range is an error.
   */
  async gather(x: TensorLike, index: TensorLike, options: OperatorOptions & { axis?: Int } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("gather", { x, index }, options)).out;
  }

  /**
   * For each element of `index`, the element of `x` that it names along `axis`: `out[a, i] = x[a, index[a, i]]`.
   *
   * `index` has the rank of `x`, and is no larger along the other axes. A negative index counts from the end. One out
   * of range is an error.
   */
  async gather_elements(x: TensorLike, index: TensorLike, options: OperatorOptions & { axis?: Int } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("gather_elements", { x, index }, options)).out;
  }

  /**
   * The slices of `x` that the rows of `index` name: `out[i] = x[index[i, 0], index[i, 1], ...]`.
   *
   * The last axis of `index` holds one place, and its other axes take the place of those of `x` that are indexed. The
   * first `batch_dims` axes are common to both, and are not indexed. A negative index counts from the end. One out of
   * range is an error.
   */
  async gather_nd(x: TensorLike, index: TensorLike, options: OperatorOptions & { batch_dims?: Int } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("gather_nd", { x, index }, options)).out;
  }

  /**
   * The Gaussian error linear unit.
   *
   *     exact:        x / 2 * (1 + erf(x / sqrt(2)))
   *     approximate:  x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))
   *
   * Minus infinity gives NaN, as in PyTorch.
   */
  async gelu(x: TensorLike, options: OperatorOptions & { approximate?: boolean } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("gelu", { x }, options)).out;
  }

  /**
   * The gradient of `gelu`: `out_grad` times its slope at `x`.
   *
   * An infinite `x` gives NaN, as in PyTorch.
   */
  async gelu_grad(x: TensorLike, out_grad: TensorLike, options: OperatorOptions & { approximate?: boolean } = {}): Promise<Tensor> {
    return (await this.#call<{ x_grad: Tensor }>("gelu_grad", { x, out_grad }, options)).x_grad;
  }

  /**
   * `x > y`, with broadcasting.
   *
   * NaN compares false with everything, true is greater than false, and integers compare exactly.
   */
  async greater(x: TensorLike, y: TensorLike, options: OperatorOptions & { out_dtype?: DType } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("greater", { x, y }, options)).out;
  }

  /**
   * `x >= y`, with broadcasting.
   *
   * It is false if either is NaN. -0 equals 0, and integers compare exactly.
   */
  async greater_equal(x: TensorLike, y: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("greater_equal", { x, y }, options)).out;
  }

  /**
   * The images `x` read at the points in `grid`, as by PyTorch and ONNX.
   *
   * `x` is `[batch, channels, ...]` with `r` axes after those two, `grid` is `[batch, *points, r]`, and the result is
   * `[batch, channels, *points]`. A point lists its last axis first, as `(x, y)`. -1 and 1 are the outer edges of the
   * image, or under `align_corners` the centres of its first and last elements. Beyond those lie zeros, the border
   * repeated, or the image reflected. "nearest" rounds ties to even, and "cubic" has Keys' coefficient -0.75. A point
   * that holds NaN gives NaN.
   */
  async grid_sample(x: TensorLike, grid: TensorLike, options: OperatorOptions & { mode?: "nearest" | "linear" | "cubic", outside?: "zeros" | "border" | "reflection", align_corners?: boolean } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("grid_sample", { x, grid }, options)).out;
  }

  /**
   * A layer of gated recurrent units, with its gates in ONNX's order.
   *
   * `x` is `[steps, batch, 3H]` and `weight` is `[3H, H]`, each in the three parts `z`, `r` and `n`. `bias` is `[H]`.
   *
   *     z = sigmoid(x_z + hidden @ weight_z^T), and r likewise
   *     n = tanh(x_n + (r * hidden) @ weight_n^T + bias)
   *     hidden = (1 - z) * n + z * hidden
   *
   * Under `linear_before_reset`, as in PyTorch, `n = tanh(x_n + r * (hidden @ weight_n^T + bias))`. All else is as in
   * `rnn`.
   */
  async gru(x: TensorLike, weight: TensorLike, options: OperatorOptions & { hidden?: TensorLike, lengths?: TensorLike, bias?: TensorLike, linear_before_reset?: boolean, reverse?: boolean, clip?: number, outputs?: readonly ("out" | "last_hidden")[] } = {}): Promise<{ out: Tensor, last_hidden: Tensor }> {
    const { hidden, lengths, bias, ...rest } = options;
    return this.#call<{ out: Tensor, last_hidden: Tensor }>("gru", { x, weight, hidden, lengths, bias }, rest);
  }

  /**
   * Whether `x` is NaN.
   */
  async is_nan(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("is_nan", { x }, options)).out;
  }

  /**
   * Normalise each group of `x` to mean 0 and variance 1, then scale and shift it.
   *
   * A group is all axes from `begin_norm_axis` on, and has `K` elements:
   *
   *     mean = sum(x) / K        variance = sum((x - mean)^2) / K
   *     y = (x - mean) / sqrt(variance + epsilon) * scale + bias
   *
   * `scale` and `bias` have shape `[K]`, however many axes a group spans. `epsilon` is from 0 to 0.001, as in Paddle.
   */
  async layer_norm(x: TensorLike, options: OperatorOptions & { scale?: TensorLike, bias?: TensorLike, begin_norm_axis?: Int, epsilon?: number, outputs?: readonly ("y" | "mean" | "variance")[] } = {}): Promise<{ y: Tensor, mean: Tensor, variance: Tensor }> {
    const { scale, bias, ...rest } = options;
    return this.#call<{ y: Tensor, mean: Tensor, variance: Tensor }>("layer_norm", { x, scale, bias }, rest);
  }

  /**
   * The gradients of `layer_norm`.
   *
   * With `n` the normalised `x`, `g = y_grad * scale`, and the means taken over each group:
   *
   *     x_grad = (g - mean(g) - n * mean(g * n)) / sqrt(variance + epsilon)
   *     scale_grad = sum over the groups of y_grad * n        bias_grad = sum over the groups of y_grad
   *
   * `scale_grad` and `bias_grad` exist where `scale` and `bias` are given, and have their dtypes.
   */
  async layer_norm_grad(x: TensorLike, y_grad: TensorLike, options: OperatorOptions & { scale?: TensorLike, bias?: TensorLike, begin_norm_axis?: Int, epsilon?: number, outputs?: readonly ("x_grad" | "scale_grad" | "bias_grad")[] } = {}): Promise<{ x_grad: Tensor, scale_grad?: Tensor, bias_grad?: Tensor }> {
    const { scale, bias, ...rest } = options;
    return this.#call<{ x_grad: Tensor, scale_grad?: Tensor, bias_grad?: Tensor }>("layer_norm_grad", { x, y_grad, scale, bias }, rest);
  }

  /**
   * `x < y`, with broadcasting.
   *
   * NaN compares false with everything, false is less than true, and integers compare exactly.
   */
  async less(x: TensorLike, y: TensorLike, options: OperatorOptions & { out_dtype?: DType } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("less", { x, y }, options)).out;
  }

  /**
   * `x <= y`, with broadcasting.
   *
   * It is false if either is NaN. -0 equals 0, and integers compare exactly.
   */
  async less_equal(x: TensorLike, y: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("less_equal", { x, y }, options)).out;
  }

  /**
   * The natural logarithm of `x`.
   *
   * Zero gives minus infinity, and a negative number gives NaN.
   */
  async log(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("log", { x }, options)).out;
  }

  /**
   * `log(1 + x)`, which keeps its digits for a tiny `x`.
   *
   * Below -1 it is NaN.
   */
  async log1p(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("log1p", { x }, options)).out;
  }

  /**
   * `x != 0 and y != 0`, with broadcasting.
   *
   * NaN counts as true, and -0 as false.
   */
  async logical_and(x: TensorLike, y: TensorLike, options: OperatorOptions & { out_dtype?: DType } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("logical_and", { x, y }, options)).out;
  }

  /**
   * `x == 0`.
   *
   * NaN counts as true, and -0 as false.
   */
  async logical_not(x: TensorLike, options: OperatorOptions & { out_dtype?: DType } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("logical_not", { x }, options)).out;
  }

  /**
   * `x != 0 or y != 0`, with broadcasting.
   *
   * NaN counts as true, and -0 as false.
   */
  async logical_or(x: TensorLike, y: TensorLike, options: OperatorOptions & { out_dtype?: DType } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("logical_or", { x, y }, options)).out;
  }

  /**
   * A layer of long short-term memory, with its gates in ONNX's order.
   *
   * `x` is `[steps, batch, 4H]` and `weight` is `[4H, H]`, each in the four parts `i`, `o`, `f` and `c`. With
   * `s = x[t] + hidden @ weight^T`:
   *
   *     cell = sigmoid(s_f) * cell + sigmoid(s_i) * tanh(s_c)
   *     hidden = sigmoid(s_o) * tanh(cell)
   *
   * `cell` is like `hidden`, and `clip` does not limit it. `peepholes` is `[3H]`, for `i`, `o` and `f`: each adds its
   * product with `cell` to its part of `s`, and `o` sees the new `cell`. All else is as in `rnn`.
   */
  async lstm(x: TensorLike, weight: TensorLike, options: OperatorOptions & { hidden?: TensorLike, lengths?: TensorLike, cell?: TensorLike, peepholes?: TensorLike, reverse?: boolean, clip?: number, outputs?: readonly ("out" | "last_hidden" | "last_cell")[] } = {}): Promise<{ out: Tensor, last_hidden: Tensor, last_cell: Tensor }> {
    const { hidden, lengths, cell, peepholes, ...rest } = options;
    return this.#call<{ out: Tensor, last_hidden: Tensor, last_cell: Tensor }>("lstm", { x, weight, hidden, lengths, cell, peepholes }, rest);
  }

  /**
   * The matrix product of the last two axes, with the leading axes broadcast.
   *
   *     out[..., i, j] = sum over k of x[..., i, k] * y[..., k, j]
   *
   * `transpose_x` and `transpose_y` first swap an operand's last two axes. As in NumPy, a vector is a row on the left
   * and a column on the right, and its axis is left out of the result. An inner size of 0 gives zeros. Integers wrap.
   */
  async matmul(x: TensorLike, y: TensorLike, options: OperatorOptions & { transpose_x?: boolean, transpose_y?: boolean } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("matmul", { x, y }, options)).out;
  }

  /**
   * The gradients of `matmul`: `x_grad = out_grad @ y^T` and `y_grad = x^T @ out_grad`.
   *
   * Each has the shape of its input, so it is summed over the axes along which that was broadcast, and transposed if
   * that was.
   */
  async matmul_grad(x: TensorLike, y: TensorLike, out_grad: TensorLike, options: OperatorOptions & { transpose_x?: boolean, transpose_y?: boolean, outputs?: readonly ("x_grad" | "y_grad")[] } = {}): Promise<{ x_grad: Tensor, y_grad: Tensor }> {
    return this.#call<{ x_grad: Tensor, y_grad: Tensor }>("matmul_grad", { x, y, out_grad }, options);
  }

  /**
   * The matrix product of two quantised tensors, as ONNX's MatMulInteger.
   *
   *     out[..., i, j] = sum over k of (x[..., i, k] - x_zero_point) * (y[..., k, j] - y_zero_point)
   *
   * A zero point broadcasts to its operand, and is the same for every `k`. So it is one number, or `[M, 1]` for the rows
   * of `x`, or `[N]` for the columns of `y`. Leading axes and vectors are as in `matmul`. Sums are exact, and wrap.
   */
  async matmul_integer(x: TensorLike, y: TensorLike, options: OperatorOptions & { x_zero_point?: TensorLike, y_zero_point?: TensorLike } = {}): Promise<Tensor> {
    const { x_zero_point, y_zero_point, ...rest } = options;
    return (await this.#call<{ out: Tensor }>("matmul_integer", { x, y, x_zero_point, y_zero_point }, rest)).out;
  }

  /**
   * The matrix product of two flattened tensors, which Paddle calls `mul`.
   *
   * With `a = x_num_col_dims` and `b = y_num_col_dims`:
   *
   *     X = x as [prod(x.shape[:a]), prod(x.shape[a:])]      Y = y as [prod(y.shape[:b]), prod(y.shape[b:])]
   *     out = X @ Y, with shape x.shape[:a] + y.shape[b:]
   *
   * An inner size of 0 gives zeros.
   */
  async matmul_with_flatten(x: TensorLike, y: TensorLike, options: OperatorOptions & { x_num_col_dims?: Int, y_num_col_dims?: Int } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("matmul_with_flatten", { x, y }, options)).out;
  }

  /**
   * The gradients of `matmul_with_flatten`, which Paddle calls `mul_grad`.
   *
   * With `X`, `Y` and `G` the flattened `x`, `y` and `out_grad`: `x_grad = G @ Y.T` and `y_grad = X.T @ G`, each in the
   * shape of its operand.
   */
  async matmul_with_flatten_grad(x: TensorLike, y: TensorLike, out_grad: TensorLike, options: OperatorOptions & { x_num_col_dims?: Int, y_num_col_dims?: Int, outputs?: readonly ("x_grad" | "y_grad")[] } = {}): Promise<{ x_grad: Tensor, y_grad: Tensor }> {
    return this.#call<{ x_grad: Tensor, y_grad: Tensor }>("matmul_with_flatten_grad", { x, y, out_grad }, options);
  }

  /**
   * The largest value of each window, at any rank, and its flat index in `x`.
   *
   * `x` is `[batch, channels, ...]`, with one or more axes after those two. Along each, tap `j < ksize` of window `o` reads
   * `o * stride - before + j * dilation`. `paddings` has one entry for each axis, or two: before and after. "SAME" pads
   * instead so that an extent `n` becomes `ceil(n / stride)`, with the odd element after, and "SAME_LOWER" puts it before.
   * `ceil_mode` rounds the number of windows up, but none may start past the last element.
   *
   * Padding is ignored. Of equal values the first wins, and a NaN beats every number. A window that holds only padding gives
   * minus infinity or the lowest integer, and the index -1.
   */
  async max_pool(x: TensorLike, options: OperatorOptions & { strides?: readonly Int[], paddings?: readonly Int[], dilations?: readonly Int[], padding_algorithm?: "EXPLICIT" | "SAME" | "SAME_LOWER", ksize: readonly Int[], ceil_mode?: boolean, outputs?: readonly ("out" | "indices")[] }): Promise<{ out: Tensor, indices: Tensor }> {
    return this.#call<{ out: Tensor, indices: Tensor }>("max_pool", { x }, options);
  }

  /**
   * `max(x, y)`, with broadcasting.
   *
   * It is NaN if either is, and +0 is larger than -0.
   */
  async maximum(x: TensorLike, y: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("maximum", { x, y }, options)).out;
  }

  /**
   * `min(x, y)`, with broadcasting.
   *
   * It is NaN if either is, and -0 is smaller than +0.
   */
  async minimum(x: TensorLike, y: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("minimum", { x, y }, options)).out;
  }

  /**
   * The remainder of `x / y`, with broadcasting.
   *
   * It has the sign of `y`, as Python's `%` has. Under `truncate` it has the sign of `x`, as C's `%` and `fmod` have.
   * Division by zero gives NaN, or for integers 0.
   */
  async mod(x: TensorLike, y: TensorLike, options: OperatorOptions & { truncate?: boolean } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("mod", { x, y }, options)).out;
  }

  /**
   * `x * y` element by element, with broadcasting.
   *
   * Integers wrap. Paddle's `mul` is a matrix product: see `matmul_with_flatten`.
   */
  async mul(x: TensorLike, y: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("mul", { x, y }, options)).out;
  }

  /**
   * `x * var_attr`, for a number `var_attr`.
   *
   * The factor is rounded to the working type, never to 16 bits. For integers it must be whole; it may be negative or
   * wider than the dtype, and the exact product wraps.
   */
  async muls(x: TensorLike, options: OperatorOptions & { var_attr?: Int } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("muls", { x }, options)).out;
  }

  /**
   * `-x`.
   *
   * The sign of a float zero flips. Unsigned integers and the lowest signed one wrap.
   */
  async neg(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("neg", { x }, options)).out;
  }

  /**
   * The best boxes of each class, without those that overlap a better one.
   *
   * `boxes` is `[batch, n, 4]` and `scores` is `[batch, classes, n]`. A box is two opposite corners, or under `centered`
   * its centre and its sides. For each image and class, the boxes that score above `score_threshold` are tried from the
   * best down, the earlier of equals first, until `limit` are chosen. A box is passed over if its intersection with a
   * chosen one, over their union, exceeds `iou_threshold`. All this is computed in the working type.
   *
   * The first `found` rows of `indices` are the `[image, class, box]` that were chosen, and its other rows are -1.
   */
  async non_max_suppression(boxes: TensorLike, scores: TensorLike, options: OperatorOptions & { limit: Int, iou_threshold?: number, score_threshold?: number, centered?: boolean, outputs?: readonly ("indices" | "found")[] }): Promise<{ indices: Tensor, found: Tensor }> {
    return this.#call<{ indices: Tensor, found: Tensor }>("non_max_suppression", { boxes, scores }, options);
  }

  /**
   * The places of the first `count` elements of `x` that are not zero, in C order, as `[rank, count]`.
   *
   * If `x` has fewer, the remaining columns are -1. NaN counts as not zero. To get all in a program, feed `count` with
   * their number.
   */
  async nonzero(x: TensorLike, options: OperatorOptions & { count: Int }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("nonzero", { x }, options)).out;
  }

  /**
   * `x != y`, with broadcasting.
   *
   * It is true if either is NaN. -0 equals 0, and integers compare exactly.
   */
  async not_equal(x: TensorLike, y: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("not_equal", { x, y }, options)).out;
  }

  /**
   * A tensor of any rank, padded along `axes`, or along all axes if none are listed.
   *
   * `pads` has the amount before each of those axes, and then the amount after each, as in ONNX. A negative amount
   * removes elements, which the padding then does not copy. Padded by 2 and 2, `a b c` becomes:
   *
   *     constant:  v v a b c v v    where v is the one element of value, or 0
   *     reflect:   c b a b c b a    it may turn several times
   *     edge:      a a a b c c c
   *     wrap:      b c a b c a b    it may wrap several times
   */
  async pad(x: TensorLike, options: OperatorOptions & { value?: TensorLike, pads: readonly Int[], axes?: readonly Int[], mode?: "constant" | "reflect" | "edge" | "wrap" }): Promise<Tensor> {
    const { value, ...rest } = options;
    return (await this.#call<{ out: Tensor }>("pad", { x, value }, rest)).out;
  }

  /**
   * A batch of images padded by `[top, bottom, left, right]`.
   *
   * Padded by 2 and 2, `a b c` becomes:
   *
   *     constant:  v v a b c v v    where v is pad_value, converted as by cast
   *     reflect:   c b a b c b a    the padding must be less than the extent
   *     edge:      a a a b c c c
   */
  async pad2d(x: TensorLike, options: OperatorOptions & { paddings: readonly Int[], mode?: "constant" | "reflect" | "edge", pad_value?: number, data_format?: "NCHW" | "NHWC" }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("pad2d", { x }, options)).out;
  }

  /**
   * A batch of volumes padded by `[left, right, top, bottom, front, back]`: width first, unlike in `pad2d`.
   *
   * Padded by 2 and 2, `a b c` becomes:
   *
   *     constant:   v v a b c v v    where v is value, converted as by cast
   *     reflect:    c b a b c b a    the padding must be less than the extent
   *     replicate:  a a a b c c c
   *     circular:   b c a b c a b    it may wrap several times
   */
  async pad3d(x: TensorLike, options: OperatorOptions & { paddings: readonly Int[], mode?: "constant" | "reflect" | "replicate" | "circular", value?: number, data_format?: "NCDHW" | "NDHWC" }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("pad3d", { x }, options)).out;
  }

  /**
   * The largest value, or the average, of each window of a batch of images.
   *
   * Along an axis of extent `n`, window `o` covers `lo:hi` and counts as `c` elements, by the first rule that applies:
   *
   *     global_pooling:  lo = 0                       hi = n                          c = n
   *     adaptive:        lo = floor(o * n / ksize)    hi = ceil((o + 1) * n / ksize)  c = hi - lo
   *     otherwise:       lo = max(start, 0)           hi = min(start + ksize, n)      start = o * stride - before
   *                      c = hi - lo if exclusive, and otherwise min(start + ksize, n + before) - start
   *
   * "avg" divides a window's sum by the product of its two `c`. As in Paddle, the last `c` is limited by the padding
   * before the axis, so it equals PyTorch's `count_include_pad` only for even padding. "max" ignores padding and keeps
   * NaN. Padding is as in `conv2d`, and `ceil_mode` rounds the number of windows up. Each window must hold an element.
   */
  async pool2d(x: TensorLike, options: OperatorOptions & { strides?: readonly Int[], paddings?: readonly Int[], padding_algorithm?: "EXPLICIT" | "SAME" | "VALID", data_format?: "NCHW" | "NHWC", pooling_type: "max" | "avg", ksize: readonly Int[], ceil_mode?: boolean, exclusive?: boolean, adaptive?: boolean, global_pooling?: boolean }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("pool2d", { x }, options)).out;
  }

  /**
   * The gradient of `pool2d`.
   *
   *     avg:  x_grad[i] += out_grad[o] / (c_h * c_w)    for each element i of window o
   *     max:  x_grad[i] += out_grad[o]                  for the first largest element i of window o
   *
   * First means row by row, from the left, so ties are not shared; NaN counts as largest. The values of `out` are not
   * read. The attributes are those of `pool2d`.
   */
  async pool2d_grad(x: TensorLike, out: TensorLike, out_grad: TensorLike, options: OperatorOptions & { strides?: readonly Int[], paddings?: readonly Int[], padding_algorithm?: "EXPLICIT" | "SAME" | "VALID", data_format?: "NCHW" | "NHWC", pooling_type: "max" | "avg", ksize: readonly Int[], ceil_mode?: boolean, exclusive?: boolean, adaptive?: boolean, global_pooling?: boolean }): Promise<Tensor> {
    return (await this.#call<{ x_grad: Tensor }>("pool2d_grad", { x, out, out_grad }, options)).x_grad;
  }

  /**
   * `x` to the power `y`, with broadcasting.
   *
   * Floats follow C: a negative `x` with a fractional `y` gives NaN, and a `y` of 0 gives 1 even for NaN. Integers are
   * exact and wrap. With a negative `y` they are truncated toward zero, and 0 gives 0.
   */
  async pow(x: TensorLike, y: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("pow", { x, y }, options)).out;
  }

  /**
   * The anchor boxes of an SSD detector, for each cell of a feature map `[N, C, H, W]` over an image.
   *
   * Only the shapes of the inputs are read. The ratios are 1, then each new one of `aspect_ratios`, followed by its
   * inverse under `flip`. For each `m = min_sizes[i]` a cell has a box `m * sqrt(q)` wide and `m / sqrt(q)` high for
   * each ratio `q`, and a square of side `sqrt(m * max_sizes[i])`: last, or second under `min_max_aspect_ratios_order`.
   *
   *     cx = (w + offset) * step_w    cy = (h + offset) * step_h
   *     box = [(cx - width / 2) / IW, (cy - height / 2) / IH, (cx + width / 2) / IW, (cy + height / 2) / IH]
   *
   * If either step is 0, both are the image's size `IW`, `IH` over the map's. `clip` clamps to [0, 1]. Both outputs are
   * `[H, W, boxes per cell, 4]`, and `variances` repeats the attribute.
   */
  async prior_box(input: TensorLike, image: TensorLike, options: OperatorOptions & { min_sizes: readonly number[], max_sizes?: readonly number[], aspect_ratios?: readonly number[], variances: readonly number[], flip?: boolean, clip?: boolean, step_w?: number, step_h?: number, offset?: number, min_max_aspect_ratios_order?: boolean, outputs?: readonly ("boxes" | "variances")[] }): Promise<{ boxes: Tensor, variances: Tensor }> {
    return this.#call<{ boxes: Tensor, variances: Tensor }>("prior_box", { input, image }, options);
  }

  /**
   * `x * input_scale + input_offset`, rounded to int8.
   *
   * The product and the sum are each rounded in the working type. Ties go to even, the result is clipped to
   * [-128, 127], and NaN gives 0. `input_offset` must fit in int32.
   */
  async quant(x: TensorLike, options: OperatorOptions & { input_scale?: Int, input_offset?: Int } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("quant", { x }, options)).out;
  }

  /**
   * `x / scale + offset`, rounded to int8.
   *
   * `scale` and `offset` broadcast to the shape of `x`; an absent or empty offset counts as 0. Unlike in ONNX, the
   * offset is added before rounding. Ties go to even, the result is clipped to [-128, 127], and NaN gives 0.
   */
  async quant_per_channel(x: TensorLike, scale: TensorLike, options: OperatorOptions & { offset?: TensorLike } = {}): Promise<Tensor> {
    const { offset, ...rest } = options;
    return (await this.#call<{ out: Tensor }>("quant_per_channel", { x, scale, offset }, rest)).out;
  }

  /**
   * `x / scale`, rounded to a small dtype and moved by a zero point, as in ONNX.
   *
   *     to integers:  clip(round(x / scale) + zero_point)
   *     to floats:    cast(x / scale + zero_point)
   *
   * `scale` is one number, or a vector along `axis`. With `block_size` it has the shape of `x`, but with one value for
   * each block along `axis`. `zero_point` has the shape of `scale`. The result has the dtype `out_dtype`, or else that
   * of `zero_point`, or else uint8.
   *
   * The division is in the working type, and ties go to even. To an integer, NaN gives 0. `saturate` is as in `cast`.
   */
  async quantize_linear(x: TensorLike, scale: TensorLike, options: OperatorOptions & { zero_point?: TensorLike, axis?: Int, block_size?: Int, out_dtype?: DType, saturate?: boolean } = {}): Promise<Tensor> {
    const { zero_point, ...rest } = options;
    return (await this.#call<{ out: Tensor }>("quantize_linear", { x, scale, zero_point }, rest)).out;
  }

  /**
   * Random numbers from the normal distribution with this `mean` and the standard deviation `scale`.
   *
   * The same `seed` always gives the same values, so a program that is run twice repeats itself. They come from the
   * 64-bit words of the PCG64 generator, seeded as by NumPy: each word gives `u = (word >> 11) / 2^53`.
   * Each result takes two, and is `mean + scale * sqrt(-2 * log(1 - u1)) * cos(2 * pi * u2)`.
   */
  async random_normal(options: OperatorOptions & { shape: readonly Int[], mean?: number, scale?: number, seed?: Int, out_dtype?: DType }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("random_normal", {  }, options)).out;
  }

  /**
   * Random numbers spread evenly from `low` to `high`.
   *
   * The same `seed` always gives the same values, so a program that is run twice repeats itself. They come from the
   * 64-bit words of the PCG64 generator, seeded as by NumPy: each word gives `u = (word >> 11) / 2^53`. The result is `low + (high - low) * u`.
   */
  async random_uniform(options: OperatorOptions & { shape: readonly Int[], low?: number, high?: number, seed?: Int, out_dtype?: DType }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("random_uniform", {  }, options)).out;
  }

  /**
   * `x / y`, with broadcasting.
   *
   * It is a true division, never a product with a reciprocal. Division by zero gives an infinity or NaN.
   */
  async realdiv(x: TensorLike, y: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("realdiv", { x, y }, options)).out;
  }

  /**
   * `max(x)` over the axes in `dim`, which are chosen as in `reduce_sum`.
   *
   * A NaN makes its result NaN. A reduced axis may not be empty. Between -0 and 0 either may win.
   */
  async reduce_max(x: TensorLike, options: OperatorOptions & { dim?: readonly Int[], keep_dim?: boolean, reduce_all?: boolean } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("reduce_max", { x }, options)).out;
  }

  /**
   * `sum(x) / count` over the axes in `dim`, which are chosen as in `reduce_sum`.
   *
   * The mean of integers is exact, then truncated toward zero. The mean of nothing is NaN, or for integers an error.
   */
  async reduce_mean(x: TensorLike, options: OperatorOptions & { dim?: readonly Int[], keep_dim?: boolean, reduce_all?: boolean } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("reduce_mean", { x }, options)).out;
  }

  /**
   * The gradient of `reduce_mean`: `out_grad / count`, repeated along the reduced axes.
   *
   * Only the shape and dtype of `x` are read.
   */
  async reduce_mean_grad(x: TensorLike, out_grad: TensorLike, options: OperatorOptions & { dim?: readonly Int[], keep_dim?: boolean, reduce_all?: boolean } = {}): Promise<Tensor> {
    return (await this.#call<{ x_grad: Tensor }>("reduce_mean_grad", { x, out_grad }, options)).x_grad;
  }

  /**
   * `min(x)` over the axes in `dim`, which are chosen as in `reduce_sum`.
   *
   * A NaN makes its result NaN. A reduced axis may not be empty. Between -0 and 0 either may win.
   */
  async reduce_min(x: TensorLike, options: OperatorOptions & { dim?: readonly Int[], keep_dim?: boolean, reduce_all?: boolean } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("reduce_min", { x }, options)).out;
  }

  /**
   * The product of `x` over the axes in `dim`, which are chosen as in `reduce_sum`.
   *
   * Integers wrap, and an empty product is 1.
   */
  async reduce_prod(x: TensorLike, options: OperatorOptions & { dim?: readonly Int[], keep_dim?: boolean, reduce_all?: boolean } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("reduce_prod", { x }, options)).out;
  }

  /**
   * The sum of `x` over the axes in `dim`.
   *
   * The default reduces axis 0 only. `reduce_all`, or an empty `dim`, reduces every axis. Reduced axes vanish, or stay
   * with size 1 under `keep_dim`.
   *
   * Each element is cast to `out_dtype` before it is added. Without one, bool and int32 are summed as int64, and other
   * dtypes as themselves. Integers wrap, and an empty sum is 0.
   */
  async reduce_sum(x: TensorLike, options: OperatorOptions & { dim?: readonly Int[], keep_dim?: boolean, reduce_all?: boolean, out_dtype?: DType } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("reduce_sum", { x }, options)).out;
  }

  /**
   * The gradient of `reduce_sum`: `out_grad` repeated along the reduced axes.
   *
   * Only the shape and dtype of `x` are read. With `out_dtype`, `out_grad` has that dtype and is cast to that of `x`.
   */
  async reduce_sum_grad(x: TensorLike, out_grad: TensorLike, options: OperatorOptions & { dim?: readonly Int[], keep_dim?: boolean, reduce_all?: boolean, out_dtype?: DType } = {}): Promise<Tensor> {
    return (await this.#call<{ x_grad: Tensor }>("reduce_sum_grad", { x, out_grad }, options)).x_grad;
  }

  /**
   * `max(x, 0)`.
   *
   * NaN stays NaN, and -0 becomes +0.
   */
  async relu(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("relu", { x }, options)).out;
  }

  /**
   * The gradient of `relu`: `out_grad` where `out > 0`, and otherwise +0.
   *
   * `out` is the forward result. Where it is NaN, the gradient is 0.
   */
  async relu_grad(out: TensorLike, out_grad: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ x_grad: Tensor }>("relu_grad", { out, out_grad }, options)).x_grad;
  }

  /**
   * `x` in the memory format `format`, or plain if none is given.
   *
   * `out[i] = x[i]` at every logical index, and padding is zero. A sparse format keeps the elements that are not equal
   * to zero, so it loses the sign of -0.
   */
  async reorder(x: TensorLike, options: OperatorOptions & { format?: string } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("reorder", { x }, options)).out;
  }

  /**
   * `x` with its elements, in C order, given the shape `shape`.
   *
   * One entry may be -1, which stands for whatever is left. A 0 copies the size of `x` at that position, unless `x` is
   * empty, when it is a plain 0 and may not stand beside a -1. `allowzero` settles this as ONNX does, whether `x` is
   * empty or not: under 0 a 0 always copies, and under 1 it never does.
   */
  async reshape(x: TensorLike, options: OperatorOptions & { shape: readonly Int[], allowzero?: Int }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("reshape", { x }, options)).out;
  }

  /**
   * `x` with its elements, in C order, given the shape `shape`.
   *
   * One entry may be -1, which stands for whatever is left. A 0 copies the size of `x` at that position, unless `x` is
   * empty, when it is a plain 0 and may not stand beside a -1. `allowzero` settles this as ONNX does, whether `x` is
   * empty or not: under 0 a 0 always copies, and under 1 it never does.
   *
   * The second output, `xshape`, is empty and has the shape `[0, *x.shape]`, for the gradient to read.
   */
  async reshape2(x: TensorLike, options: OperatorOptions & { shape: readonly Int[], allowzero?: Int, outputs?: readonly ("out" | "xshape")[] }): Promise<{ out: Tensor, xshape: Tensor }> {
    return this.#call<{ out: Tensor, xshape: Tensor }>("reshape2", { x }, options);
  }

  /**
   * The gradient of `reshape2`: `out_grad` given the shape `xshape.shape[1:]`.
   *
   * `shape` is ignored.
   */
  async reshape2_grad(xshape: TensorLike, out_grad: TensorLike, options: OperatorOptions & { shape?: readonly Int[] } = {}): Promise<Tensor> {
    return (await this.#call<{ x_grad: Tensor }>("reshape2_grad", { xshape, out_grad }, options)).x_grad;
  }

  /**
   * The gradient of `reshape`: `out_grad` given the shape `x.shape`.
   *
   * `shape` is ignored.
   */
  async reshape_grad(x: TensorLike, out_grad: TensorLike, options: OperatorOptions & { shape?: readonly Int[] } = {}): Promise<Tensor> {
    return (await this.#call<{ x_grad: Tensor }>("reshape_grad", { x, out_grad }, options)).x_grad;
  }

  /**
   * `x` resampled along `axes`, or along all axes if none are listed, as by ONNX's Resize.
   *
   * Give either `sizes`, or `scales`, under which an extent `n` becomes `m = floor(n * scale)`, multiplied in float32.
   * With `sizes` the scale is `m / n`, unless `aspect` asks for one scale for all axes: the smallest of those under
   * "not_larger", or the largest under "not_smaller". `coordinates` says where in `x` element `i` of the result lies:
   *
   *     half_pixel:            (i + 0.5) / scale - 0.5
   *     half_pixel_symmetric:  the same, plus (n - m / scale) / 2
   *     pytorch_half_pixel:    as half_pixel, but 0 if m is 1
   *     align_corners:         i * (n - 1) / (m - 1), or 0 if m is 1
   *     asymmetric:            i / scale
   *     tf_crop_and_resize:    (start + (end - start) * i / (m - 1)) * (n - 1), with i / (m - 1) = 0.5 if m is 1
   *
   * For the last, `roi` has the `start` of each axis and then the `end` of each, and a place outside `x` gives `fill`.
   *
   * "nearest" takes any dtype. It finds the place in float32, as ONNX Runtime does, and rounds it by `rounding`.
   * "linear" and "cubic" take floats, and weigh 2 or 4 neighbours along each axis; `cubic_a` is Keys' coefficient. A
   * neighbour outside `x` repeats the edge, or is left out under `exclude_outside`. `antialias` widens the filter by
   * `1 / scale` along an axis that shrinks.
   */
  async resize(x: TensorLike, options: OperatorOptions & { sizes?: readonly Int[], scales?: readonly number[], axes?: readonly Int[], mode?: "nearest" | "linear" | "cubic", coordinates?: "half_pixel" | "half_pixel_symmetric" | "pytorch_half_pixel" | "align_corners" | "asymmetric" | "tf_crop_and_resize", rounding?: "round_prefer_floor" | "round_prefer_ceil" | "floor" | "ceil", aspect?: "stretch" | "not_larger" | "not_smaller", antialias?: boolean, exclude_outside?: boolean, cubic_a?: number, roi?: readonly number[], fill?: number } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("resize", { x }, options)).out;
  }

  /**
   * `x / sqrt(mean(x^2) + epsilon) * scale`, with the mean taken over all axes from `begin_norm_axis` on.
   *
   * `scale` has the shape of those axes, or is flat. A kernel may round to the dtype of `x` before it scales, as Llama's
   * does, and still pass.
   */
  async rms_norm(x: TensorLike, options: OperatorOptions & { scale?: TensorLike, epsilon?: number, begin_norm_axis?: Int } = {}): Promise<Tensor> {
    const { scale, ...rest } = options;
    return (await this.#call<{ out: Tensor }>("rms_norm", { x, scale }, rest)).out;
  }

  /**
   * The gradients of `rms_norm`.
   *
   * With `n` the normalised `x`, `g = out_grad * scale`, and the means taken over each group:
   *
   *     x_grad = (g - n * mean(g * n)) / sqrt(mean(x^2) + epsilon)
   *     scale_grad = sum over the groups of out_grad * n
   *
   * `scale_grad` exists where `scale` is given, and has its dtype and shape.
   */
  async rms_norm_grad(x: TensorLike, out_grad: TensorLike, options: OperatorOptions & { scale?: TensorLike, epsilon?: number, begin_norm_axis?: Int, outputs?: readonly ("x_grad" | "scale_grad")[] } = {}): Promise<{ x_grad: Tensor, scale_grad?: Tensor }> {
    const { scale, ...rest } = options;
    return this.#call<{ x_grad: Tensor, scale_grad?: Tensor }>("rms_norm_grad", { x, out_grad, scale }, rest);
  }

  /**
   * A simple recurrent layer: at each step, `hidden = activation(x[t] + hidden @ weight^T)`.
   *
   * `x` is `[steps, batch, H]`, and already holds the inputs times their weights, plus the biases. `weight` is `[H, H]`.
   * `hidden` is `[batch, H]`, and starts as zeros if it is left out. `out` has it after every step, and `last_hidden`
   * after the last. Under `reverse` the steps run from the end.
   *
   * Row `b` takes only the steps before `lengths[b]`, and has zeros in `out` at the others. Unless `clip` is 0, an
   * activation's argument is first limited to that magnitude. A verdict follows the largest possible error from step to
   * step, so it says less of late steps than of early ones.
   */
  async rnn(x: TensorLike, weight: TensorLike, options: OperatorOptions & { hidden?: TensorLike, lengths?: TensorLike, activation?: "tanh" | "relu" | "sigmoid", reverse?: boolean, clip?: number, outputs?: readonly ("out" | "last_hidden")[] } = {}): Promise<{ out: Tensor, last_hidden: Tensor }> {
    const { hidden, lengths, ...rest } = options;
    return this.#call<{ out: Tensor, last_hidden: Tensor }>("rnn", { x, weight, hidden, lengths }, rest);
  }

  /**
   * Each box of the images `x`, pooled into `output_size` bins, as in Mask R-CNN.
   *
   * `x` is `[batch, channels, H, W]`. Box `i` is `[x1, y1, x2, y2]` in the image `batch_index[i]`, and is first scaled
   * by `spatial_scale`. Under `aligned` it is then moved by -0.5, and otherwise its sides are at least 1. A box may be
   * at most four times as large as the image.
   *
   * Along each axis a bin is read at `sampling_ratio` evenly spaced points, or if that is 0 at `ceil(its side)`, by
   * linear interpolation. A point more than one element outside the image gives 0. "avg" is the mean of the points.
   * "max" is, as in ONNX, the largest of their weighted neighbours.
   */
  async roi_align(x: TensorLike, boxes: TensorLike, batch_index: TensorLike, options: OperatorOptions & { output_size: readonly Int[], spatial_scale?: number, sampling_ratio?: Int, aligned?: boolean, mode?: "avg" | "max" }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("roi_align", { x, boxes, batch_index }, options)).out;
  }

  /**
   * Turn pairs of each head's elements by angles that depend on the token's position, as in ONNX.
   *
   *     (a, b) becomes (a * cos - b * sin, a * sin + b * cos)
   *
   * `x` is `[B, H, L, D]`. Its first `R = rotary_dim` elements turn, or all `D` if that is 0, and the rest are copied.
   * Pair `i` is the elements `(i, i + R/2)`, or `(2i, 2i + 1)` if `interleaved`.
   *
   * `cos` and `sin` are `[B, L, R/2]`. With `positions` `[B, L]`, they are tables `[places, R/2]` in which each token
   * looks up its row. Either way `B` may be 1, or left out.
   */
  async rotary_embedding(x: TensorLike, cos: TensorLike, sin: TensorLike, options: OperatorOptions & { positions?: TensorLike, interleaved?: boolean, rotary_dim?: Int } = {}): Promise<Tensor> {
    const { positions, ...rest } = options;
    return (await this.#call<{ out: Tensor }>("rotary_embedding", { x, cos, sin, positions }, rest)).out;
  }

  /**
   * `x` rounded to the nearest whole number, with ties to the even one.
   *
   * The result is still a float. It keeps the sign of `x`, also when it is zero.
   */
  async round(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("round", { x }, options)).out;
  }

  /**
   * The matrix product of quantised factors, which may differ in dtype.
   *
   *     out = global_scale * (x * x_scale) @ ((y - y_zero_point) * y_scale) + bias
   *
   * `x` is `[..., M, K]`. `y` is `[..., K, N]`, or `[..., N, K]` with `transpose_y`. Leading axes broadcast, and so does
   * `bias`. `x_block` and `y_block` give sizes for the last axes of a factor as it is stored, and each scale or zero
   * point then serves one such block. Without a block they broadcast to their factor.
   *
   * This covers FP8, MX and NVFP4 products, 8-bit and 4-bit weights, and 16-bit factors with a float32 result.
   */
  async scaled_matmul(x: TensorLike, y: TensorLike, options: OperatorOptions & { x_scale?: TensorLike, y_scale?: TensorLike, y_zero_point?: TensorLike, global_scale?: TensorLike, bias?: TensorLike, x_block?: readonly Int[], y_block?: readonly Int[], transpose_y?: boolean, out_dtype?: DType } = {}): Promise<Tensor> {
    const { x_scale, y_scale, y_zero_point, global_scale, bias, ...rest } = options;
    return (await this.#call<{ out: Tensor }>("scaled_matmul", { x, y, x_scale, y_scale, y_zero_point, global_scale, bias }, rest)).out;
  }

  /**
   * `x` with `updates` written where `gather_elements` would read: `out[a, index[a, i]] = updates[a, i]`.
   *
   * With the `reduction` "none" an update replaces the element, and where two meet the later one wins. With another it is
   * added to the element, multiplied with it or compared with it, and a NaN stays. Integers wrap.
   */
  async scatter_elements(x: TensorLike, index: TensorLike, updates: TensorLike, options: OperatorOptions & { axis?: Int, reduction?: "none" | "add" | "mul" | "max" | "min" } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("scatter_elements", { x, index, updates }, options)).out;
  }

  /**
   * `x` with `updates` written where `gather_nd` would read: `out[index[i, 0], index[i, 1], ...] = updates[i]`.
   *
   * With the `reduction` "none" an update replaces the element, and where two meet the later one wins. With another it is
   * added to the element, multiplied with it or compared with it, and a NaN stays. Integers wrap.
   */
  async scatter_nd(x: TensorLike, index: TensorLike, updates: TensorLike, options: OperatorOptions & { reduction?: "none" | "add" | "mul" | "max" | "min" } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("scatter_nd", { x, index, updates }, options)).out;
  }

  /**
   * `x1` where `condition` holds, and otherwise `x2`.
   *
   * All three broadcast together, so a vector of conditions runs along the last axis. Values are copied bit for bit.
   */
  async select_v2(condition: TensorLike, x1: TensorLike, x2: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ y: Tensor }>("select_v2", { condition, x1, x2 }, options)).y;
  }

  /**
   * `param - learning_rate * grad`: one step of gradient descent.
   *
   * With `grad_rows` the gradient is sparse: row `grad_rows[i]` loses `learning_rate * grad[i]`, repeated rows add up,
   * and the result is rounded once. With `multi_precision` the step is applied to `master_param` in place of `param`,
   * giving `master_param_out`, and `param_out` is that rounded to the dtype of `param`.
   */
  async sgd(param: TensorLike, grad: TensorLike, learning_rate: TensorLike, options: OperatorOptions & { grad_rows?: TensorLike, master_param?: TensorLike, multi_precision?: boolean, outputs?: readonly ("param_out" | "master_param_out")[] } = {}): Promise<{ param_out: Tensor, master_param_out?: Tensor }> {
    const { grad_rows, master_param, ...rest } = options;
    return this.#call<{ param_out: Tensor, master_param_out?: Tensor }>("sgd", { param, grad, learning_rate, grad_rows, master_param }, rest);
  }

  /**
   * `x.shape[start:end]`, as a vector.
   *
   * In a program it reads no data, and its result can feed another node's attribute.
   */
  async shape(x: TensorLike, options: OperatorOptions & { start?: Int, end?: Int } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("shape", { x }, options)).out;
  }

  /**
   * `x << y`, with broadcasting.
   *
   * Bits that leave the dtype are lost. A `y` that is negative, or not below the dtype's width, shifts all bits out.
   */
  async shift_left(x: TensorLike, y: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("shift_left", { x, y }, options)).out;
  }

  /**
   * `x >> y`, with broadcasting.
   *
   * A signed integer keeps its sign, so the result is rounded down. A `y` that is negative, or not below the dtype's
   * width, shifts all bits out.
   */
  async shift_right(x: TensorLike, y: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("shift_right", { x, y }, options)).out;
  }

  /**
   * `1 / (1 + exp(-x))`.
   */
  async sigmoid(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("sigmoid", { x }, options)).out;
  }

  /**
   * -1, 0 or 1, as `x` is negative, zero or positive.
   *
   * NaN stays NaN.
   */
  async sign(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("sign", { x }, options)).out;
  }

  /**
   * `x / (1 + exp(-x))`, also called swish.
   *
   * Minus infinity gives NaN, as in PyTorch.
   */
  async silu(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("silu", { x }, options)).out;
  }

  /**
   * The gradient of `silu`: `out_grad * s * (1 + x * (1 - s))`, where `s = sigmoid(x)`.
   *
   * An infinite `x` gives NaN, as in PyTorch.
   */
  async silu_grad(x: TensorLike, out_grad: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ x_grad: Tensor }>("silu_grad", { x, out_grad }, options)).x_grad;
  }

  /**
   * The sine of `x` in radians.
   *
   * It is within 4 epsilons of the true value (1 for 16-bit floats) for every finite input. An infinity gives NaN.
   */
  async sin(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("sin", { x }, options)).out;
  }

  /**
   * The hyperbolic sine of `x`.
   *
   * Overflow gives an infinity.
   */
  async sinh(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("sinh", { x }, options)).out;
  }

  /**
   * `input[starts[i]:ends[i]]` along each `axes[i]`, with bounds read as Python reads them.
   *
   * The axes in `decrease_axis` must then have size 1, and are removed. `infer_flags` is ignored.
   */
  async slice(input: TensorLike, options: OperatorOptions & { axes: readonly Int[], starts?: readonly Int[], ends?: readonly Int[], decrease_axis?: readonly Int[], infer_flags?: readonly Int[] }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("slice", { input }, options)).out;
  }

  /**
   * The gradient of `slice`: zeros shaped like `input`, with `out_grad` in the sliced region.
   *
   * Only the shape and dtype of `input` are read.
   */
  async slice_grad(input: TensorLike, out_grad: TensorLike, options: OperatorOptions & { axes: readonly Int[], starts?: readonly Int[], ends?: readonly Int[], decrease_axis?: readonly Int[], infer_flags?: readonly Int[] }): Promise<Tensor> {
    return (await this.#call<{ input_grad: Tensor }>("slice_grad", { input, out_grad }, options)).input_grad;
  }

  /**
   * `exp(x - max(x)) / sum(exp(x - max(x)))` along `axis`.
   *
   * Minus infinity gives 0, so it serves as a mask. A row that holds NaN or plus infinity, or only minus infinity, is
   * NaN throughout.
   */
  async softmax(x: TensorLike, options: OperatorOptions & { axis?: Int } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("softmax", { x }, options)).out;
  }

  /**
   * The gradient of `softmax`: `out * (out_grad - sum(out * out_grad))` along `axis`.
   *
   * `out` is the forward result.
   */
  async softmax_grad(out: TensorLike, out_grad: TensorLike, options: OperatorOptions & { axis?: Int } = {}): Promise<Tensor> {
    return (await this.#call<{ x_grad: Tensor }>("softmax_grad", { out, out_grad }, options)).x_grad;
  }

  /**
   * The softmax of `logits`, and each row's `loss = -log(softmax[label])`.
   *
   * For logits `[N, C]`, `label` is `[N]` or `[N, 1]` and `loss` is `[N, 1]`. The loss is found from the logits, so it
   * stays finite where the softmax underflows. A row labelled `ignore_index` has loss 0; any other label outside
   * `[0, C)` is an error.
   */
  async softmax_with_cross_entropy(logits: TensorLike, label: TensorLike, options: OperatorOptions & { axis?: Int, ignore_index?: Int, outputs?: readonly ("softmax" | "loss")[] } = {}): Promise<{ softmax: Tensor, loss: Tensor }> {
    return this.#call<{ softmax: Tensor, loss: Tensor }>("softmax_with_cross_entropy", { logits, label }, options);
  }

  /**
   * The gradient of `softmax_with_cross_entropy`: `(softmax - one_hot(label)) * loss_grad`.
   *
   * `softmax` is the forward result. `label` and `loss_grad` are each `[N]` or `[N, 1]`. A row labelled `ignore_index`
   * gets zeros.
   */
  async softmax_with_cross_entropy_grad(label: TensorLike, softmax: TensorLike, loss_grad: TensorLike, options: OperatorOptions & { axis?: Int, ignore_index?: Int } = {}): Promise<Tensor> {
    return (await this.#call<{ logits_grad: Tensor }>("softmax_with_cross_entropy_grad", { label, softmax, loss_grad }, options)).logits_grad;
  }

  /**
   * `x` cut along `axis` into a list of consecutive pieces.
   *
   * `sections` gives their sizes, of which one may be -1 for a remainder of at least 1. Without `sections` there are
   * `num` equal pieces.
   */
  async split(x: TensorLike, options: OperatorOptions & { axis?: Int, num?: Int, sections?: readonly Int[] } = {}): Promise<Tensor[]> {
    return (await this.#call<{ out: Tensor[] }>("split", { x }, options)).out;
  }

  /**
   * The square root of `x`.
   *
   * A negative number gives NaN, and -0 gives -0.
   */
  async sqrt(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("sqrt", { x }, options)).out;
  }

  /**
   * `x` without its axes of size 1: those listed in `axes`, or all if none are.
   *
   * A listed axis of another size is kept, without an error.
   */
  async squeeze(x: TensorLike, options: OperatorOptions & { axes?: readonly Int[] } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("squeeze", { x }, options)).out;
  }

  /**
   * `x` without its axes of size 1: those listed in `axes`, or all if none are.
   *
   * A listed axis of another size is kept, without an error.
   *
   * The second output, `xshape`, is empty and has the shape `[0, *x.shape]`, for the gradient to read.
   */
  async squeeze2(x: TensorLike, options: OperatorOptions & { axes?: readonly Int[], outputs?: readonly ("out" | "xshape")[] } = {}): Promise<{ out: Tensor, xshape: Tensor }> {
    return this.#call<{ out: Tensor, xshape: Tensor }>("squeeze2", { x }, options);
  }

  /**
   * The gradient of `squeeze2`: `out_grad` given the shape `xshape.shape[1:]`.
   *
   * `axes` is ignored.
   */
  async squeeze2_grad(xshape: TensorLike, out_grad: TensorLike, options: OperatorOptions & { axes?: readonly Int[] } = {}): Promise<Tensor> {
    return (await this.#call<{ x_grad: Tensor }>("squeeze2_grad", { xshape, out_grad }, options)).x_grad;
  }

  /**
   * The gradient of `squeeze`: `out_grad` given the shape `x.shape`.
   *
   * `axes` is ignored.
   */
  async squeeze_grad(x: TensorLike, out_grad: TensorLike, options: OperatorOptions & { axes?: readonly Int[] } = {}): Promise<Tensor> {
    return (await this.#call<{ x_grad: Tensor }>("squeeze_grad", { x, out_grad }, options)).x_grad;
  }

  /**
   * `x[starts[i]:ends[i]:strides[i]]` along each `axes[i]`.
   *
   * Without `axes` the first axes are cut, and without `strides` each is 1. A negative bound counts from the end, and a
   * negative stride walks backward. As in ONNX, a bound outside the axis is moved to its edge, so a backward slice that
   * starts before the axis still holds the first element.
   */
  async strided_slice(x: TensorLike, options: OperatorOptions & { axes?: readonly Int[], starts: readonly Int[], ends: readonly Int[], strides?: readonly Int[] }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("strided_slice", { x }, options)).out;
  }

  /**
   * `x - y`, with broadcasting.
   *
   * Integers wrap.
   */
  async sub(x: TensorLike, y: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("sub", { x, y }, options)).out;
  }

  /**
   * `x[0] + x[1] + ...`, for a list of tensors of one shape.
   *
   * Nothing is broadcast or reduced: for that, see `add` and `reduce_sum`. Integers wrap.
   */
  async sum(x: readonly TensorLike[], options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("sum", { x }, options)).out;
  }

  /**
   * The tangent of `x` in radians.
   *
   * An infinity gives NaN.
   */
  async tan(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("tan", { x }, options)).out;
  }

  /**
   * The hyperbolic tangent of `x`.
   *
   * It is within 4 epsilons of the true value (1 for 16-bit floats).
   */
  async tanh(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("tanh", { x }, options)).out;
  }

  /**
   * Whole copies of `x` side by side, `repeats[i]` of them along axis `i`.
   */
  async tile(x: TensorLike, options: OperatorOptions & { repeats: readonly Int[] }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("tile", { x }, options)).out;
  }

  /**
   * The `k` largest elements of `x` along `axis`, largest first, and their indices.
   *
   * Without `largest` they are the `k` smallest, smallest first. Equal elements keep their order, and NaN counts as
   * larger than any number. With a `k` of the whole axis, this is a stable sort.
   */
  async top_k(x: TensorLike, options: OperatorOptions & { k: Int, axis?: Int, largest?: boolean, outputs?: readonly ("values" | "indices")[] }): Promise<{ values: Tensor, indices: Tensor }> {
    return this.#call<{ values: Tensor, indices: Tensor }>("top_k", { x }, options);
  }

  /**
   * `x` converted to `out_dtype`, exactly as by `cast`.
   *
   * Paddle gives this name to the casts that it inserts.
   */
  async transfer_dtype(x: TensorLike, options: OperatorOptions & { out_dtype: DType, in_dtype?: DType }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("transfer_dtype", { x }, options)).out;
  }

  /**
   * `x` with its axes in the order `perm`: `out.shape[i] = x.shape[perm[i]]`.
   *
   * Without `perm`, their order is reversed.
   */
  async transpose(x: TensorLike, options: OperatorOptions & { perm?: readonly Int[] } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("transpose", { x }, options)).out;
  }

  /**
   * A triangle of each matrix in `x`, with zeros elsewhere.
   *
   * Under `upper` it keeps the elements with `column - row >= k`, and otherwise those with `column - row <= k`.
   */
  async trilu(x: TensorLike, options: OperatorOptions & { k?: Int, upper?: boolean } = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("trilu", { x }, options)).out;
  }

  /**
   * `x` rounded toward zero to a whole number.
   *
   * The result is still a float. It keeps the sign of `x`, also when it is zero.
   */
  async trunc(x: TensorLike, options: OperatorOptions = {}): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("trunc", { x }, options)).out;
  }

  /**
   * `x` with new axes of size 1, which stand at the places `axes` in the result.
   */
  async unsqueeze(x: TensorLike, options: OperatorOptions & { axes: readonly Int[] }): Promise<Tensor> {
    return (await this.#call<{ out: Tensor }>("unsqueeze", { x }, options)).out;
  }
}
