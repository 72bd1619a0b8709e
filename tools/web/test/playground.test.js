// Uses the built playground in headless Chromium, which is on PATH or named by CHROMIUM.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { after, afterEach, test } from "node:test";
import { context } from "esbuild";
import { optimize } from "irtool";
import lz from "lz-string";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

const server = await context({});
const { port } = await server.serve({ servedir: join(import.meta.dirname, "../site"), host: "127.0.0.1" });
const origin = `http://127.0.0.1:${port}`;
const executablePath = process.env.CHROMIUM ?? String(execFileSync("which", ["chromium"])).trim();
const browser = await chromium.launch({ executablePath });
after(() => Promise.all([browser.close(), server.dispose()]));

/** Errors, dialogs and requests to anywhere else, of which there must be none. @type {string[]} */
const surprises = [];
afterEach(async () => {
  await Promise.all(browser.contexts().map((it) => it.close()));
  assert.deepEqual(surprises.splice(0), []);
});

async function visit(url = origin, viewport = { width: 1280, height: 900 }) {
  const page = await browser.newPage({ viewport, permissions: ["clipboard-read", "clipboard-write"] });
  page.setDefaultTimeout(120_000);
  page.on("pageerror", (error) => surprises.push(error.message));
  page.on("console", (message) => message.type() === "error" && surprises.push(message.text()));
  page.on("dialog", (dialog) => surprises.push(dialog.message()));
  page.on("request", (request) => new URL(request.url()).origin !== origin && surprises.push(request.url()));
  await page.goto(url);
  await settled(page);
  return page;
}

/** Waits until the work is done, and returns the output's text. @param {Page} page */
async function settled(page) {
  await page.locator("body[data-state]:not([data-state=busy])").waitFor();
  assert.match(await page.getByRole("status").innerText(), / ms$/);
  return (await page.locator("#output").textContent()) ?? "";
}

/** @param {Page} page @param {string} name */
async function press(page, name) {
  await page.getByRole("button", { name, exact: true }).click();
  return settled(page);
}

/** @param {Page} page @param {string} code */
async function write(page, code) {
  await page.getByRole("textbox", { name: "Code" }).press("ControlOrMeta+a");
  await page.keyboard.insertText(code);
  return settled(page);
}

/** @param {Page} page @param {string} name @param {Uint8Array} bytes */
async function drop(page, name, bytes) {
  const dataTransfer = await page.evaluateHandle(
    ({ name, bytes }) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([new Uint8Array(bytes)], name));
      return transfer;
    },
    { name, bytes: [...bytes] },
  );
  await page.dispatchEvent("#editor .cm-content", "drop", { dataTransfer });
  await page.locator("#command", { hasText: name }).waitFor();
}

const PRODUCT = 'func $f() -> i32 export "f" {\n    %x = i32.mul 6, 7\n    return %x\n}\n';

