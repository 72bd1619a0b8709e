// Colours for the IR, for the back end's listings, and for WebAssembly text.

import { wast } from "@codemirror/lang-wast";
import { HighlightStyle, StreamLanguage, syntaxHighlighting } from "@codemirror/language";
import type { Extension } from "@codemirror/state";
import { tags } from "@lezer/highlight";

/** The first pattern that matches names the token. */
const TOKENS: [RegExp, string | null][] = [
  [/^\s+/, null],
  [/^;.*/, "comment"],
  [/^\$?"(\\.|[^"\\])*"?/, "string"],
  [/^%[\w.]+/, "variableName"],
  [/^\$[^\s(),:[\]]+/, "labelName"],
  [/^-?\d[\w.]*/, "number"],
  [/^([if](32|64)|v128|\w*ref)(?![\w.])/, "typeName"],
  [/^[a-z]\w*\.[\w.]+/, "operator"],
  [/^(br\w*|jump|return\w*|call\w*|unreachable|throw\w*|catch\w*|select|if|else|loop|block|end)\b/, "keyword"],
  [/^(func|type|global|memory|table|tag|data|elem|export|import|features|mut|var|slot)\b/, "keyword"],
  [/^\w+/, "name"],
];

const ir = StreamLanguage.define({
  token(stream) {
    const found = TOKENS.find(([pattern]) => stream.match(pattern));
    if (!found) stream.next();
    return found?.[1] ?? null;
  },
  languageData: { commentTokens: { line: ";" } },
});
const wat = wast();

export function isWat(text: string): boolean {
  return text.replace(/;.*/g, "").trimStart().startsWith("(");
}

export function languageOf(text: string): Extension {
  return isWat(text) ? wat : ir;
}

export const colours = syntaxHighlighting(
  HighlightStyle.define([
    { tag: tags.comment, color: "var(--comment)" },
    { tag: tags.keyword, color: "var(--accent)" },
    { tag: tags.operator, color: "var(--operator)" },
    { tag: [tags.number, tags.string], color: "var(--literal)" },
    { tag: tags.typeName, color: "var(--quiet)" },
    { tag: tags.labelName, fontWeight: "600" },
  ]),
);
