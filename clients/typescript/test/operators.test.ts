import { expect, expectTypeOf, test } from "vitest";
import { ARRAYS } from "../src/generated-dtypes.js";
import { Client, type DType, InvalidRequest, NotFound, type Tensor, Unauthorized } from "../src/index.js";
import { client, failure, floats, freshName, url } from "./support.js";

const GRID = floats([2, 3], 0, 1, 2, 3, 4, 5);

test("an operator gives its outputs by name", async () => {
  expect(await client.run("reduce_sum", { x: GRID }, { dim: [1] })).toEqual({ out: floats([2], 3, 12) });
});

test("typed methods take optional inputs, attributes and lists", async () => {
  const { y, mean } = await client.ops.layer_norm(GRID, { scale: [0, 0, 0], bias: [7, 8, 9], backend: "numpy" });
  expect([y, mean]).toEqual([floats([2, 3], 7, 8, 9, 7, 8, 9), floats([2], 1, 4)]);
  const [top, bottom] = await client.ops.split(GRID, { num: 2, axis: 0 });
  expect(await client.ops.concat([bottom, top])).toEqual(floats([2, 3], 3, 4, 5, 0, 1, 2));
  expectTypeOf<Tensor<"int64">["data"]>().toExtend<BigInt64Array>();
  // @ts-expect-error: the attribute is required
  await expect(client.ops.cast(GRID)).rejects.toThrow("out_dtype");
});

test.each(Object.keys(ARRAYS) as DType[])("%s keeps its bits at every size", async (dtype) => {
  for (const length of [0, 3, 20_001]) {
    const data = new ARRAYS[dtype](length);
    new Uint8Array(data.buffer).forEach((_, at, bytes) => {
      bytes[at] = dtype === "bool" ? at % 2 : (at * 37) % 256;
    });
    const shape = [/^(u?int4|float4_)/.test(dtype) ? 2 * length : length];
    const back = await client.getTensor(await client.putTensor(freshName(), { dtype, shape, data }));
    expect({ ...back, data: back.data.constructor }).toEqual({ dtype, shape, data: data.constructor });
    expect(new Uint8Array(back.data.buffer).join()).toBe(new Uint8Array(data.buffer).join());
  }
});

test("64-bit integers are exact, as data, as bare numbers and as attributes", async () => {
  const large = 2n ** 62n + 1n;
  const wanted = { dtype: "int64", shape: [2], data: new BigInt64Array([large + 2n ** 40n, 0n]) };
  expect(await client.ops.add(new BigInt64Array([large, -large]), [2 ** 40, large])).toEqual(wanted);
  expect((await client.ops.neg(2 ** 40)).data).toEqual(new BigInt64Array([-(2n ** 40n)]));
  expect((await client.ops.muls(new BigInt64Array([1n]), { var_attr: large })).data[0]).toBe(large);
  await expect(client.ops.neg(2n ** 64n)).rejects.toThrow("64 bits");
});

test("data may be a view, raw bytes or plain numbers", async () => {
  const view = new Float32Array([9, 1, 2, 9]).subarray(1, 3);
  for (const data of [view, view.slice().buffer, new Uint8Array(view.buffer, 4, 8), [1, 2]]) {
    expect(await client.ops.neg({ dtype: "float32", shape: [2], data })).toEqual(floats([2], -1, -2));
  }
  expect(await client.ops.neg(view)).toEqual(floats([2], -1, -2));
  expect((await client.ops.neg([Number.NaN, Number.POSITIVE_INFINITY])).data.join()).toBe("NaN,-Infinity");
  expect((await client.ops.neg({ dtype: "float16", data: [1] })).data).toEqual(new Uint16Array([0xbc00]));
  expect((await client.ops.logical_not([true, false])).data).toEqual(new Uint8Array([0, 1]));
  expect((await client.ops.neg(new Int8Array([1]))).dtype).toBe("int8");
});

test("a typed array of another dtype is refused, though its bytes would fit", async () => {
  const error = await failure(client.ops.neg({ dtype: "float32", shape: [1], data: new Int32Array([1]) }));
  expect(error).toBeInstanceOf(InvalidRequest);
  expect(error).toMatchObject({ field: "inputs.x", message: expect.stringContaining("Float32Array") });
  await expect(client.run("neg", { x: client.ops.neg(1) as never })).rejects.toThrow("Await it");
});

test("one buffer may be refilled while its calls are under way", async () => {
  const buffer = new Float32Array(50_000);
  const results = await Promise.all([1, 2, 3].map((number) => client.ops.neg(buffer.fill(number))));
  expect(results.map(({ data }) => [...new Set(data as Float32Array)])).toEqual([[-1], [-2], [-3]]);
});

test.each(["aB8b", "csr"])("the format %s travels both ways", async (format) => {
  const formatted = await client.ops.reorder(GRID, { format });
  expect(formatted.format).toBe(format);
  expect(await client.ops.add(formatted, 0)).toEqual(GRID);
});

test("metadata", async () => {
  const { outputs } = await client.infer("add", { x: { dtype: "float32", shape: ["n", 1, 1] }, y: GRID });
  expect(outputs.out).toEqual({ dtype: "float32", shape: ["n", 2, 3] });
  expect((await client.describe("ELEWISE_ADD")).name).toBe("add");
  expect((await client.runtime()).limits.max_work).toBeTypeOf("number");
  const methods = Object.getOwnPropertyNames(Object.getPrototypeOf(client.ops));
  expect(methods).toEqual(expect.arrayContaining((await client.listOperators()).map(({ name }) => name)));
});

test("errors are typed, and have the reply's status, code and field", async () => {
  const unknown = await failure(client.run("addd", {}));
  expect(unknown).toBeInstanceOf(NotFound);
  expect(unknown).toMatchObject({ status: 404, code: "unknown_operator", message: expect.stringContaining("'add'") });
  expect(await failure(client.ops.add(GRID, [1, 2]))).toMatchObject({ status: 422, field: "inputs.y" });
  expect(await failure(new Client(url, { apiKey: "wrong" }).ops.neg(1))).toBeInstanceOf(Unauthorized);
  expect(await failure(client.getTensor("../ops"))).toMatchObject({ code: "invalid_name" });
  expect(await failure(client.ops.neg(1, { signal: AbortSignal.abort() }))).toMatchObject({ name: "AbortError" });
});

test("a verdict passes a right result, and explains a wrong one", async () => {
  const cases = await client.cases("neg", { count: 3, dtype: "float32", shape: [4, 5], errors: false, special: false });
  expect(cases).toHaveLength(3);
  for (const { inputs } of cases) {
    const x = inputs.x as Tensor<"float32">;
    expect((await client.verify("neg", inputs, { out: { ...x, data: x.data.map((v) => -v) } })).passed).toBe(true);
  }
  const verdict = await client.verify("neg", { x: floats([2], 1, 2) }, { out: floats([2], -1, 2) });
  expect(verdict).toMatchObject({
    passed: false,
    outputs: { out: { mismatches: 1, worst: [{ index: [1], got: 2, wanted: -2 }] } },
  });
});