test("an edit shows its result in every view", async () => {
  const page = await visit();
  assert.match(await write(page, PRODUCT), /i32.mul 6, 7.*return 42/);
  assert.doesNotMatch(await press(page, "Result"), /i32.mul/);
  assert.match(await press(page, "Steps"), /return 42/);
  assert.deepEqual(await page.locator("#parts button").allInnerTexts(), ["sccp"]);
  assert.match(await press(page, "Lattice"), /i32.mul 6, 7 *;.*42/);
  assert.match(await press(page, "Graph"), /i32.mul/);
  assert.match(await press(page, "After"), /return 42/);
  assert.match(await press(page, "Back end"), /42/);
  assert.match(await press(page, "wasm"), /\(module.*i32.const 42/);
  assert.match(await press(page, "Remove sccp"), /i32.mul/);
  await page.getByLabel("Add a pass").selectOption("sccp");
  assert.doesNotMatch(await settled(page), /i32.mul/);
});

test("every example has something to show", async () => {
  const page = await visit();
  const names = await page.locator("#examples option:enabled").allTextContents();
  assert.ok(names.length > 5);
  for (const label of names) {
    await page.getByLabel("Example").selectOption({ label });
    await settled(page);
    assert.equal(await page.locator("#error:visible, #output .note").count(), 0, label);
  }
});

test("the text of a graph stays in its boxes", async () => {
  const page = await visit();
  await press(page, "Graph");
  const margins = await page.locator(".graphs .node text").evaluateAll((lines) =>
    lines.map((line) => {
      const box = line.parentElement?.querySelector("polygon")?.getBoundingClientRect();
      return (box?.right ?? 0) - line.getBoundingClientRect().right;
    }),
  );
  assert.ok(margins.length > 10 && margins.every((margin) => margin > 0), margins.join());
});

test("an error is marked where it is, until it is mended", async () => {
  const page = await visit();
  await write(page, `; größer als ∞ 😀\n${PRODUCT.replace("i32.mul", "i32.mull")}`);
  assert.match(await page.getByRole("alert").innerText(), /input.ir:3:10/);
  assert.equal(await page.locator(".cm-lintRange-error").innerText(), "i32.mull");
  await write(page, "(module (func bogus))");
  assert.equal(await page.locator(".cm-lintRange-error").innerText(), "bogus");
  await write(page, PRODUCT);
  assert.equal(await page.locator("#error:visible, .cm-lintRange-error").count(), 0);
});

test("a shared address opens the same thing, on a phone too", async () => {
  const page = await visit();
  await write(page, PRODUCT);
  await press(page, "-Oz");
  await press(page, "Back end");
  const output = await press(page, "wasm");
  await press(page, "Copy link");
  const link = await page.evaluate(() => navigator.clipboard.readText());
  const phone = await visit(link, { width: 360, height: 740 });
  assert.equal(await settled(phone), output);
  assert.match(await phone.locator("#command").innerText(), /pass=-Oz/);
  assert.equal(await phone.evaluate(() => document.documentElement.scrollWidth), 360);
  assert.match(await settled(await visit(`${origin}/#code=%%%&view=nonsense`)), /\$sum/);
});

test("a damaged address opens the first example, and never other code", async () => {
  const packed = lz.compressToEncodedURIComponent(PRODUCT);
  const unpacked = (/** @type {string} */ text) => lz.decompressFromEncodedURIComponent(text);
  const cuts = Array.from(packed, (_, length) => packed.slice(0, length));
  const misleading = cuts.find((cut) => unpacked(cut) && unpacked(cut) !== PRODUCT);
  assert.ok(misleading);
  assert.throws(() => unpacked("zAEEEBMBsF"));
  for (const code of [misleading, "zAEEEBMBsF"]) {
    assert.match(await settled(await visit(`${origin}/#${new URLSearchParams({ code })}`)), /\$sum/);
  }
});

test("warnings and reports stay out of the steps", async () => {
  const page = await visit();
  // A warning about a long line has another form.
  const functions = '(func (export "f") (result i32) (i32.div_s (i32.add (i32.const 1) (i32.const 2)) (i32.const 0)))';
  const [warns, calm] = [`(module ${" ".repeat(400)}${functions})`, PRODUCT];
  await press(page, "Steps");
  for (const [code, flags] of [[warns, ""], [calm, "--time-passes"], [calm, "--remarks"], [calm, "--stats=json"]]) {
    await page.getByLabel("Flags").fill(flags);
    await write(page, code);
    await page.locator("#parts button").last().click();
    assert.match(await settled(page), /^\d*features .*\}$/, flags);
    assert.doesNotMatch(await settled(page), /warning|applied|rewrites/, flags);
  }
});

