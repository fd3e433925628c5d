import { expect, test } from "vitest";
import { Client, NotFound, PreconditionFailed, type Ref } from "../src/index.js";
import { apiKey, client, failure, floats, freshName, url } from "./support.js";

test("a ref stands for what is stored now", async () => {
  const name = freshName();
  const ref = await client.putTensor(name, floats([2], 1, 2));
  const { out } = await client.run<{ out: Ref }>("concat", { x: [ref, ref] }, {}, { store: { out: name } });
  expect(out).toEqual({ ref: name, dtype: "float32", shape: [4] });
  expect(await client.ops.neg(ref)).toEqual(floats([4], -1, -2, -1, -2));
  await client.deleteTensor(ref);
  expect(await failure(client.getTensor(name))).toBeInstanceOf(NotFound);
});

test("a put may depend on the stored version", async () => {
  const name = freshName();
  const { version } = await client.putTensor(name, [1], { ifNoneMatch: "*" });
  expect(await failure(client.putTensor(name, [2], { ifNoneMatch: "*" }))).toBeInstanceOf(PreconditionFailed);
  await client.putTensor(name, [3], { ifMatch: version });
  expect(await failure(client.deleteTensor(name, { ifMatch: version }))).toBeInstanceOf(PreconditionFailed);
});

test("a prefix lists every page, and deletes nothing else", async () => {
  const prefix = freshName();
  const names = ["a.1", "a.2", "a.3", "b"].map((name) => prefix + name);
  for (const name of names) await client.putTensor(name, 1);
  const inPagesOfTwo = new Client(url, { apiKey, fetch: (to, init) => fetch(`${to}&limit=2`, init) });
  expect((await inPagesOfTwo.listTensors(`${prefix}a`)).map(({ ref }) => ref)).toEqual(names.slice(0, 3));
  await client.deleteTensors(`${prefix}a`);
  await expect(client.deleteTensors("")).rejects.toThrow("empty");
  expect((await client.listTensors(prefix)).map(({ ref }) => ref)).toEqual(names.slice(3));
});
