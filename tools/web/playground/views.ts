// The ways to look at the code in the editor. Each is one or two commands.

import type { Outcome } from "irtool";

import { type Choice, element } from "./dom.js";
import { listing } from "./editor.js";
import type { Tools } from "./jobs.js";
import { stepsOf } from "./steps.js";

/** A line of `irtool passes`. */
export interface Pass {
  name: string;
  kind: string;
  summary: string;
}

export interface Subject {
  /** Runs a command that takes no passes on the code. */
  inspect(args: string[]): Promise<Outcome>;
  /** Prints the code as `transform` would with no passes. */
  print(): Promise<Outcome>;
  /** Runs `irtool run` with the chosen passes, and perhaps a stage of the back end after them. */
  transform(args?: string[], stage?: string): Promise<Outcome>;
  /** Runs `irtool cfg` on the code, or on what the chosen passes make of it. */
  graph(isAfter: boolean): Promise<Outcome>;
  draw: Tools["draw"];
  passes: Pass[];
  part: string;
}

/** What a view has to show. `render` is called only once the page is ready for it. */
export interface Shown {
  parts?: Choice[];
  part?: string;
  render(part: string): Node;
  /** Whether `render` can show any part, with no more work. */
  isComplete?: boolean;
}

interface View extends Choice {
  compute(subject: Subject): Promise<Shown>;
}

export const SIDES = [
  { value: "before", label: "Before" },
  { value: "after", label: "After" },
];

const note = (text: string) => element("p", { className: "note quiet" }, text);

export const VIEWS: View[] = [
  {
    value: "result",
    label: "Result",
    hint: "The IR after the passes",
    async compute({ transform }) {
      const { stdout } = await transform();
      return { render: () => (stdout.trim() ? listing(stdout) : note("Nothing is left. Is anything exported?")) };
    },
  },
  {
    value: "diff",
    label: "Diff",
    hint: "What the passes changed",
    async compute({ print, transform }) {
      const [before, after] = [(await print()).stdout, (await transform()).stdout];
      return { render: () => (before === after ? note("Nothing changed.") : listing(after, { original: before })) };
    },
  },
  {
    value: "steps",
    label: "Steps",
    hint: "Each pass that changed something, in turn",
    async compute({ print, transform, passes, part }) {
      const module = (await print()).stdout;
      const find = (name: string) => passes.find((pass) => pass.name === name);
      const log = (await transform(["--print-after-all"])).stderr;
      const steps = stepsOf(module, log, (name) => find(name)?.kind === "function");
      if (steps.length === 0) return { render: () => note("No pass changed anything.") };
      const hasSeveral = new Set(steps.flatMap(({ func }) => func ?? [])).size > 1;
      const parts = steps.map(({ pass, func }, index) => ({
        value: String(index),
        label: func && hasSeveral ? `${pass} ${func}` : pass,
        hint: find(pass)?.summary,
      }));
      const render = (index: string) => listing(steps[Number(index)].after, { original: steps[Number(index)].before });
      return { parts, part: among(parts, part), render, isComplete: true };
    },
  },
  {
    value: "lattice",
    label: "Lattice",
    hint: "What SCCP knows of each value and edge in the input",
    async compute({ inspect }) {
      const { stdout } = await inspect(["print", "--show=lattice"]);
      return { render: () => listing(stdout, { wraps: true }) };
    },
  },
  {
    value: "graph",
    label: "Graph",
    hint: "The control-flow graph",
    async compute({ graph, draw, part: wanted }) {
      const part = among(SIDES, wanted);
      const graphs = (await graph(part === "after")).stdout.split(/^(?=digraph )/m).filter(Boolean);
      const pictures = await Promise.all(graphs.map(draw));
      const parse = (svg: string) => new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
      const render = () =>
        pictures.length > 0
          ? element("div", { className: "graphs" }, ...pictures.map(parse))
          : note("There is no function with a body.");
      return { parts: SIDES, part, render };
    },
  },
  {
    value: "back-end",
    label: "Back end",
    hint: "From SSA to WebAssembly, stage by stage",
    async compute({ transform, passes, part: wanted }) {
      const stages = passes.filter(({ kind }) => kind === "back end");
      const parts = stages.map(({ name, summary }) => ({ value: name, label: name, hint: summary }));
      parts.push({ value: "wasm", label: "wasm", hint: "The finished module, as text" });
      const part = among(parts, wanted);
      const text =
        part === "wasm"
          ? new TextDecoder().decode((await transform(["-g", "-o", "out.wat"])).files["out.wat"])
          : (await transform([], part)).stdout;
      return { parts, part, render: () => listing(text) };
    },
  },
];

function among(parts: Choice[], wanted: string): string {
  return (parts.find(({ value }) => value === wanted) ?? parts[0]).value;
}
