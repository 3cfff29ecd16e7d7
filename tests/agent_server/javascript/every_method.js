// Calls each method of the JavaScript SDK that is not deprecated. It takes an address and a key.
import assert from "node:assert/strict";

import { Client } from "@langchain/langgraph-sdk";

const [apiUrl, apiKey] = process.argv.slice(2);
const client = new Client({ apiUrl, apiKey, callerOptions: { maxRetries: 0 } });
const mark = crypto.randomUUID();
const metadata = { mark };
const input = { log: ["in"] };
const done = { log: ["in", "first", "second"] };
const equal = assert.deepEqual;

const uncalled = new Set();
const { assistants, threads, runs, crons, store } = Object.fromEntries(
  ["assistants", "threads", "runs", "crons", "store"].map((name) => [name, watched(name)]),
);
uncalled.delete("threads.stream"); // Only `@langchain/react` is to use it.

function watched(name) {
  const methods = Object.getOwnPropertyNames(Object.getPrototypeOf(client[name]));
  for (const each of methods) if (each !== "constructor") uncalled.add(`${name}.${each}`);
  return new Proxy(client[name], {
    get(target, method) {
      uncalled.delete(`${name}.${method}`);
      return target[method].bind(target);
    },
  });
}

async function read(stream, isLast = () => false) {
  const parts = [];
  for await (const part of stream) {
    parts.push(part);
    if (isLast(part)) break;
  }
  return parts;
}

async function useAssistants() {
  const { assistant_id: id } = await assistants.create({ graphId: "nested", metadata });
  equal((await assistants.update(id, { name: "second" })).version, 2);
  equal((await assistants.get(id)).name, "second");
  equal((await assistants.getVersions(id)).length, 2);
  equal((await assistants.setLatest(id, 1)).version, 1);
  equal((await assistants.search({ metadata, includePagination: true })).assistants.length, 1);
  assert((await assistants.getGraph(id, { xray: true })).nodes.some((n) => n.id === "inner:model"));
  assert("messages" in (await assistants.getSchemas(id)).state_schema.properties);
  equal(Object.keys(await assistants.getSubgraphs(id, { recurse: true })), ["inner"]);
  await assistants.delete(id);
  equal(await assistants.count({ metadata }), 0);
}

async function useThreads() {
  const { thread_id: id } = await threads.create({ metadata });
  equal((await threads.update(id, { metadata: { more: 1 } })).metadata, { mark, more: 1 });
  equal(await runs.wait(id, "two_steps", { input }), done);
  equal((await threads.get(id)).values, done);
  const [last, before] = await threads.getHistory(id, { limit: 2 });
  equal(last.values, done);
  equal((await threads.getState(id, before.checkpoint)).next, ["second"]);
  equal((await threads.getState(id, before.checkpoint.checkpoint_id)).next, ["second"]);
  await threads.updateState(id, { values: { log: ["edit"] }, asNode: "second" });
  equal((await threads.getState(id)).values.log.at(-1), "edit");
  await threads.patchState(id, { patched: true });
  const leaving = new AbortController();
  const options = { lastEventId: "-", streamMode: ["lifecycle"], signal: leaving.signal };
  equal((await read(threads.joinStream(id, options), (part) => part.data.status)).length, 2);
  leaving.abort();
  const copy = await threads.copy(id);
  equal((await threads.search({ metadata, values: { log: [...done.log, "edit"] } })).length, 2);
  equal(await threads.prune([copy.thread_id]), { pruned_count: 1 });
  await threads.delete(id);
  equal(await threads.count({ metadata }), 0);
}

async function useRuns() {
  const { thread_id: thread } = await threads.create();
  const parts = await read(runs.stream(thread, "two_steps", { input, streamMode: ["values"] }));
  const id = parts[0].data.run_id;
  equal(parts.at(-2).data, done);
  equal(await read(runs.joinStream(thread, id, { lastEventId: parts[1].id })), parts.slice(2));
  equal(await runs.join(thread, id), done);
  await runs.delete(thread, id);
  const later = { input, afterSeconds: 3600 };
  const first = await runs.create(thread, "two_steps", later);
  await runs.create(thread, "two_steps", later);
  await runs.cancel(thread, first.run_id, true);
  equal((await runs.get(thread, first.run_id)).status, "interrupted");
  await runs.cancelMany({ threadId: thread, status: "pending" });
  equal((await runs.list(thread, { status: "interrupted" })).length, 2);
  const [alone] = await runs.createBatch([{ assistantId: "two_steps", input }]);
  equal((await read(runs.joinStream(null, alone.run_id))).at(-2).data, done);
}

async function useCrons() {
  const { thread_id: thread } = await threads.create();
  const yearly = { schedule: "0 0 1 1 *", enabled: false, input, metadata };
  const made = [
    await crons.create("two_steps", yearly),
    await crons.createForThread(thread, "two_steps", yearly),
  ];
  equal((await crons.update(made[0].cron_id, { schedule: "0 0 2 1 *" })).schedule, "0 0 2 1 *");
  equal((await crons.search({ threadId: thread }))[0].cron_id, made[1].cron_id);
  for (const cron of made) await crons.delete(cron.cron_id);
  equal(await crons.count({ metadata }), 0);
}

async function useStore() {
  await store.putItem([mark, "wishes"], "lamp", { size: 2 });
  equal((await store.getItem([mark, "wishes"], "lamp")).value, { size: 2 });
  equal((await store.searchItems([mark], { filter: { size: 2 } })).items[0].key, "lamp");
  equal((await store.listNamespaces({ prefix: [mark] })).namespaces, [[mark, "wishes"]]);
  await store.deleteItem([mark, "wishes"], "lamp");
  equal(await store.getItem([mark, "wishes"], "lamp"), null);
}

await Promise.all([useAssistants(), useThreads(), useRuns(), useCrons(), useStore()]);
equal([...uncalled], []);
