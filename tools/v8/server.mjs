// @ts-check
// Each input line is a batch of commands, and each output line their replies, both split by tabs.
// Names and modules are in hex. A number is decimal, and an i64 ends in `n`.
//
//   reset                      forgets all instances
//   new ID MODULE              instantiates a module
//   register ID NAME           lets later modules import from an instance
//   call ID EXPORT NUMBER...   calls a function, or reads a global
//   slot INDEX NUMBER...       calls the function in the table `env.table`, if there is one
//   unwind FROM TO             has `env` unwind about every other call, through Asyncify, into that range
//   state ID FROM TO           the calls to `env` since last asked, the globals, and a digest of memory
//                              less the bytes in that range
//
// A reply is `ok` and any values, `trap`, `throw`, `overflow`, or `refused` and a reason.
import { createInterface } from "node:readline";
import { crc32 } from "node:zlib";

// Traps are routine here, and their stack traces are most of what they cost.
Error.stackTraceLimit = 0;

/** @type {Map<string, WebAssembly.Exports>} */
const instances = new Map();
/** @type {Record<string, WebAssembly.ModuleImports>} */
let registered = {};
/** @type {string[]} */
let calls = [];
/** What `env` has handed out. It outlives an instantiation that fails.
 * @type {{table?: WebAssembly.Table, memory?: WebAssembly.Memory}} */
let lent = {};

/** Where unwinding saves the stack, and how far it has got.
 * @type {{area: number[], count: number, depth: number, phase: "running" | "unwinding" | "rewinding"}} */
let pause = { area: [], count: 0, depth: 0, phase: "running" };

/** @param {string} hex */
const text = (hex) => Buffer.from(hex, "hex").toString();
/** @param {string} word */
const parse = (word) => (word.endsWith("n") ? BigInt(word.slice(0, -1)) : Number(word));
/** @param {unknown} value */
const show = (value) => (Object.is(value, -0) ? "-0" : `${value}${typeof value === "bigint" ? "n" : ""}`);

const PAGE = 65536;
const ZEROS = Buffer.alloc(8192);

/**
 * A checksum of a range. Most of memory is zero, which is much quicker to see than to sum.
 * @param {Buffer} bytes
 * @param {number} from
 * @param {number} to
 */
function digest(bytes, from, to) {
  let sum = 0;
  for (let start = from; start < to; start += ZEROS.length) {
    const end = Math.min(start + ZEROS.length, to);
    if (bytes.compare(ZEROS, 0, end - start, start, end)) sum = crc32(bytes.subarray(start, end), (sum ^ start) >>> 0);
  }
  return sum;
}

/**
 * Calls one of Asyncify's exports.
 * @param {string} id
 * @param {string} name
 */
function control(id, name) {
  const exported = /** @type {Function} */ (instances.get(id)?.[`asyncify_${name}`]);
  return exported(pause.area[0]);
}

/**
 * An import that sometimes unwinds first, and does its work once it is called again.
 * @param {string} id
 * @param {(value: number) => number} work
 * @returns {(value: number) => number}
 */
const pausing = (id, work) => (value) => {
  const memory = instances.get(id)?.memory ?? lent.memory;
  const [from, to] = pause.area;
  const canUnwind = to && pause.depth === 1 && instances.get(id)?.asyncify_start_unwind;
  if (pause.phase === "rewinding") {
    control(id, "stop_rewind");
    pause.phase = "running";
  } else if (canUnwind && memory instanceof WebAssembly.Memory && crc32(`${pause.count++}`) % 7 < 4) {
    new Uint32Array(memory.buffer, from).set([from + 8, to]);
    control(id, "start_unwind");
    pause.phase = "unwinding";
    return -1;
  }
  return work(value);
};

/**
 * Calls into a module, and again, with other arguments, for as long as it unwinds.
 * @param {string} id
 * @param {Function} entry
 * @param {(number | bigint)[]} args
 */
function enter(id, entry, args) {
  pause.depth++;
  try {
    let results = entry(...args);
    while (pause.phase === "unwinding") {
      control(id, "stop_unwind");
      control(id, "start_rewind");
      pause.phase = "rewinding";
      results = entry(...args.map((arg) => ~arg));
    }
    return results;
  } finally {
    pause.depth--;
  }
}

/**
 * The host of generated modules. Each function logs its argument and calls `on_import` back.
 * @param {string} id
 * @returns {WebAssembly.ModuleImports}
 */
function host(id) {
  /** @param {number} value */
  const log = (value) => {
    const callback = instances.get(id)?.on_import;
    calls.push(`${value}/${typeof callback === "function" ? enter(id, callback, []) : ""}`);
    return (value ^ calls.length) % 5;
  };
  /** @param {number} value */
  const risky = (value) => {
    if (log(value) === 1) throw "a foreign exception";
    return value;
  };
  /** @type {unknown} */
  let held = null;
  return {
    /** Keeps a reference, and hands back the one before. @param {unknown} next */
    swap: (next) => ([held, next] = [next, held])[1],
    /** @param {(value: number) => number} callee @param {number} value */
    invoke: (callee, value) => callee(value),
    log: pausing(id, log),
    risky: pausing(id, risky),
    get table() {
      return (lent.table ??= new WebAssembly.Table({ element: "anyfunc", initial: 2 }));
    },
    get memory() {
      return (lent.memory ??= new WebAssembly.Memory({ initial: 1, maximum: 2 }));
    },
  };
}

/** @type {Record<string, (...words: string[]) => unknown[]>} */
const commands = {
  reset() {
    instances.clear();
    registered = {};
    calls = [];
    lent = {};
    pause = { area: [], count: 0, depth: 0, phase: "running" };
    return [];
  },
  unwind(...area) {
    pause.area = area.map(Number);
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
    if (!instances.has(id)) throw "its instantiation failed";
    const item = instances.get(id)?.[text(name)];
    if (item instanceof WebAssembly.Global) return [item.value];
    if (typeof item !== "function") throw new Error("no such export");
    const results = enter(id, item, args.map(parse));
    return results === undefined ? [] : [results].flat();
  },
  slot(index, ...args) {
    const item = lent.table?.get(Number(index));
    return item ? [enter("0", item, args.map(parse))] : [];
  },
  state(id, from, to) {
    const state = Object.entries({ ...instances.get(id), ...lent }).flatMap(([name, item]) => {
      if (item instanceof WebAssembly.Global) return `${name}=${show(item.value)}`;
      if (!(item instanceof WebAssembly.Memory)) return [];
      const bytes = Buffer.from(item.buffer);
      const sums = [digest(bytes, 0, Number(from)), digest(bytes, Number(to), bytes.length), bytes.length - PAGE];
      // A memory that nothing has touched need not even be imported.
      return sums.some(Boolean) ? `${name}=${sums}` : [];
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

for await (const line of createInterface({ input: process.stdin })) {
  process.stdout.write(`${line.split("\t").map(reply).join("\t")}\n`);
}
