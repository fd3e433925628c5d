// The options of calls, and the documents that the server takes and gives.

import type { DType, Inputs, Outputs, Tensor } from "./tensors.js";

export type Attrs = Readonly<Record<string, unknown>>;

export interface CallOptions {
  /** Aborts the call. The server then abandons its work. */
  signal?: AbortSignal;
}

export interface OperatorOptions extends CallOptions {
  backend?: string;
}

export interface RunOptions extends OperatorOptions {
  /** The outputs that are wanted, if not all are. */
  outputs?: readonly string[];
  /** For an output, the name to store it under. It then comes back as a `Ref`. */
  store?: Readonly<Record<string, string | readonly string[]>>;
}

export interface Conditional extends CallOptions {
  /** Go ahead only if this is the stored version. */
  ifMatch?: string;
}

export interface PutOptions extends Conditional {
  /** With "*", go ahead only if nothing has this name yet. */
  ifNoneMatch?: string;
}

export interface ProgramRunOptions extends RunOptions, Conditional {
  profile?: boolean;
}

export interface WarmOptions {
  /** Sizes of named dimensions to compile for at once, as in `[{length: 16}]`. */
  warm?: readonly Readonly<Record<string, number>>[];
}

export interface PutProgramOptions extends PutOptions, WarmOptions {
  /** The dimension along which runs that wait together are joined. */
  batch?: string;
  /** An ONNX model's data files, by the names that it gives them. */
  externalData?: Readonly<Record<string, Uint8Array | ArrayBuffer>>;
}

/** A tensor without its data. A size may be a name, or null if only a run can tell. */
export interface Spec {
  dtype: DType;
  shape: readonly (number | string | null)[];
}

export interface ProgramNode {
  op: string;
  inputs: Readonly<Record<string, string | readonly string[]>>;
  attrs?: Attrs;
  outputs: Readonly<Record<string, string | readonly string[]>>;
  name?: string;
  when?: string;
}

export interface Program {
  placeholders?: Readonly<Record<string, Spec>>;
  constants?: Inputs;
  nodes: readonly ProgramNode[];
  outputs: readonly string[];
}

/** The nodes that run as one kernel. */
export interface Step {
  nodes: number[];
  ops: string[];
  backend: string;
}

export interface StoredProgram {
  name: string;
  version: string;
  inputs: Record<string, Spec>;
  outputs: Record<string, Spec>;
  plan: Step[];
  batch?: string;
  memory: { bytes: number; limit: number; stays_ready: boolean };
  warnings: string[];
}

export interface Profile {
  steps: (Step & { ms: number; shapes: unknown })[];
  loading_ms: number;
  planning_ms: number;
  compiling_ms: number;
}

export interface ProgramResult<O = Outputs> {
  outputs: O;
  version?: string;
  profile?: Profile;
}

export interface Inference {
  outputs: Record<string, Spec | Spec[]>;
  backend: string;
  /** Why each back end before it would not run the call. */
  rejected: Record<string, string>;
}

export interface OperatorHeading {
  name: string;
  aliases: string[];
  summary: string;
}

export interface Port {
  name: string;
  kind: "required" | "optional" | "list";
  dtypes: DType[];
  formats: string[];
}

export interface Operator extends OperatorHeading {
  description: string;
  inputs: Port[];
  outputs: Port[];
  attrs: { name: string; type: string; default: unknown; required: boolean; choices?: string[] }[];
  signatures: { inputs: Record<string, DType>; attrs: Attrs; outputs: Record<string, DType> }[];
  kernels: { backend: string; available: boolean; dtypes: DType[] }[];
}

export interface Runtime {
  version: string;
  workers: number;
  threads: number;
  isa: string;
  limits: Record<string, number | null>;
  backends: { name: string; available: boolean; runtime: string; reason?: string }[];
}

/** The request's other keys, such as `precision`, `rtol` and `atol` for a verdict, or `seed` and `count` for cases. */
export interface JudgingOptions extends CallOptions {
  [key: string]: unknown;
}

export interface OutputVerdict {
  passed: boolean;
  mismatches: number;
  max_abs: number | null;
  max_ulp: number | null;
  worst: { index: number[]; got: number | bigint | boolean; wanted: number | bigint | boolean; bound: number }[];
  /** What the wrong elements have in common. */
  pattern: string | null;
  /** Faults other than wrong values, such as a wrong shape. */
  findings: string[];
}

export interface Verdict {
  passed: boolean;
  explanation: string;
  /** Why this verdict may prove little. */
  warnings: string[];
  outputs: Record<string, OutputVerdict>;
}

/** A test vector. It has `outputs`, or else `error` and the `reason` why it must be refused. */
export interface Case {
  name: string;
  inputs: Record<string, Tensor | Tensor[]>;
  attrs: Attrs;
  outputs?: Record<string, Tensor | Tensor[]>;
  error?: boolean;
  reason?: string;
}
