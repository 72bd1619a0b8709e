// Users' text reaches the page only through these, as text nodes.

export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]>,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Shows `text` in a box that is hidden while it has none. */
export function say(box: HTMLElement, text: string): void {
  box.textContent = text;
  box.hidden = !text;
}

/** Shows a command in the footer, quoted for a shell. */
export function showCommand(args: readonly string[]): void {
  const quote = (arg: string) => (/^[\p{L}\d_@=:,./+-]+$/u.test(arg) ? arg : `'${arg.replaceAll("'", "'\\''")}'`);
  byId("command").textContent = ["irtool", ...args].map(quote).join(" ");
}

export interface Choice {
  value: string;
  label: string;
  hint?: string;
}

/** Fills `group` with buttons of which one is pressed, and keeps the keyboard's place among them. */
export function choices(
  group: HTMLElement,
  all: readonly Choice[],
  chosen: string,
  choose: (value: string) => void,
): void {
  const hadFocus = group.contains(document.activeElement);
  const buttons = all.map(({ value, label, hint = "" }) => {
    const ariaPressed = String(value === chosen);
    return element("button", { title: hint, ariaPressed, onclick: () => choose(value) }, label);
  });
  group.replaceChildren(...buttons);
  if (hadFocus) buttons[all.findIndex(({ value }) => value === chosen)]?.focus();
}
