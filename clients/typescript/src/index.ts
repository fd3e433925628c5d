export { Client } from "./client.js";
export type * from "./documents.js";
export * from "./errors.js";
export type { Ops } from "./generated-ops.js";
export type { Sequence } from "./sequence.js";
export type { DType, Inputs, Outputs, Ref, Tensor, TensorLike, TypedArray } from "./tensors.js";
export type { ClientOptions } from "./transport.js";
