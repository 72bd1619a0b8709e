// Tests the archive from `npm pack`, installed in an empty folder, against the native build.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

const native = process.env.IRTOOL_NATIVE ?? "irtool";
const repository = join(import.meta.dirname, "../../..");
const checksum = join(repository, "docs/examples/checksum.wat");
const folder = fs.mkdtempSync(join(tmpdir(), "irtool-"));
after(() => fs.rmSync(folder, { recursive: true }));

process.chdir(folder);
const pack = ["pack", "--silent", "--ignore-scripts", join(import.meta.dirname, "..")];
const archive = execFileSync("npm", pack, { encoding: "utf8" }).trim();
execFileSync("npm", ["install", "--silent", "--offline", "--prefix", ".", `./${archive}`]);
const entry = createRequire(join(folder, "user.js")).resolve("irtool");
/** @type {typeof import("irtool")} */
const { IrtoolError, optimize, run } = await import(pathToFileURL(entry).href);

/**
 * Runs one of the package's commands.
 * @param {string} program
 * @param {string[]} args
 * @param {import("node:child_process").SpawnSyncOptions} [options]
 */
function command(program, args, options) {
  const { status, stdout, stderr } = spawnSync(join("node_modules/.bin", program), args, options);
  return { status, stdout: Buffer.from(stdout), stderr: String(stderr) };
}

/**
 * Returns the status of a script that has the package's commands, and an input as `$0`.
 * @param {string} script
 */
function shell(script) {
  const env = { ...process.env, PATH: `${join(folder, "node_modules/.bin")}:${process.env.PATH}` };
  return spawnSync("bash", ["-o", "pipefail", "-c", script, checksum], { env }).status;
}

/** @param {string[]} args */
const natively = (...args) => execFileSync(native, args, { stdio: "pipe" });

/** Many functions that are somewhat alike, so that hashing decides their order. */
function crowd() {
  const operators = ["add", "mul", "xor", "rotl", "sub", "shr_u", "or"];
  const functions = Array.from({ length: 40 }, (_, index) => {
    const steps = Array.from({ length: 12 + (index % 5) * 60 }, (_, at) => {
      const operator = operators[(at * at + (index % 6) * at) % operators.length];
      return `local.get 0 i64.load offset=${(at * (1 + (index % 9))) % 97} i64.${operator}`;
    });
    const vector = `(v128.store (local.get 0) (v128.const i64x2 ${index % 3} 1))`;
    return `(func (export "f${index}") (param i32) (result i64) ${vector} i64.const ${index} ${steps.join(" ")})`;
  });
  return `(module (memory (export "memory") 1) ${functions.join("\n")})`;
}

test("every level gives the bytes of the native build", async () => {
  fs.writeFileSync("crowd.wat", crowd());
  for (const level of /** @type {const} */ (["O0", "O1", "O2", "O3", "Os", "Oz", "Od"])) {
    for (const path of level === "Os" || level === "Od" ? [checksum, "crowd.wat"] : [checksum]) {
      const { bytes } = await optimize(fs.readFileSync(path), { level });
      assert.ok(natively("opt", `-${level}`, path, "-o", "-").equals(bytes), `${path} at -${level}`);
    }
  }
});

test("options reach the command", async () => {
  const text = '(module (func $kept (export "f") (param i32) (result i32) (i32.extend8_s (local.get 0))))';
  const { bytes } = await optimize(text, { debug: true, flags: ["--target=wasm1"] });
  const { stdout } = await run(["print"], { stdin: bytes });
  assert.match(stdout, /\$kept/);
  assert.doesNotMatch(stdout, /extend8_s/);
  const { warnings } = await optimize(text, { flags: ["--private-frames"] });
  assert.match(warnings[0].message, /`--private-frames` does nothing/);
});

test("bad input and bad options are errors that say what is wrong", async () => {
  const failure = await optimize("(module (func bogus))").catch((error) => error);
  assert.ok(failure instanceof IrtoolError && !failure.isInternal);
  assert.deepEqual(failure.diagnostics[0].span, { from: 14, to: 19 });
  await assert.rejects(optimize(new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0, 99])), /at offset/);
  await assert.rejects(optimize("(module)", { flags: ["--bogus"] }), /--bogus/);
  // @ts-expect-error
  await assert.rejects(optimize("(module)", { levle: "Oz" }), /no option `levle`/);
  // @ts-expect-error
  await assert.rejects(optimize(7), TypeError);
});

test("a panic is an internal error, and the next call works", async (context) => {
  // Reading the clock panics where there is none.
  const clock = context.mock.getter(globalThis, "performance", () => undefined);
  const failure = await optimize("(module)").catch((error) => error);
  clock.mock.restore();
  assert.ok(failure instanceof IrtoolError && failure.isInternal);
  assert.match(failure.message, /^internal error: irtool panicked: `Performance`[^]*the panic was at/);
  assert.equal(failure.diagnostics.length, 1);
  assert.ok(WebAssembly.validate((await optimize("(module)")).bytes));
});

test("the commands read and write files and streams", () => {
  const expected = natively("opt", "-Oz", checksum, "-o", "-");
  fs.symlinkSync("target.wasm", "link.wasm");
  assert.match(command("irtool", ["opt", "-Oz", "-j2", checksum, "-o", "link.wasm"]).stderr, / bytes /);
  assert.deepEqual(fs.readFileSync("target.wasm"), expected);
  const options = { input: fs.readFileSync(checksum), env: { ...process.env, BINARYEN_CORES: "2" } };
  assert.deepEqual(command("wasm-opt", ["-Oz", "-", "-o", "/dev/stdout"], options).stdout, expected);
});

