import type { OperatorOptions, ProgramResult } from "./documents.js";
import { invalid } from "./failures.js";
import { runRequest } from "./requests.js";
import type { Inputs, Outputs } from "./tensors.js";
import type { Transport } from "./transport.js";

/** Runs of a program that pass outputs on to the next run, in the server's memory. */
export class Sequence {
  readonly #transport: Transport;
  readonly #program: string;
  readonly #carry: object;
  #token: string | undefined;
  #isRunning = false;
  #isClosed = false;

  constructor(transport: Transport, program: string, carry: Readonly<Record<string, string>>) {
    if (!Object.keys(carry).length) throw invalid("a sequence needs something to carry.", "carry");
    this.#transport = transport;
    this.#program = program;
    this.#carry = { ...carry };
  }

  /**
   * The next run, without the carried outputs. Only the first run gives the carried placeholders.
   *
   * After an error it is safe to call this again. If the failed run did advance the state, that gives `NotFound`.
   */
  async run<O = Outputs>(inputs: Inputs, options: OperatorOptions & { outputs?: readonly string[] } = {}): Promise<O> {
    if (this.#isClosed) throw invalid("this sequence is closed. Start another.");
    if (this.#isRunning) throw invalid("this sequence is in the middle of a run. Await it.");
    this.#isRunning = true;
    try {
      const request = runRequest(this.#program, inputs, { ...options, carry: this.#carry, state: this.#token });
      const { document } = await this.#transport.send<ProgramResult<O> & { state: string }>(request);
      this.#token = document.state;
      return document.outputs;
    } finally {
      this.#isRunning = false;
    }
  }

  /** Frees the state now. It never fails, since a state expires by itself. */
  async close(): Promise<void> {
    const token = this.#token;
    this.#token = undefined;
    this.#isClosed = true;
    if (token)
      await this.#transport.send({ method: "DELETE", path: `/v1/states/${token}`, retries: 0 }).catch(() => {});
  }
}
