// The command line, on Node's files and streams.

import { execute, type Stream } from "./host.js";

// An `import` would load all that each of these can lead to, which shows in a short run.
const fs = process.getBuiltinModule("node:fs");
const { basename, dirname, join, resolve } = process.getBuiltinModule("node:path");
const { isatty } = process.getBuiltinModule("node:tty");
const v8 = process.getBuiltinModule("node:v8");

/**
 * V8 would spend longer optimizing irtool than a run on several megabytes takes. These keep to its
 * baseline compiler, without counters, and have it look at no function before that is called.
 */
const ENGINE_FLAGS =
  "--no-wasm-tier-up --no-wasm-dynamic-tiering --no-wasm-inlining --wasm-lazy-validation";

/** Runs this process's arguments as those of `program`. */
export async function main(program: "irtool" | "wasm-opt"): Promise<void> {
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    // A reader that has seen enough, such as `head`, is no error.
    if (error.code === "EPIPE") return;
    console.error(`error: cannot write to standard output: ${error.message}`);
    process.exit(1);
  });
  v8.setFlagsFromString(ENGINE_FLAGS);
  const write = (stream: Stream, bytes: Uint8Array) =>
    (stream === 1 ? process.stdout : process.stderr).write(bytes.slice());
  // From each file to the temporary one that will take its place.
  const staged = new Map<string, string>();
  let streamed: (() => void)[] = [];
  const status = await execute({
    argv: [program, ...process.argv.slice(2)],
    variable: (name) => process.env[name],
    readFile: (path) => fs.readFileSync(path),
    readStdin: () => fs.readFileSync(0),
    write,
    isTerminal: isatty,
    stage(path, lent) {
      const bytes = lent.slice();
      const existing = fs.statSync(path, { throwIfNoEntry: false });
      if (existing?.isDirectory() || /[\\/]$/.test(path)) throw new Error("is a directory");
      if (path === "/dev/stdout") {
        streamed.push(() => write(1, bytes));
      } else if (/^\/dev\/(fd\/|stderr$)/.test(path) || (existing && !existing.isFile())) {
        streamed.push(() => fs.appendFileSync(path, bytes));
      } else {
        const file = followLinks(path);
        if (staged.has(file)) throw new Error("another output goes there");
        const temporary = join(dirname(file), `.tmp${Math.random().toString(36).slice(2)}`);
        staged.set(file, temporary);
        fs.writeFileSync(temporary, bytes, { flag: "wx" });
        if (existing) fs.chmodSync(temporary, existing.mode);
      }
    },
    commit() {
      streamed.forEach((send) => send());
      staged.forEach((temporary, file) => fs.renameSync(temporary, file));
      streamed = [];
      staged.clear();
    },
    diagnose() {},
  });
  staged.forEach((temporary) => fs.rmSync(temporary, { force: true }));
  process.exitCode = status;
}

/** Unlike `realpath`, lets the last link dangle. `stat` has already refused a cycle. */
function followLinks(path: string): string {
  const folder = fs.realpathSync(dirname(path));
  const isLink = fs.lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink();
  return isLink ? followLinks(resolve(folder, fs.readlinkSync(path))) : join(folder, basename(path));
}
