// What the address holds. It is after the `#`, so no server sees it.

import lz from "lz-string";

export interface State {
  page: string;
  code: string;
  /** What follows `pass=`: a level, or passes with commas between. */
  pipeline: string;
  /** The level for a dropped module, which an example's pipeline must not change. */
  level: string;
  flags: string;
  view: string;
  /** Which step, stage or side the view shows. */
  part: string;
}

export function address({ code, ...rest }: State): string {
  const fields = Object.entries({ ...rest, code: lz.compressToEncodedURIComponent(code) });
  return `#${new URLSearchParams(fields.filter(([, value]) => value))}`;
}

/** The state in an address, or nothing if it holds none or was cut short. */
export function stateIn(hash: string): State | undefined {
  const fields = new URLSearchParams(hash.slice(1));
  const field = (name: keyof State) => fields.get(name) ?? "";
  const code = unpack(field("code"));
  if (code === undefined) return undefined;
  const [page, pipeline, flags] = [field("page"), field("pipeline"), field("flags")];
  const level = isLevel(field("level")) ? field("level") : "";
  return { page, code, pipeline, level, flags, view: field("view"), part: field("part") };
}

/** lz-string may throw on damaged text, or make something of it. */
function unpack(packed: string): string | undefined {
  try {
    const code = lz.decompressFromEncodedURIComponent(packed) ?? "";
    return lz.compressToEncodedURIComponent(code) === packed.replaceAll(" ", "+") ? code : undefined;
  } catch {
    return undefined;
  }
}

export function isLevel(text: string): boolean {
  return /^-O.$/.test(text);
}

export function flagsOf({ flags }: State): string[] {
  return flags.match(/\S+/g) ?? [];
}

const SELECTION = /(?<!\S)--(?:func|show)(?:=|\s+)\S+/g;

/** The flags that `irtool print` and `irtool cfg` take too. Both sides of a diff need them. */
export function selectionOf({ flags }: State): string[] {
  return flags.match(SELECTION)?.flatMap((flag) => flag.split(/\s+/)) ?? [];
}

export function withoutSelection(state: State): State {
  return { ...state, flags: state.flags.replace(SELECTION, "") };
}
