import { expect, test } from "vitest";
import { InvalidRequest, PreconditionFailed, type Program } from "../src/index.js";
import { client, failure, floats, freshName, SCALING } from "./support.js";

const x = floats([1, 2], 1, 2);

test("a program runs by its name, or as a document", async () => {
  const name = freshName();
  const stored = await client.putProgram(name, SCALING, { batch: "n", warm: [{ n: 2 }] });
  expect(stored).toMatchObject({ batch: "n", outputs: { y: { dtype: "float32", shape: ["n", 2] } } });
  for (const program of [name, SCALING]) {
    expect(await client.runProgram(program, { x }, { outputs: ["y"] })).toEqual({ y: floats([1, 2], 2, 6) });
  }
  const { version, profile } = await client.runProgramWithDetails(name, { x, before: x }, { profile: true });
  expect([version, profile?.steps.flatMap(({ ops }) => ops)]).toEqual([stored.version, ["mul", "add"]]);
  expect(await client.listPrograms(name)).toEqual([name]);
  await client.deleteProgram(name);
  expect(await failure(client.getProgram(name))).toMatchObject({ status: 404 });
});

test("constants are replaced on a condition, and a fetched program rolls that back", async () => {
  const name = freshName();
  const y = async () => [...(await client.runProgram(name, { x }, { outputs: ["y"] })).y.data];
  const { version } = await client.putProgram(name, SCALING, { ifNoneMatch: "*" });
  const saved = await client.fetchProgram(name);
  await client.replaceConstants(name, { w: new Float32Array([5, 5]) }, { ifMatch: version });
  expect(await y()).toEqual([5, 10]);
  expect(await failure(client.runProgram(name, { x, before: x }, { ifMatch: version }))).toBeInstanceOf(
    PreconditionFailed,
  );
  await client.putProgram(name, saved);
  expect(await y()).toEqual([2, 6]);
});

test("an ONNX file is put with its external data", async () => {
  // `y = x + w`, where w is two floats in the file "w.bin".
  const model = Uint8Array.from(
    atob(
      "CAg6VQoQCgF4CgF3EgF5IgNBZGQ6ABIBZyocCAIQAUIBd2oRCghsb2NhdGlvbhIFdy5iaW5wAVoPCgF4EgoKCAgBEgQKAggCYg8KAXkSCgoICAESBAoCCAJCBAoAEBE=",
    ),
    (letter) => letter.charCodeAt(0),
  );
  const name = freshName();
  expect(await failure(client.putProgram(name, model))).toMatchObject({ code: "missing_external_data" });
  await client.putProgram(name, model, { externalData: { "w.bin": new Float32Array([10, 20]).buffer } });
  expect(await client.runProgram(name, { x: [1, 2] })).toEqual({ y: floats([2], 11, 22) });
});

test("a fused kernel is judged against a program, stored or not", async () => {
  const name = freshName();
  await client.putProgram(name, SCALING);
  for (const program of [name, SCALING]) {
    const [{ inputs, outputs = {} }] = await client.programCases(program, { count: 1, sizes: { n: 3 } });
    expect(inputs.x).toMatchObject({ shape: [3, 2] });
    expect((await client.verifyProgram(program, inputs, outputs)).passed).toBe(true);
    expect((await client.verifyProgram(program, { x, before: x }, { total: x })).passed).toBe(false);
  }
});

test("a sequence carries an output to the next run, one run at a time", async () => {
  const name = freshName();
  const copy = { op: "add", inputs: { x: "before", y: "y" }, outputs: { out: "seen" } };
  const program: Program = { ...SCALING, nodes: [...SCALING.nodes, copy], outputs: ["total", "seen"] };
  await client.putProgram(name, program);
  const sequence = client.sequence(name, { total: "before" });
  const first = sequence.run({ x, before: [[0, 0]] });
  await expect(sequence.run({ x })).rejects.toThrow("middle of a run");
  expect(await first).toEqual({ seen: floats([1, 2], 2, 6) });
  expect(await failure(sequence.run({ x: [1, 2, 3] }))).toBeInstanceOf(InvalidRequest);
  expect(await sequence.run({ x })).toEqual({ seen: floats([1, 2], 4, 12) });
  await sequence.close();
  await expect(sequence.run({ x })).rejects.toThrow("closed");
});
