// The parts of requests that several calls share.

import type { Program, ProgramRunOptions, WarmOptions } from "./documents.js";
import { invalid } from "./failures.js";
import { type Inputs, mapValues, type Ref, writePlain, writeTensors } from "./tensors.js";
import type { Request } from "./transport.js";

export function operatorPath(op: string): string {
  if (typeof op !== "string" || /^\.*$|\//.test(op)) throw invalid(`expected an operator's name, but got ${op}.`, "op");
  return `/v1/ops/${encodeURIComponent(op)}`;
}

export function storedPath(kind: "tensors" | "programs", stored: string | Ref): string {
  const name = typeof stored === "string" ? stored : stored?.ref;
  if (typeof name !== "string" || !/^[\w-][\w.-]{0,199}$/.test(name)) {
    const rule = "a name is 1 to 200 of A-Z a-z 0-9 . _ - and does not start with a dot";
    throw invalid(`${rule}, but got ${JSON.stringify(name)}.`, undefined, "invalid_name");
  }
  return `/v1/${kind}/${name}`;
}

/** A body in which the keys named by `groups` hold tensors by name. */
export function writeBody(document: object, ...groups: string[]): Record<string, unknown> {
  return mapValues(document, (part, key) =>
    part && groups.includes(key) ? writeTensors(part as Inputs, key) : writePlain(part),
  );
}

/** Asks `action` of a stored program by its name, or of a document that travels in the body. */
export function programRequest(program: string | Program, action: string, body: object): Request {
  if (typeof program === "string")
    return { method: "POST", path: `${storedPath("programs", program)}/${action}`, body };
  return { method: "POST", path: `/v1/${action}`, body: { program: writeBody(program, "constants"), ...body } };
}

export function runRequest(
  program: string | Program,
  inputs: Inputs,
  { signal, ifMatch, ...keys }: ProgramRunOptions & { carry?: object; state?: string },
): Request {
  const request = programRequest(program, "run", writeBody({ inputs, ...keys }, "inputs"));
  return { ...request, stores: Boolean(keys.store || keys.state), ifMatch, signal };
}

export function sizesText(warm: WarmOptions["warm"] = []): string | undefined {
  const groups = warm.map((sizes) => Object.entries(sizes).map(([name, size]) => `${name}=${size}`));
  return groups.map((group) => group.join(",") || "true").join(";") || undefined;
}

export function queryText(value: unknown): string | undefined {
  if (Array.isArray(value) && value.every((item) => typeof item === "string")) return value.join(",");
  return typeof value === "object" ? JSON.stringify(value) : value?.toString();
}
