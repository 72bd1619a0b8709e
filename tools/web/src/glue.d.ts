import type { Host } from "./host.js";

/** Makes a fresh copy of wasm-bindgen's glue, which holds one instance. The build writes it. */
export default function glue(): {
  (source: { module_or_path: WebAssembly.Module }): Promise<unknown>;
  run(host: Host): number;
};
