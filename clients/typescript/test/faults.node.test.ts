// What the client does when the network or a proxy fails. A scripted server on loopback plays the faults.

import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { encode } from "@msgpack/msgpack";
import { afterAll, expect, test, vi } from "vitest";
import { Client, ConnectionFailed, InvalidRequest } from "../src/index.js";
import { failure } from "./support.js";

type Answer = (response: ServerResponse) => void;

const reply =
  (status: number, body: string | Uint8Array, headers = {}): Answer =>
  (response) =>
    response.writeHead(status, headers).end(body);
const problem = (status: number, code: string, headers = {}) =>
  reply(status, JSON.stringify({ code, detail: "as scripted" }), headers);
const OK = reply(200, encode({ outputs: { out: { dtype: "int8", shape: [1], data: Uint8Array.of(7) } }, state: "t" }));
const DROP: Answer = (response) => response.destroy();
const HANG: Answer = () => {};

let script: Answer[] = [];
const paths: (string | undefined)[] = [];
const server = createServer((request, response) => {
  paths.push(request.url);
  request.resume().on("end", () => script.shift()?.(response));
});
await once(server.listen(0, "127.0.0.1"), "listening");
afterAll(() => server.close().closeAllConnections());
const url = `127.0.0.1:${(server.address() as AddressInfo).port}`;
const client = new Client(url);
const storing = () => client.run("neg", { x: 1 }, {}, { store: { out: "w" } });

test.each([
  DROP,
  (response) => response.writeHead(200, { "Content-Length": 99 }).write("cut", () => response.destroy()),
  reply(500, "died"),
  reply(502, '{"code": 502}'),
  reply(503, '{"code": "overloaded", "message": "from a proxy"}'),
  problem(503, "upstream_reset"),
  problem(503, "store_unavailable"),
] satisfies Answer[])("a call is repeated unless it may have stored: %#", async (fault) => {
  script = [fault, OK, OK];
  expect((await client.ops.neg(1)).data[0]).toBe(7);
  const sequence = client.sequence("p", { out: "x" });
  await sequence.run({});
  for (const call of [
    storing,
    () => client.putTensor("w", 1),
    () => client.deleteProgram("p"),
    () => sequence.run({}),
  ]) {
    script = [fault, OK];
    await expect(call()).rejects.toThrow("not repeated");
    expect(script).toEqual([OK]);
  }
});

test("a storing call that was turned away is repeated, but only so often", async () => {
  script = [problem(503, "overloaded"), problem(503, "shutting_down"), reply(429, ""), OK];
  expect((await storing()).out.data[0]).toBe(7);
  script = [DROP, problem(503, "overloaded"), OK];
  expect(await failure(new Client(url, { retries: 1 }).ops.neg(1))).toMatchObject({ status: 503, code: "overloaded" });
});

test("a pause respects Retry-After, and ends when the caller aborts", async () => {
  const timers = vi.spyOn(globalThis, "setTimeout");
  const stop = new AbortController();
  script = [problem(503, "overloaded", { "Retry-After": "40" }), OK];
  const call = failure(client.ops.neg(1, { signal: stop.signal }));
  await vi.waitUntil(() => timers.mock.calls.some(([, ms = 0]) => ms > 40_000 && ms <= 40_050), 20_000);
  stop.abort();
  expect(await call).toMatchObject({ name: "AbortError" });
  expect(script).toEqual([OK]);
});

test.each([
  [problem(500, "internal_error"), "internal_error"],
  [reply(200, "<html>"), "foreign_reply"],
  [reply(200, "1"), "foreign_reply"],
  [reply(301, "", { Location: "/" }), "foreign_reply"],
  [(response) => response.socket?.end("SSH-2.0-x\r\n\r\n"), "bad_connection"],
  [HANG, "timed_out"],
] satisfies [Answer, string][])("what would fail again is not repeated: %#", async (answer, code) => {
  script = [answer, OK];
  const timeout = answer === HANG ? 100 : Number.POSITIVE_INFINITY;
  expect(await failure(new Client(url, { timeout }).ops.neg(1))).toMatchObject({ code });
  expect(script).toContain(OK);
});

test("a storing call is repeated if no connection was made", async () => {
  const closed = createServer();
  await once(closed.listen(0, "127.0.0.1"), "listening");
  const { port } = closed.address() as AddressInfo;
  await once(closed.close(), "close");
  const counted = vi.fn(fetch);
  const error = await failure(new Client(`127.0.0.1:${port}`, { retries: 2, fetch: counted }).putTensor("w", 1));
  expect(error).toBeInstanceOf(ConnectionFailed);
  expect([error.code, counted.mock.calls.length]).toEqual(["not_connected", 3]);
});

test("a URL may have a path, and a bad one is refused without quoting its password", async () => {
  script = [OK];
  await new Client(`http://${url}/behind/`).ops.neg(1);
  expect(paths.at(-1)).toBe("/behind/v1/ops/neg");
  for (const bad of ["", "/v1", "ftp://host", "http://host:port", "http://h/?q", "http://me:made-up@host"]) {
    expect(() => new Client(bad)).toThrow(InvalidRequest);
    expect(() => new Client(bad)).not.toThrow("made-up");
  }
});
