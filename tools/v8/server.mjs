// @ts-check
// Each input line is a batch of commands, and each output line their replies, both split by tabs.
// Names and modules are in hex. A number is decimal, and an i64 ends in `n`.
//
//   reset                      forgets all instances
//   new ID MODULE              instantiates a module
//   register ID NAME           lets later modules import from an instance
//   call ID EXPORT NUMBER...   calls a function, or reads a global
//   state ID                   the calls to `env` since last asked, the globals, and a digest of memory
//
// A reply is `ok` and any values, `trap`, `throw`, `overflow`, `timeout`, or `refused` and a reason.
import { createInterface } from "node:readline";
import { Script, createContext } from "node:vm";
import { crc32 } from "node:zlib";

// Traps are routine here, and their stack traces are most of what they cost.
Error.stackTraceLimit = 0;

/** @type {Map<string, WebAssembly.Exports>} */
const instances = new Map();
/** @type {Record<string, WebAssembly.ModuleImports>} */
let registered = {};
/** @type {string[]} */
let calls = [];

/** @param {string} hex */
const text = (hex) => Buffer.from(hex, "hex").toString();
/** @param {string} word */
const parse = (word) => (word.endsWith("n") ? BigInt(word.slice(0, -1)) : Number(word));
/** @param {unknown} value */
const show = (value) => (Object.is(value, -0) ? "-0" : `${value}${typeof value === "bigint" ? "n" : ""}`);

/**
 * The host of generated modules. Each function logs its argument and calls `on_import` back.
 * @param {string} id
 * @returns {WebAssembly.ModuleImports}
 */
function host(id) {
  /** @param {number} value */
  const log = (value) => {
    const callback = instances.get(id)?.on_import;
    calls.push(`${value}/${typeof callback === "function" ? callback() : ""}`);
    return (value ^ calls.length) % 5;
  };
  /** @param {number} value */
  const risky = (value) => {
    if (log(value) === 1) throw "a foreign exception";
    return value;
  };
  return { log, risky };
}

/** @type {Record<string, (...words: string[]) => unknown[]>} */
const commands = {
  reset() {
    instances.clear();
    registered = {};
    calls = [];
    return [];
  },
  new(id, bytes) {
    const module = new WebAssembly.Module(Buffer.from(bytes, "hex"));
    instances.set(id, new WebAssembly.Instance(module, { env: host(id), ...registered }).exports);
    return [];
  },
  register(id, name) {
    registered[text(name)] = instances.get(id) ?? {};
    return [];
  },
  call(id, name, ...args) {
    const item = instances.get(id)?.[text(name)];
    if (item instanceof WebAssembly.Global) return [item.value];
    if (typeof item !== "function") throw new Error("no such export");
    const results = item(...args.map(parse));
    return results === undefined ? [] : [results].flat();
  },
  state(id) {
    const state = Object.entries(instances.get(id) ?? {}).flatMap(([name, item]) => {
      if (item instanceof WebAssembly.Global) return `${name}=${show(item.value)}`;
      return item instanceof WebAssembly.Memory ? `${name}=${crc32(new Uint8Array(item.buffer))}` : [];
    });
    return [`calls=${calls.splice(0)}`, ...state.sort()];
  },
};

/** @param {string} command */
function reply(command) {
  const [name, ...words] = command.split(" ");
  try {
    return ["ok", ...commands[name](...words).map(show)].join(" ");
  } catch (error) {
    if (error instanceof WebAssembly.RuntimeError) return "trap";
    if (error instanceof RangeError) return "overflow";
    return error instanceof Error ? `refused ${error.message.replace(/\s/g, " ")}` : "throw";
  }
}

// Only a script can be given a time limit, which is what stops a miscompiled loop.
const context = createContext({ batch: () => {} });
const script = new Script("batch()");
for await (const line of createInterface({ input: process.stdin })) {
  const batch = line.split("\t");
  /** @type {string[]} */
  const replies = [];
  context.batch = () => batch.forEach((command) => replies.push(reply(command)));
  try {
    script.runInContext(context, { timeout: 3000 });
  } catch {
    replies.push(...batch.slice(replies.length).fill("timeout"));
  }
  process.stdout.write(`${replies.join("\t")}\n`);
}
