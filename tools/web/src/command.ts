// The command line, on Node's files and streams.

import { execute, type Stream } from "./host.js";

// An `import` would load all that each of these can lead to, which shows in a short run.
const fs = process.getBuiltinModule("node:fs");
const { basename, dirname, isAbsolute, join, sep } = process.getBuiltinModule("node:path");
const { isatty } = process.getBuiltinModule("node:tty");
const v8 = process.getBuiltinModule("node:v8");

/**
 * V8 would spend longer optimizing irtool than a run on several megabytes takes. These keep to its
 * baseline compiler, without counters, and have it look at no function before that is called.
 */
const ENGINE_FLAGS =
  "--no-wasm-tier-up --no-wasm-dynamic-tiering --wasm-lazy-validation" +
  // Node 22's V8 lacks this one, and would say so on every run.
  (parseInt(process.versions.v8) >= 13 ? " --no-wasm-inlining" : "");

const STDOUT = "/dev/fd/1";

/** Runs this process's arguments as those of `program`. */
export async function main(program: "irtool" | "wasm-opt"): Promise<void> {
  v8.setFlagsFromString(ENGINE_FLAGS);
  // From each file to the temporary one that will take its place.
  const staged = new Map<string, string>();
  let streamed: { device: string; bytes: Uint8Array }[] = [];
  const claimStdout = () => {
    if (streamed.some(({ device }) => device === STDOUT)) throw new Error("another output goes there");
  };
  const status = await execute({
    argv: [program, ...process.argv.slice(2)],
    variable: (name) => process.env[name],
    readFile: (path) => fs.readFileSync(path),
    readStdin: () => fs.readFileSync(0),
    write(stream, bytes) {
      if (stream === 1) claimStdout();
      write(stream, bytes);
    },
    isTerminal: isatty,
    stage(path, bytes) {
      const existing = fs.statSync(path, { throwIfNoEntry: false });
      if (existing?.isDirectory() || path.endsWith("/") || path.endsWith(sep)) throw new Error("is a directory");
      const file = followLinks(path);
      if (file === STDOUT) claimStdout();
      if (file === STDOUT && bytes[0] === 0 && isatty(1)) throw new Error("it is a terminal, and the module is binary");
      if (dirname(file) === dirname(STDOUT) || (existing && !existing.isFile())) {
        streamed.push({ device: file, bytes: bytes.slice() });
      } else {
        if (staged.has(file)) throw new Error("another output goes there");
        const temporary = temporaryFor(file);
        staged.set(file, temporary);
        fs.writeFileSync(temporary, bytes, { flag: "wx" });
        if (existing) fs.chmodSync(temporary, existing.mode);
      }
    },
    commit() {
      for (const { device, bytes } of streamed) {
        if (device === STDOUT) write(1, bytes);
        else fs.appendFileSync(device, bytes);
      }
      replace([...staged]);
      streamed = [];
      staged.clear();
    },
    diagnose() {},
  });
  staged.forEach((temporary) => fs.rmSync(temporary, { force: true }));
  process.exitCode = status;
}

function temporaryFor(file: string): string {
  return join(dirname(file), `.tmp${Math.random().toString(36).slice(2)}`);
}

/** Moves each temporary file to its place. If one cannot go there, those before it are put back. */
function replace(moves: [string, string][]): void {
  if (moves.length === 0) return;
  const [[file, temporary], ...rest] = moves;
  if (rest.length === 0) return fs.renameSync(temporary, file);
  const [backup, existed] = [temporaryFor(file), fs.existsSync(file)];
  try {
    if (existed) fs.copyFileSync(file, backup, fs.constants.COPYFILE_EXCL);
    fs.renameSync(temporary, file);
    try {
      replace(rest);
    } catch (error) {
      if (existed) fs.renameSync(backup, file);
      else fs.rmSync(file);
      throw error;
    }
  } finally {
    fs.rmSync(backup, { force: true });
  }
}

/** Node's streams would report a failure only after the files were replaced. */
function write(stream: Stream, bytes: Uint8Array): void {
  // Only they can show UTF-8 on a Windows console, though.
  if (isatty(stream)) return void (stream === 1 ? process.stdout : process.stderr).write(bytes.slice());
  for (let done = 0; done < bytes.length; ) {
    try {
      done += fs.writeSync(stream, bytes, done);
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      // A reader that has seen enough, such as `head`, is no error.
      if (code === "EPIPE") return;
      if (code !== "EAGAIN") throw error;
      // The pipe is full, and whoever shares it has made it non-blocking.
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    }
  }
}

/**
 * Unlike `realpath`, lets the last link dangle, and stops at a descriptor. `stat` has already refused a cycle.
 * Only the system may resolve `..`, since Node's own functions take no account of a link before it.
 */
function followLinks(path: string): string {
  const folder = fs.realpathSync.native(dirname(path));
  const descriptors = dirname(STDOUT);
  if (fs.existsSync(descriptors) && fs.realpathSync.native(descriptors) === folder) {
    return join(descriptors, basename(path));
  }
  if (!fs.lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) return join(folder, basename(path));
  const target = fs.readlinkSync(path);
  return followLinks(isAbsolute(target) ? target : folder + sep + target);
}
