// The page for a dropped module. The quick results come first, and Brotli last.

import { IrtoolError } from "irtool";

import { byId, choices, element, say, showCommand } from "./dom.js";
import type { Tools } from "./jobs.js";
import { flagsOf, type State } from "./state.js";
import { SIDES } from "./views.js";

export interface Dropped {
  name: string;
  bytes: ArrayBuffer;
}

type Pair<T> = [before: T, after: T];

/** The name is above the frame already, and a phone has no room for bars. */
const EMBEDDED = `<style>
  h1 { display: none } body { margin-block: 0 }
  @media (width < 500px) { .track { display: none } }
</style>`;

export async function shrink(tools: Tools, state: State, file?: Dropped): Promise<void> {
  byId("report").hidden = true;
  say(byId("file-error"), "");
  byId("command").textContent = "";
  if (!file) return;
  try {
    await report(tools, ["opt", state.level, ...flagsOf(state)], file);
  } catch (error) {
    if (!(error instanceof IrtoolError)) throw error;
    say(byId("file-error"), error.message);
  }
}

async function report({ irtool }: Tools, args: string[], file: Dropped): Promise<void> {
  // A name that starts with a dash would be taken for a flag.
  const input = file.name.replace(/^-/, "./-");
  const output = `${input.replace(/\.(wasm|wat|ir)$/, "")}.opt.wasm`;
  const command = [...args, input, "-o", output];
  showCommand(command);
  const outcome = await irtool(command, { files: { [input]: file.bytes } });
  const { files: written, diagnostics } = outcome;
  // A flag such as `--help` succeeds without writing.
  if (!written[output]) throw new IrtoolError(outcome);
  const files = { [input]: file.bytes, ...written };
  const size = async (...flags: string[]): Promise<Pair<string>> => {
    const of = async (name: string) => (await irtool(["size", name, ...flags], { files })).stdout;
    return [await of(input), await of(output)];
  };

  const download = byId<HTMLAnchorElement>("download");
  URL.revokeObjectURL(download.href);
  download.href = URL.createObjectURL(new Blob([written[output]], { type: "application/wasm" }));
  download.download = output.replace("./", "");
  byId("file-name").textContent = file.name;
  say(byId("warnings"), diagnostics.map(({ message }) => `warning: ${message}`).join("\n"));
  // Text is measured as the binary that it stands for, which only `irtool size` knows.
  const isBinary = new Uint8Array(file.bytes)[0] === 0;
  const raw = card("Raw", isBinary ? [file.bytes.byteLength, written[output].length] : undefined);
  byId("sizes").replaceChildren(raw, card("gzip"), card("Brotli"));
  showTreemap(await size("--html", "-"), SIDES[0].value);
  byId("report").hidden = false;

  const [before, after] = (await size("--json", "--compressed")).map((json) => JSON.parse(json));
  const labels = Object.entries({ bytes: "Raw", gzip: "gzip", brotli: "Brotli" });
  byId("sizes").replaceChildren(...labels.map(([key, label]) => card(label, [before[key], after[key]])));
}

function showTreemap(pages: Pair<string>, side: string): void {
  choices(byId("sides"), SIDES, side, (chosen) => showTreemap(pages, chosen));
  const page = pages[SIDES.findIndex(({ value }) => value === side)];
  byId<HTMLIFrameElement>("treemap").srcdoc = page + EMBEDDED;
}

function card(label: string, sizes?: Pair<number>): HTMLElement {
  const change = element("strong", {}, "…");
  const detail = element("p", { className: "quiet" }, "Compressing");
  const gauge = element("div", { className: "gauge" });
  if (sizes) {
    const ratio = sizes[1] / sizes[0];
    const format = { style: "percent", signDisplay: "exceptZero", minimumFractionDigits: 1 } as const;
    change.textContent = (ratio - 1).toLocaleString("en", format);
    change.classList.toggle("worse", ratio > 1);
    detail.textContent = `${sizes.map((bytes) => bytes.toLocaleString("en")).join(" → ")} bytes`;
    gauge.style.setProperty("--share", `${100 * ratio}%`);
  }
  return element("div", { className: "card" }, element("h2", {}, label), change, detail, gauge);
}
