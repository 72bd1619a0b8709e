import { INTERNAL_ERROR } from "./host.js";
import { type Content, type Diagnostic, type Outcome, run } from "./run.js";

export { load, useModule } from "./host.js";
export { type Content, type Diagnostic, type Inputs, type Outcome, run } from "./run.js";

export interface Options {
  /** `O3` for the fastest code, `Oz` for the smallest, `Od` for the smallest download. The default is `Os`. */
  level?: "O0" | "O1" | "O2" | "O3" | "Os" | "Oz" | "Od";
  /** Keep names and DWARF. */
  debug?: boolean;
  /** Any other flags of `irtool opt`, such as `--closed-world` or `--target=wasm1`. */
  flags?: readonly string[];
}

export interface Optimized {
  bytes: Uint8Array<ArrayBuffer>;
  warnings: Diagnostic[];
}

/** Bad input, a bad flag, or a bug in irtool. The message is what the command would print. */
export class IrtoolError extends Error {
  override readonly name = "IrtoolError";
  /** Whether irtool is at fault. Later calls work all the same. */
  readonly isInternal: boolean;
  readonly diagnostics: Diagnostic[];

  constructor({ status, stderr, diagnostics }: Outcome) {
    super(stderr.replace(/^\s*error: /, "").trimEnd() || "irtool wrote no module");
    this.isInternal = status === INTERNAL_ERROR;
    this.diagnostics = diagnostics;
  }
}

/** Optimizes a module or a component, given as binary, as WebAssembly text or as textual IR. */
export async function optimize(input: Content, options: Options = {}): Promise<Optimized> {
  const { level, debug, flags = [], ...others } = options;
  for (const name of Object.keys(others)) {
    throw new TypeError(`there is no option \`${name}\`; flags of \`irtool opt\` go in \`flags\``);
  }
  const args = ["opt", "input", "-o", "output", "--quiet", ...flags];
  if (level) args.push(`-O${level.replace(/^O/, "")}`);
  if (debug) args.push("-g");
  const outcome = await run(args, { files: { input } });
  if (!outcome.files.output) throw new IrtoolError(outcome);
  return { bytes: outcome.files.output, warnings: outcome.diagnostics };
}
