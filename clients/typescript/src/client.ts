import type * as documents from "./documents.js";
import type { Attrs, CallOptions, Conditional, JudgingOptions, Program, StoredProgram, Verdict } from "./documents.js";
import { Ops } from "./generated-ops.js";
import { operatorPath, programRequest, queryText, runRequest, sizesText, storedPath, writeBody } from "./requests.js";
import { Sequence } from "./sequence.js";
import type { Inputs, Outputs, Ref, Tensor, TensorLike } from "./tensors.js";
import { bytesOf, isBinary, mapValues, writeTensor } from "./tensors.js";
import { type ClientOptions, type Request, Transport } from "./transport.js";

/** A tensorpost server. Every call copies its inputs before it returns its promise. */
export class Client {
  /** A typed method for each operator. */
  readonly ops: Ops;
  readonly #transport: Transport;

  constructor(url: string | URL = "http://127.0.0.1:8000", options: ClientOptions = {}) {
    this.#transport = new Transport(url, options);
    this.ops = new Ops((op, inputs, { backend, outputs, signal, ...attrs } = {}) =>
      this.run(op, inputs, attrs, { backend, outputs, signal }),
    );
  }

  /** Runs an operator, and gives its outputs by name. Name the type `O` if any is a list or is stored. */
  async run<O = Outputs>(op: string, inputs: Inputs, attrs?: Attrs, options: documents.RunOptions = {}): Promise<O> {
    const { signal, ...keys } = options;
    const body = writeBody({ inputs, attrs, ...keys }, "inputs");
    const request = { method: "POST", path: operatorPath(op), body, stores: Boolean(keys.store), signal };
    return (await this.#ask<{ outputs: O }>(request)).outputs;
  }

  /** The dtypes and shapes that a call would give, and the back end that would run it. An input needs no data. */
  async infer(
    op: string,
    inputs: Readonly<Record<string, Inputs[string] | documents.Spec | readonly documents.Spec[]>>,
    attrs?: Attrs,
    { signal, ...keys }: documents.RunOptions = {},
  ): Promise<documents.Inference> {
    const body = writeBody({ inputs, attrs, ...keys }, "inputs");
    return this.#ask({ method: "POST", path: `${operatorPath(op)}/infer`, body, signal });
  }

  async listOperators(options?: CallOptions): Promise<documents.OperatorHeading[]> {
    return (await this.#get<{ ops: documents.OperatorHeading[] }>("/v1/ops", options)).ops;
  }

  /** An operator's inputs, outputs, attributes, signatures and kernels. */
  async describe(op: string, options?: CallOptions): Promise<documents.Operator> {
    return this.#get(operatorPath(op), options);
  }

  /** The server's version, threads, instruction set, limits and back ends. */
  async runtime(options?: CallOptions): Promise<documents.Runtime> {
    return this.#get("/v1/runtime", options);
  }

  /** Keeps a tensor on the server. The `Ref` that comes back can stand for it in any call. */
  async putTensor(
    name: string,
    tensor: TensorLike,
    options?: documents.PutOptions,
  ): Promise<Ref & { version?: string }> {
    const [path, body] = [storedPath("tensors", name), writeTensor(tensor ?? null, "tensor")];
    const { document, headers } = await this.#transport.send<Ref>({
      ...options,
      method: "PUT",
      path,
      body,
      stores: true,
    });
    return { ...document, version: headers.get("ETag")?.replace(/^(W\/)?"|"$/g, "") };
  }

  async getTensor(name: string | Ref, options?: Conditional): Promise<Tensor> {
    return this.#get(storedPath("tensors", name), options);
  }

  async deleteTensor(name: string | Ref, options?: Conditional): Promise<void> {
    await this.#ask({ ...options, method: "DELETE", path: storedPath("tensors", name), stores: true });
  }

  /** Removes every stored tensor whose name starts with `prefix`, which must not be empty. */
  async deleteTensors(prefix: string, options?: CallOptions): Promise<void> {
    await this.#ask({ ...options, method: "DELETE", path: "/v1/tensors", query: { prefix }, stores: true });
  }

  /** Every stored tensor whose name starts with `prefix`, in order of name. */
  async listTensors(prefix = "", options?: CallOptions): Promise<Ref[]> {
    return this.#list("tensors", prefix, options);
  }

  /** Checks and stores a program's document, or the bytes of an ONNX file. */
  async putProgram(
    name: string,
    program: Program | Uint8Array | ArrayBuffer,
    { batch, warm, externalData = {}, ...options }: documents.PutProgramOptions = {},
  ): Promise<StoredProgram> {
    const file = (bytes: unknown) => writeTensor(bytesOf(bytes as Uint8Array), "onnx");
    const body = isBinary(program)
      ? { onnx: file(program), external: mapValues(externalData, (bytes) => [file(bytes)]) }
      : writeBody(program, "constants");
    const query = { batch, warm: sizesText(warm) };
    return this.#ask({ ...options, method: "PUT", path: storedPath("programs", name), query, body, stores: true });
  }

