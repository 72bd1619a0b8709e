// The page with the editor.

import { type Diagnostic, IrtoolError } from "irtool";

import { byId, choices, say, showCommand } from "./dom.js";
import type { Editor } from "./editor.js";
import type { Tools } from "./jobs.js";
import { isWat } from "./languages.js";
import { flagsOf, selectionOf, type State, withoutSelection } from "./state.js";
import { type Pass, type Shown, VIEWS } from "./views.js";

export interface Page {
  editor: Editor;
  passes: Pass[];
  /** Records the part that is shown, and asks for it to be computed if need be. */
  choosePart(part: string, needsWork: boolean): void;
}

export async function explore(tools: Tools, state: State, page: Page): Promise<void> {
  const file = isWat(state.code) ? "input.wat" : "input.ir";
  let diagnostics: Diagnostic[] = [];
  // Places in any other text mean nothing in the editor.
  let isOwnText = true;
  const irtool = async (args: string[], text = state.code) => {
    isOwnText = text === state.code;
    if (isOwnText) showCommand([...args, file]);
    const outcome = await tools.irtool([...args, file], { files: { [file]: text } });
    if (isOwnText) diagnostics = outcome.diagnostics;
    return outcome;
  };
  const print = () => irtool(["print", ...selectionOf(state)]);
  const run = (chosen: State, args: string[] = [], stage?: string) => {
    // irtool refuses a flag that is given twice.
    const flags = flagsOf(chosen).filter((flag) => !args.includes(flag === "--keep-names" ? "-g" : flag));
    return irtool(["run", `pass=${state.pipeline}${stage ? `,${stage}` : ""}`, ...flags, ...args]);
  };
  const transform = (args?: string[], stage?: string) => run(state, args, stage);
  const graph = async (isAfter: boolean) => {
    // A function that is printed alone cannot be read back.
    const text = isAfter ? (await run(withoutSelection(state))).stdout : undefined;
    return irtool(["cfg", ...selectionOf(state)], text);
  };

  const view = VIEWS.find(({ value }) => value === state.view) ?? VIEWS[0];
  try {
    const subject = { inspect: irtool, print, transform, graph, draw: tools.draw };
    const shown = await view.compute({ ...subject, passes: page.passes, part: state.part });
    present(shown, shown.part ?? "", page);
    say(byId("error"), "");
  } catch (error) {
    if (!(error instanceof IrtoolError)) throw error;
    if (isOwnText) diagnostics = error.diagnostics;
    // The last good output stays, dimmed, so that the page does not jump at every keystroke.
    say(byId("error"), error.message);
  }
  page.editor.mark(state.code, diagnostics);
}

function present(shown: Shown, part: string, page: Page): void {
  byId("parts").hidden = !shown.parts;
  choices(byId("parts"), shown.parts ?? [], part, (chosen) => {
    if (shown.isComplete) present(shown, chosen, page);
    page.choosePart(chosen, !shown.isComplete);
  });
  const [output, content] = [byId("output"), shown.render(part)];
  if (output.firstChild !== content) output.replaceChildren(content);
}