test("flags do not upset the views", async () => {
  const page = await visit();
  await write(page, `${PRODUCT}func $g() -> i32 export "g" {\n    %x = call $f()\n    return %x\n}\n`);
  await page.getByLabel("Flags").fill("--func g -g");
  assert.equal(await settled(page), "Nothing changed.");
  await press(page, "Graph");
  assert.match(await press(page, "After"), /call \$f/);
  assert.equal(await page.locator("#output svg").count(), 1);
  assert.equal(await page.locator("#error").textContent(), "");
  await page.getByLabel("Flags").fill("-g");
  await press(page, "Back end");
  assert.match(await press(page, "wasm"), /\(module/);
  await page.getByLabel("Flags").fill("--help");
  await drop(page, "my module.wasm", (await optimize(PRODUCT)).bytes);
  await settled(page);
  assert.match(await page.getByRole("alert").innerText(), /wrote no module/);
  assert.match(await page.locator("#command").innerText(), / 'my module.wasm' -o /);
});

test("dropped text is never measured as text", async () => {
  const page = await visit();
  await page.locator("#sizes").evaluate((sizes) => {
    const record = () => (document.title += ` ${sizes.querySelector("p")?.textContent}`);
    new MutationObserver(record).observe(sizes, { childList: true });
  });
  await drop(page, "product.ir", Buffer.from(PRODUCT));
  await settled(page);
  assert.equal((await page.title()).match(/→/g)?.length, 1);
});

test("a dropped module is measured, and its download works", async () => {
  const page = await visit();
  const { bytes } = await optimize(PRODUCT, { level: "O0", debug: true });
  await press(page, "-O0");
  await drop(page, "product.wasm", bytes);
  await settled(page);
  assert.match(await page.locator("#command").innerText(), /opt -Os /);
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Download").click()]);
  assert.equal(download.suggestedFilename(), "product.opt.wasm");
  const optimized = fs.readFileSync(await download.path());
  const { instance } = await WebAssembly.instantiate(optimized);
  assert.equal(/** @type {Function} */ (instance.exports.f)(), 42);
  const sizes = await page.locator(".card p").allInnerTexts();
  assert.equal(sizes[0], `${bytes.length} → ${optimized.length} bytes`);
  assert.match(sizes.join(), /^(\d+ → \d+ bytes,?){3}$/);
  assert.match((await page.frameLocator("#treemap").getByRole("img").first().textContent()) ?? "", /code/);
});

test("a file that is not wasm is refused by name", async () => {
  const page = await visit();
  await drop(page, "photo.png", new Uint8Array([0x89, 0x50, 0x4e, 0x47, 0x0d, 0x0a, 0x1a, 0x0a]));
  await settled(page);
  assert.match(await page.getByRole("alert").innerText(), /photo.png/);
  assert.ok(await page.getByText("Download").isHidden());
});

test("names that contain HTML stay text", async () => {
  const name = "<img src=x onerror=alert(1)>&amp;";
  const code = PRODUCT.replace("$f", `$"${name}"`);
  const page = await visit();
  await write(page, code);
  for (const view of ["Result", "Diff", "Steps", "Lattice", "Graph"]) {
    assert.ok((await press(page, view)).includes(name), view);
    assert.equal(await page.locator("img[src=x]").count(), 0);
  }
  await drop(page, `${name}.wasm`, (await optimize(code, { debug: true })).bytes);
  await settled(page);
  assert.equal(await page.locator("#file-name").innerText(), `${name}.wasm`);
  const treemap = page.frameLocator("#treemap");
  assert.ok((await treemap.getByRole("img").first().textContent())?.includes(name));
  assert.equal((await treemap.locator("img").count()) + (await page.locator("img[src=x]").count()), 0);
});

test("work can be cancelled, and run again", async () => {
  const page = await visit();
  // The worker stays busy until it is ended.
  const [worker] = page.workers();
  await worker.evaluate(() => void Object.assign(WebAssembly, { instantiate: () => new Promise(() => {}) }));
  await page.getByRole("button", { name: "Result" }).click();
  await Promise.all([worker.waitForEvent("close"), page.getByRole("button", { name: "Cancel" }).click()]);
  assert.equal(await page.getByRole("status").innerText(), "Cancelled");
  assert.doesNotMatch(await press(page, "Run again"), /i32.mul/);
});
