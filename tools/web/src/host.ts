// Runs the command, compiled to WebAssembly, as a process: a fresh instance for each call.

import glue from "./glue.js";

/** Standard output, or standard error. */
export type Stream = 1 | 2;

/** What the command asks of its surroundings. `tools/irtool/host/javascript.rs` is the other side. */
export interface Host {
  readonly argv: readonly string[];
  variable(name: string): string | undefined;
  readFile(path: string): Uint8Array;
  readStdin(): Uint8Array;
  /** Here and in `stage`, the bytes are lent for the call only. */
  write(stream: Stream, bytes: Uint8Array): void;
  isTerminal(stream: Stream): boolean;
  /** Gets a file ready, and changes nothing until `commit`. */
  stage(path: string, bytes: Uint8Array): void;
  commit(): void;
  diagnose(isError: boolean, message: string, from?: number, to?: number): void;
}

/** The exit status for a bug in irtool. */
export const INTERNAL_ERROR = 70;

let compiled: WebAssembly.Module | Promise<WebAssembly.Module> | undefined;

/** Supplies `irtool.wasm`, where it cannot be fetched from beside this script or is compiled already. */
export function useModule(module: WebAssembly.Module): void {
  compiled = module;
}

/** Compiles `irtool.wasm` once. The first call that needs it does this anyway. */
export async function load(): Promise<WebAssembly.Module> {
  try {
    return await (compiled ??= compile(new URL("./irtool.wasm", import.meta.url)));
  } catch (error) {
    compiled = undefined;
    throw error;
  }
}

async function compile(url: URL): Promise<WebAssembly.Module> {
  // An import of `node:fs` would trouble bundlers for the browser.
  if (url.protocol === "file:" && globalThis.process) {
    return WebAssembly.compile(process.getBuiltinModule("node:fs").readFileSync(url));
  }
  const response = await fetch(url);
  if (!response.ok) throw new Error(`cannot fetch ${url}: status ${response.status}`);
  return WebAssembly.compile(await response.arrayBuffer());
}

/** Returns the exit status. Whatever goes wrong inside ends with the instance. */
export async function execute(host: Host): Promise<number> {
  const instance = glue();
  await instance({ module_or_path: await load() });
  let isExplained = false;
  const diagnose: Host["diagnose"] = (isError, message, from, to) => {
    isExplained = message.startsWith("internal error");
    host.diagnose(isError, message, from, to);
  };
  try {
    return instance.run({ ...host, diagnose });
  } catch (trap) {
    // A panic has been reported by now. Running out of memory or of stack has not.
    if (!isExplained) {
      const message =
        `internal error: irtool stopped with "${trap}"\n` +
        "help: it may have run out of memory, of which WebAssembly has 4 GiB; try the native build";
      host.diagnose(true, message);
      host.write(2, new TextEncoder().encode(`error: ${message}\n`));
    }
    return INTERNAL_ERROR;
  }
}
