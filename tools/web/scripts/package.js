// Builds `dist/`: the command compiled to WebAssembly and optimized by itself, and the code around it.
// With `--quick`, nothing is optimized.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";

const TARGET = "wasm32-unknown-unknown";
const isQuick = process.argv.includes("--quick");
const profile = isQuick ? "web-quick" : "web";
process.chdir(join(import.meta.dirname, ".."));

/**
 * Runs a program, and stops the build if it fails. Standard output is left to `npm pack`.
 * @param {string} program
 * @param {string[]} args
 */
function run(program, ...args) {
  try {
    execFileSync(program, args, { stdio: ["ignore", 2, 2] });
  } catch (error) {
    console.error(`${error}\nThe build needs \`npm ci\`, Rust, and \`rustup target add ${TARGET}\`.`);
    process.exit(1);
  }
}

fs.rmSync("dist", { recursive: true, force: true });
run(process.execPath, "node_modules/typescript/bin/tsc", "--project", "src");

const command = ["--package=irtool", "--bin=irtool", "--no-default-features", "--features=cli"];
run("cargo", "build", "--locked", ...command, `--target=${TARGET}`, `--profile=${profile}`);
const metadata = execFileSync("cargo", ["metadata", "--no-deps", "--format-version=1"]);
const built = join(JSON.parse(String(metadata)).target_directory, TARGET, profile);
const bound = join(built, "bound");
const generator = ["--package=irtool-bindgen", "--features=generator", "--profile=web-quick"];
run("cargo", "run", "--locked", ...generator, "--", join(built, "irtool.wasm"), bound);

// The glue keeps its instance in a variable, so each instance needs its own copy.
const glue = fs.readFileSync(join(bound, "irtool.js"), "utf8");
fs.writeFileSync("dist/glue.js", `export default function glue() {\n${glue}\nreturn wasm_bindgen;\n}\n`);
fs.copyFileSync(join(bound, "irtool_bg.wasm"), "dist/irtool.wasm");
for (const licence of ["LICENSE-APACHE", "LICENSE-MIT"]) {
  fs.copyFileSync(join("../..", licence), join("dist", licence));
}
if (!isQuick) {
  run(process.execPath, "bin/irtool.js", "opt", "-Os", "dist/irtool.wasm", "-o", "dist/irtool.wasm");
}
