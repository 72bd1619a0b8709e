// Reads what `--print-after-all` prints.

export interface Step {
  pass: string;
  /** The function that it changed, unless it ran on the module. */
  func?: string;
  before: string;
  after: string;
}

/** A function with a body. The group is its name. */
const FUNCTION = /^func (\$(?:"(?:\\.|[^"\\])*")?[^(\n]*)\(.*\{\n[^]*?^\}$/gm;

/** What shares the stream with the listings: a message, a table of times, or JSON. */
const NOT_IR = /^(?:[\w.:]+: [^ ;]|pass +ms |[[{])/m;

/** Each change to `module`, with the whole module before and after. */
export function stepsOf(module: string, log: string, isFunctionPass: (pass: string) => boolean): Step[] {
  const listings = log.split(/^; after /m).slice(1).map((listing) => listing.split(NOT_IR, 1)[0]);
  return listings.map((listing) => {
    const [pass, text] = [listing.split("\n", 1)[0], listing.slice(listing.indexOf("\n")).trim()];
    const [first] = text.matchAll(FUNCTION);
    const func = isFunctionPass(pass) && first?.[0] === text ? first[1] : undefined;
    const before = module;
    module = func ? module.replace(FUNCTION, (old, name) => (name === func ? text : old)) : text;
    return { pass, func, before, after: module };
  });
}
