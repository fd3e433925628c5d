import { inject } from "vitest";
import { Client, type Program, type Tensor, type TensorpostError } from "../src/index.js";

export const url = inject("url");
export const apiKey = inject("apiKey");
export const client = new Client(url, { apiKey });

export function floats(shape: number[], ...values: number[]): Tensor<"float32"> {
  return { dtype: "float32", shape, data: new Float32Array(values) };
}

/** Node and Chromium may share the server's store. */
export const freshName = () => `test-${crypto.randomUUID()}`;

export function failure(call: Promise<unknown>): Promise<TensorpostError> {
  return call.then(
    () => Promise.reject(new Error("the call succeeded")),
    (error) => error,
  );
}

/** `y = x * w`, and `total = before + y`. */
export const SCALING: Program = {
  placeholders: { x: { dtype: "float32", shape: ["n", 2] }, before: { dtype: "float32", shape: ["n", 2] } },
  constants: { w: new Float32Array([2, 3]) },
  nodes: [
    { op: "mul", inputs: { x: "x", y: "w" }, outputs: { out: "y" } },
    { op: "add", inputs: { x: "before", y: "y" }, outputs: { out: "total" } },
  ],
  outputs: ["y", "total"],
};