  /** Makes a new version of a stored program, in which these constants change together. */
  async replaceConstants(
    name: string,
    constants: Inputs,
    { warm, ...options }: Conditional & documents.WarmOptions = {},
  ): Promise<StoredProgram> {
    const [query, body] = [{ warm: sizesText(warm) }, writeBody({ constants }, "constants")];
    return this.#ask({ ...options, method: "PATCH", path: storedPath("programs", name), query, body, stores: true });
  }

  /** The version, inputs, outputs, plan and memory of a stored program. */
  async getProgram(name: string, options?: CallOptions): Promise<StoredProgram> {
    return this.#get(storedPath("programs", name), options);
  }

  /** A stored program's whole document, with its constants. It can be put again. */
  async fetchProgram(name: string, options?: Conditional): Promise<Program> {
    return this.#get(`${storedPath("programs", name)}/document`, options);
  }

  async deleteProgram(name: string, options?: Conditional): Promise<void> {
    await this.#ask({ ...options, method: "DELETE", path: storedPath("programs", name), stores: true });
  }

  /** The name of every stored program that starts with `prefix`, in order. */
  async listPrograms(prefix = "", options?: CallOptions): Promise<string[]> {
    return (await this.#list<{ name: string }>("programs", prefix, options)).map(({ name }) => name);
  }

  /** Runs the stored program of this name, or a program's document, and gives its outputs by name. */
  async runProgram<O = Outputs>(
    program: string | Program,
    inputs: Inputs,
    options?: documents.RunOptions & Conditional,
  ): Promise<O> {
    return (await this.runProgramWithDetails<O>(program, inputs, options)).outputs;
  }

  /** As `runProgram`, but beside the outputs are the program's version, and a profile if one is asked for. */
  async runProgramWithDetails<O = Outputs>(
    program: string | Program,
    inputs: Inputs,
    options: documents.ProgramRunOptions = {},
  ): Promise<documents.ProgramResult<O>> {
    return this.#ask(runRequest(program, inputs, options));
  }

  /** Runs of a stored program. The server keeps each output in `carry`, as that placeholder of the next run. */
  sequence(program: string, carry: Readonly<Record<string, string>>): Sequence {
    return new Sequence(this.#transport, program, carry);
  }

  /** Judges `candidate`, one or more outputs of a kernel of your own, against the reference. Read `passed`. */
  async verify(
    op: string,
    inputs: Inputs,
    candidate: Inputs,
    attrs?: Attrs,
    { signal, ...keys }: JudgingOptions = {},
  ): Promise<Verdict> {
    const body = writeBody({ inputs, candidate, attrs, ...keys }, "inputs", "candidate");
    return this.#ask({ method: "POST", path: `${operatorPath(op)}/verify`, body, signal });
  }

  /** As `verify`, for a fused kernel that a stored program or a program's document describes. */
  async verifyProgram(
    program: string | Program,
    inputs: Inputs,
    candidate: Inputs,
    { signal, ...keys }: JudgingOptions = {},
  ): Promise<Verdict> {
    const body = writeBody({ inputs, candidate, ...keys }, "inputs", "candidate");
    return this.#ask({ ...programRequest(program, "verify", body), signal });
  }

  /** Test vectors for an operator. */
  async cases(op: string, { signal, ...keys }: JudgingOptions = {}): Promise<documents.Case[]> {
    return this.#ask({ method: "GET", path: `${operatorPath(op)}/cases`, query: mapValues(keys, queryText), signal });
  }

  /** Test vectors for a program. */
  async programCases(program: string | Program, { signal, ...keys }: JudgingOptions = {}): Promise<documents.Case[]> {
    return this.#ask({ ...programRequest(program, "cases", writeBody(keys)), signal });
  }

  async #ask<T>(request: Request): Promise<T> {
    return (await this.#transport.send<T>(request)).document;
  }

  #get<T>(path: string, options?: Partial<Request>): Promise<T> {
    return this.#ask({ ...options, method: "GET", path });
  }

  async #list<T>(kind: "tensors" | "programs", prefix: string, options?: CallOptions): Promise<T[]> {
    const entries: T[] = [];
    let after: string | undefined;
    do {
      const query = { prefix: prefix || undefined, after };
      const page = await this.#get<Record<typeof kind, T[]> & { next?: string }>(`/v1/${kind}`, { ...options, query });
      entries.push(...page[kind]);
      after = page.next;
    } while (after);
    return entries;
  }
}
