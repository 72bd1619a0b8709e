// Builds the playground into `site/`, from the package in `dist/`. With `--serve`, serves it too.

import fs from "node:fs";
import { join } from "node:path";
import { context } from "esbuild";

process.chdir(join(import.meta.dirname, ".."));
fs.rmSync("site", { recursive: true, force: true });
const bundler = await context({
  entryPoints: ["index.html", "main.ts", "worker.ts", "style.css"].map((it) => `playground/${it}`),
  loader: { ".html": "copy", ".ir": "text", ".wat": "text" },
  outdir: "site",
  format: "esm",
  bundle: true,
  splitting: true,
  minify: true,
});
await bundler.rebuild();
fs.copyFileSync("dist/irtool.wasm", "site/irtool.wasm");
if (process.argv.includes("--serve")) {
  const { port } = await bundler.serve({ servedir: "site", host: "127.0.0.1" });
  console.log(`The playground is at http://127.0.0.1:${port}/`);
} else {
  await bundler.dispose();
}
