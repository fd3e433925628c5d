// Tensors as callers give them, and as they come back.

import { invalid } from "./failures.js";
import { ARRAYS } from "./generated-dtypes.js";

export type DType = keyof typeof ARRAYS;
export type TypedArray = Tensor["data"];

/** Data in C order. A dtype that JavaScript lacks is held as its bits, and a 4-bit one two to a byte. */
export type Tensor<D extends DType = DType> = {
  [Each in D]: {
    dtype: Each;
    shape: number[];
    data: ReturnType<(typeof ARRAYS)[Each]["of"]>;
    format?: string;
    indices?: Tensor;
    pointers?: Tensor;
  };
}[D];

/** A tensor in the server's store. */
export interface Ref {
  ref: string;
  dtype?: DType;
  shape?: number[];
}

type Numbers = number | bigint | boolean | readonly Numbers[];

interface GivenTensor {
  dtype: DType | (string & {});
  shape?: readonly number[];
  data: ArrayBufferView | ArrayBuffer | Numbers;
  format?: string;
  indices?: TensorLike;
  pointers?: TensorLike;
}

/** A typed array alone is a vector. Bare numbers take their dtype from a placeholder, or from the other inputs. */
export type TensorLike = GivenTensor | Ref | ArrayBufferView | Numbers;
export type Inputs = Readonly<Record<string, TensorLike | readonly TensorLike[] | null | undefined>>;
export type Outputs = Record<string, Tensor>;

// Classes are told apart by name, which also works for the arrays of another frame or sandbox.
const classOf = (value: unknown) => Object.prototype.toString.call(value).slice(8, -1);
const DTYPES = Object.keys(ARRAYS) as DType[];
const OTHER_CLASSES: Record<string, DType> = { Float16Array: "float16", Uint8ClampedArray: "uint8" };
const RAW_CLASSES = ["Uint8Array", "DataView", "ArrayBuffer"];

/** The dtype that a typed array holds by nature: uint16 for a Uint16Array, although float16 is kept in one too. */
function dtypeOf(array: unknown): DType | undefined {
  const kind = classOf(array);
  return OTHER_CLASSES[kind] ?? DTYPES.find((dtype) => `${dtype}array` === kind.toLowerCase().replace("big", ""));
}

export function isBinary(value: unknown): value is ArrayBufferView | ArrayBuffer {
  return ArrayBuffer.isView(value) || classOf(value) === "ArrayBuffer";
}

export function bytesOf(data: ArrayBufferView | ArrayBuffer): Uint8Array {
  return ArrayBuffer.isView(data)
    ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
    : new Uint8Array(data);
}

export function mapValues<T>(object: object, change: (value: unknown, key: string) => T): Record<string, T> {
  const entries = object instanceof Map ? [...object] : Object.entries(object);
  return Object.fromEntries(entries.map(([key, value]) => [key, change(value, key)]));
}

/** Attributes, options and bare numbers, ready for msgpack. */
export function writePlain(value: unknown): unknown {
  if (typeof value === "number") {
    // The encoder would write a large integer as a float.
    return Number.isSafeInteger(value) && Math.abs(value) > 2 ** 31 ? BigInt(value) : value;
  }
  if (typeof value === "bigint" && (value < -(2n ** 63n) || value >= 2n ** 64n)) {
    throw invalid(`an integer must fit in 64 bits, but got ${value}.`);
  }
  if (Array.isArray(value) || ArrayBuffer.isView(value)) {
    return Array.from(value as Iterable<unknown>, writePlain);
  }
  return typeof value === "object" && value !== null ? mapValues(value, writePlain) : value;
}

export function writeTensors(inputs: Inputs, field: string): Record<string, unknown> {
  return mapValues(inputs, (value, name) => writeTensor(value, `${field}.${name}`));
}

/** One tensor, or a list of them, ready for msgpack. */
export function writeTensor(value: unknown, field: string): unknown {
  if (isBinary(value)) {
    if (!dtypeOf(value)) throw invalid("bytes need a dtype and a shape, as in {dtype, shape, data}.", field);
    return writeTensor({ dtype: dtypeOf(value), data: value }, field);
  }
  if (typeof value !== "object" || value === null) return writePlain(value);
  if (Array.isArray(value)) {
    return value.map((item, at) =>
      typeof item === "object" ? writeTensor(item, `${field}[${at}]`) : writePlain(item),
    );
  }
  if ("then" in value) throw invalid("expected a tensor, but got a promise. Await it first.", field);
  // A ref stands for whatever is stored now, which may have another shape by then.
  if ("ref" in value) return { ref: value.ref };
  const { data, indices, pointers, ...described } = value as GivenTensor;
  const positions = writeTensors({ indices, pointers }, field);
  if (!isBinary(data)) return { ...mapValues({ ...described, data }, writePlain), ...positions };
  checkClass(data, described.dtype, field);
  const isVector = described.shape === undefined && dtypeOf(data) === described.dtype;
  const shape = isVector ? [(data as TypedArray).length] : described.shape;
  return { ...mapValues({ ...described, shape }, writePlain), ...positions, data: bytesOf(data) };
}

/** The server sees only bytes, so it could not tell an Int32Array from the Float32Array that float32 needs. */
function checkClass(data: unknown, dtype: string, field: string): void {
  if (RAW_CLASSES.includes(classOf(data)) || dtypeOf(data) === dtype) return;
  if (!Object.hasOwn(ARRAYS, dtype)) {
    throw invalid(`unknown dtype ${JSON.stringify(dtype)}. Use one of: ${DTYPES.join(", ")}.`, field, "invalid_dtype");
  }
  const needed = ARRAYS[dtype as DType].name;
  if (classOf(data) !== needed) {
    const cure = "Convert it, or pass Array.from(data) for the server to convert.";
    throw invalid(`${dtype} is held in ${needed}, but data is ${classOf(data)}. ${cure}`, field, "invalid_data");
  }
}

/** A decoded reply, with typed arrays in its tensors, and with numbers for the integers that they hold exactly. */
export function readReply(value: unknown): unknown {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  if (Array.isArray(value)) return value.map(readReply);
  if (typeof value !== "object" || value === null || value instanceof Uint8Array) return value;
  const read = mapValues(value, readReply);
  if (!(read.data instanceof Uint8Array)) return read;
  const { pad: _, data, ...described } = read;
  // The copy is aligned, and has its buffer to itself, so it can be transferred to a worker.
  return { ...described, data: new (ARRAYS[read.dtype as DType] ?? Uint8Array)(data.slice().buffer) };
}
