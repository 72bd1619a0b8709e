// The command line, on files in memory.

import { execute } from "./host.js";

/** Bytes, or text that stands for its UTF-8. */
export type Content = Uint8Array | ArrayBuffer | string;

export interface Inputs {
  /** The only files that the command can read, by path. */
  files?: Record<string, Content>;
  stdin?: Content;
  env?: Record<string, string>;
}

export interface Diagnostic {
  severity: "error" | "warning";
  message: string;
  /** Where in a text input, as offsets into its UTF-8. */
  span?: { from: number; to: number };
}

export interface Outcome {
  /** 0, 1 for bad input or a failed check, or 70 for a bug in irtool. */
  status: number;
  /** As text. A binary module has to go to a file. */
  stdout: string;
  stderr: string;
  /** The files that the command wrote, by path. */
  files: Record<string, Uint8Array<ArrayBuffer>>;
  /** The errors and warnings that `stderr` spells out. */
  diagnostics: Diagnostic[];
}

/** Runs `irtool` with these arguments. It touches no real file, and blocks its thread. */
export async function run(args: readonly string[], inputs: Inputs = {}): Promise<Outcome> {
  const files = new Map(Object.entries(inputs.files ?? {}).map(([path, it]) => [path, bytesOf(it)]));
  const stdin = bytesOf(inputs.stdin ?? "");
  const staged = new Map<string, Uint8Array<ArrayBuffer>>();
  const outcome: Outcome = { status: 0, stdout: "", stderr: "", files: {}, diagnostics: [] };
  const decoder = new TextDecoder();
  outcome.status = await execute({
    argv: ["irtool", ...args.map(String)],
    variable: (name) => inputs.env?.[name],
    readFile(path) {
      const bytes = files.get(path);
      if (!bytes) throw new Error("no such file");
      return bytes;
    },
    readStdin: () => stdin,
    write(stream, bytes) {
      outcome[stream === 1 ? "stdout" : "stderr"] += decoder.decode(bytes);
    },
    isTerminal: () => false,
    stage(path, bytes) {
      if (staged.has(path)) throw new Error("another output goes there");
      staged.set(path, bytes.slice());
    },
    commit() {
      outcome.files = { ...outcome.files, ...Object.fromEntries(staged) };
      staged.clear();
    },
    diagnose(isError, message, from, to) {
      const place = from !== undefined && to !== undefined && { span: { from, to } };
      outcome.diagnostics.push({ severity: isError ? "error" : "warning", message, ...place });
    },
  });
  return outcome;
}

function bytesOf(content: Content): Uint8Array {
  if (typeof content === "string") return new TextEncoder().encode(content);
  if (content instanceof ArrayBuffer) return new Uint8Array(content);
  if (ArrayBuffer.isView(content)) {
    return new Uint8Array(content.buffer, content.byteOffset, content.byteLength);
  }
  throw new TypeError("an input must be a Uint8Array, an ArrayBuffer or a string");
}