test("a quiet run is quiet, on the Node in IRTOOL_OTHER_NODE too", () => {
  for (const node of [process.execPath, process.env.IRTOOL_OTHER_NODE ?? []].flat()) {
    const { status, stderr } = spawnSync(node, ["node_modules/.bin/irtool", "opt", "-q", checksum, "-o", "-"]);
    assert.deepEqual([status, String(stderr)], [0, ""], node);
  }
});

test("a terminal gets no binary", () => {
  assert.equal(shell('script -qec "irtool opt $0 -o /dev/stdout" /dev/null'), 1);
});

test("a run that fails changes no file", () => {
  fs.mkdirSync("outputs");
  fs.writeFileSync("outputs/debug.wasm", "old");
  const args = ["opt", checksum, "--separate-dwarf", "outputs/debug.wasm", "-o", "missing/out.wasm"];
  const { status, stderr } = command("irtool", args);
  assert.equal(status, 1);
  assert.match(stderr, /cannot write missing\/out.wasm/);
  assert.deepEqual(fs.readdirSync("outputs"), ["debug.wasm"]);
  assert.equal(fs.readFileSync("outputs/debug.wasm", "utf8"), "old");
});

test("a file that cannot be moved undoes the one before it", () => {
  const failSecondMove = `import fs from "node:fs";
    const move = fs.renameSync;
    let count = 0;
    fs.renameSync = (from, to) => { if (++count === 2) throw new Error("busy"); move(from, to); };`;
  const env = { ...process.env, NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(failSecondMove)}` };
  for (const names of [[], ["debug.wasm", "out.wasm"]]) {
    const place = fs.mkdtempSync("moves");
    names.forEach((name) => fs.writeFileSync(join(place, name), "old"));
    const args = ["opt", checksum, "--separate-dwarf", join(place, "debug.wasm"), "-o", join(place, "out.wasm")];
    const { status, stderr } = command("irtool", args, { env });
    assert.equal(status, 1);
    assert.match(stderr, /busy/);
    assert.deepEqual(fs.readdirSync(place), names);
    names.forEach((name) => assert.equal(fs.readFileSync(join(place, name), "utf8"), "old"));
  }
});

test("an output goes where the system's links lead", () => {
  const expected = natively("opt", checksum, "-o", "-");
  fs.mkdirSync("outer/inner", { recursive: true });
  fs.symlinkSync("outer/inner", "shortcut");
  fs.symlinkSync("shortcut/../second.wasm", "indirect.wasm");
  const places = { "shortcut/../first.wasm": "outer/first.wasm", "indirect.wasm": "outer/second.wasm", "a\\": "a\\" };
  for (const [path, place] of Object.entries(places)) {
    command("irtool", ["opt", checksum, "-o", path]);
    assert.deepEqual(fs.readFileSync(place), expected, path);
  }
  fs.symlinkSync("/dev/stdout", "screen");
  for (const path of ["screen", "/dev/fd/1"]) {
    shell(`(printf a; irtool opt "$0" -o ${path}; printf z) > log`);
    assert.deepEqual(fs.readFileSync("log"), Buffer.concat([Buffer.from("a"), expected, Buffer.from("z")]), path);
  }
  const twice = command("irtool", ["opt", checksum, "--separate-dwarf", "/dev/stdout", "-o", "-"]);
  assert.deepEqual([twice.status, twice.stdout.length], [1, 0]);
});

test("standard output must take the module, and standard error need take nothing", () => {
  fs.writeFileSync("kept.wasm", "old");
  assert.equal(shell('irtool opt "$0" --separate-dwarf kept.wasm -o - > /dev/full'), 1);
  assert.equal(fs.readFileSync("kept.wasm", "utf8"), "old");
  assert.equal(shell('irtool opt "$0" -o quiet.wasm 2> /dev/full'), 0);
  assert.equal(shell('irtool opt "$0" -o quiet.wasm 2>&1 | true'), 0);
});

test("a slow reader gets everything, from a pipe that does not block", () => {
  fs.writeFileSync("long.wat", `(module (memory (export "m") 9) (data (i32.const 0) "${"x".repeat(300_000)}"))`);
  // Touching `process.stdout` makes a pipe non-blocking.
  shell("node --import 'data:text/javascript,process.stdout' $(which irtool) opt long.wat -o - | (sleep 3; cat > long)");
  assert.ok(fs.readFileSync("long").equals(natively("opt", "long.wat", "-o", "-")));
});

test("each command works as the native one does, or says that it needs it", async () => {
  fs.copyFileSync(checksum, "a.wat");
  const files = { "a.wat": fs.readFileSync("a.wat") };
  const portable = [
    "print a.wat --show=lattice",
    "cfg a.wat",
    "verify a.wat",
    "passes",
    "run pass=-Oz,stackify a.wat",
    "size a.wat --json --compressed",
    "compare a.wat --against a.wat",
    "extract a.wat --func adler32 -o /dev/stdout",
  ];
  for (const args of portable.map((line) => line.split(" "))) {
    assert.equal(String(command("irtool", args).stdout), String(natively(...args)), args.join(" "));
  }
  const onlyNative = [
    "check a.wat a.wat",
    "compare a.wat",
    "prove a.wat a.wat",
    "run pass=sccp --prove a.wat",
    "reduce a.wat --test true -o b.wat",
    "test a.ir",
  ];
  for (const line of onlyNative) {
    const { status, stderr } = await run(line.split(" "), { files });
    assert.equal(status, 1, line);
    assert.match(stderr, /needs the native build/, line);
  }
});
