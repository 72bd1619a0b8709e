// Calls an export under V8's inspector, and prints the variables at each breakpoint that is hit.
//
// Standard input has a job as JSON. The session is within this process, so it opens no socket.

import { readFileSync } from "node:fs";
import { Session } from "node:inspector";

/** @typedef {{ local?: number, offset?: number, constant?: number }} Place */
/** @type {{ path: string, name: string, args: number[], stops: { offset: number, places: Place[] }[] }} */
const job = JSON.parse(readFileSync(0, "utf8"));

const session = new Session();
session.connect();

/**
 * A session within the process answers before `post` returns.
 * @param {string} method
 * @param {object} params
 * @returns {any}
 */
function ask(method, params) {
  let answer;
  session.post(method, params, (error, result) => (answer = error ?? result));
  if (/** @type {unknown} */ (answer) instanceof Error) throw answer;
  return answer;
}

let scriptId = "";
session.on("Debugger.scriptParsed", ({ params }) => {
  if (params.url.startsWith("wasm:")) scriptId = params.scriptId;
});
ask("Debugger.enable", {});
const { exports } = new WebAssembly.Instance(new WebAssembly.Module(readFileSync(job.path)));

const indices = new Map();
for (const [index, { offset }] of job.stops.entries()) {
  const location = { scriptId, lineNumber: 0, columnNumber: offset };
  const { actualLocation } = ask("Debugger.setBreakpoint", { location });
  if (actualLocation.columnNumber === offset) indices.set(offset, index);
}

/**
 * An expression for the low 32 bits of an integer variable.
 * @param {Place} place
 */
function read({ local, offset, constant }) {
  if (local === undefined) return `${constant}`;
  const value = `Number(BigInt.asUintN(32, BigInt(locals[${local}].value)))`;
  if (offset === undefined) return value;
  return `new DataView(memories[0].buffer).getUint32(${value} + ${offset}, true)`;
}

/** @type {[number, number[]][]} */
const sightings = [];
session.on("Debugger.paused", ({ params }) => {
  const { callFrameId, location } = params.callFrames[0];
  const index = indices.get(location.columnNumber);
  if (index === undefined) return;
  const expression = `[${job.stops[index].places.map(read)}]`;
  const { result } = ask("Debugger.evaluateOnCallFrame", { callFrameId, expression, returnByValue: true });
  sightings.push([index, result.value]);
});
/** @type {Function} */ (exports[job.name])(...job.args);
console.log(JSON.stringify(sightings));
