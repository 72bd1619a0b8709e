// The editor, and the read-only listings.

import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { bracketMatching } from "@codemirror/language";
import { lintGutter, setDiagnostics } from "@codemirror/lint";
import { unifiedMergeView } from "@codemirror/merge";
import { Compartment, EditorState } from "@codemirror/state";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import type { Diagnostic } from "irtool";

import { colours, languageOf } from "./languages.js";

export class Editor {
  readonly #view: EditorView;

  constructor(parent: HTMLElement, edited: (code: string) => void) {
    const language = new Compartment();
    const extensions = [
      [lineNumbers(), lintGutter(), history(), bracketMatching(), colours, language.of([])],
      keymap.of([...defaultKeymap, ...historyKeymap]),
      EditorView.contentAttributes.of({ "aria-label": "Code" }),
      EditorState.transactionExtender.of(({ docChanged, newDoc }) =>
        docChanged ? { effects: language.reconfigure(languageOf(newDoc.sliceString(0, 4096))) } : null,
      ),
      EditorView.updateListener.of(({ docChanged, state }) => docChanged && edited(String(state.doc))),
    ];
    this.#view = new EditorView({ parent, extensions });
  }

  set code(code: string) {
    const { doc } = this.#view.state;
    if (code !== String(doc)) this.#view.dispatch({ changes: { from: 0, to: doc.length, insert: code } });
  }

  /** Underlines what irtool said of `code`, unless there have been edits since. */
  mark(code: string, diagnostics: Diagnostic[]): void {
    if (code !== String(this.#view.state.doc)) return;
    const bytes = new TextEncoder().encode(code);
    const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
    const position = (offset: number) => decoder.decode(bytes.subarray(0, offset)).length;
    const marks = diagnostics.flatMap(({ severity, message, span }) =>
      span ? [{ severity, message, from: position(span.from), to: position(span.to) }] : [],
    );
    this.#view.dispatch(setDiagnostics(this.#view.state, marks));
  }
}

const viewer = new EditorView();

/** Shows `text`, as a diff if there is an `original`. There is one listing, so it keeps its place. */
export function listing(text: string, { original, wraps }: { original?: string; wraps?: boolean } = {}): HTMLElement {
  const collapseUnchanged = { margin: 8, minSize: 12 };
  const options = { mergeControls: false, highlightChanges: false, collapseUnchanged };
  const extensions = [
    [lineNumbers(), colours, languageOf(text), EditorState.readOnly.of(true)],
    EditorView.contentAttributes.of({ "aria-label": "Listing", inputmode: "none" }),
    wraps ? EditorView.lineWrapping : [],
    original === undefined ? [] : unifiedMergeView({ original: original.trimEnd(), ...options }),
  ];
  viewer.setState(EditorState.create({ doc: text.trimEnd(), extensions }));
  return viewer.dom;
}
