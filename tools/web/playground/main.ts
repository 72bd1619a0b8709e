// Joins the controls, the address and the two pages.

import { byId, choices, element } from "./dom.js";
import { Editor } from "./editor.js";
import { EXAMPLES } from "./examples.js";
import { explore } from "./explore.js";
import { cancel, start, type Tools } from "./jobs.js";
import { type Dropped, shrink } from "./shrink.js";
import { address, isLevel, type State, stateIn } from "./state.js";
import { type Pass, VIEWS } from "./views.js";

const PAGES = [
  { value: "", label: "Explore" },
  { value: "shrink", label: "Shrink a module" },
];

const LEVELS = Object.entries({
  "-O0": "Through SSA and back",
  "-O1": "Function passes only",
  "-O2": "Fast code",
  "-O3": "Fastest code",
  "-Os": "Smallest code that runs no slower",
  "-Oz": "Smallest code",
  "-Od": "Smallest download",
}).map(([value, hint]) => ({ value, label: value, hint }));

/** How long the keyboard must rest before a run starts, in milliseconds. */
const PAUSE = 150;

const examples = byId<HTMLSelectElement>("examples");
const addPass = byId<HTMLSelectElement>("add-pass");
const flags = byId<HTMLInputElement>("flags");
const picker = byId<HTMLInputElement>("file");
const editor = new Editor(byId("editor"), (code) => code !== state.code && update({ code }, PAUSE));

let state: State = stateIn(location.hash) ?? EXAMPLES[0].state;
let passes: Pass[] = [];
let file: Dropped | undefined;
let timer: number | undefined;

function update(change: Partial<State>, delay = 0): void {
  state = { ...state, ...change };
  state.pipeline ||= "-O0";
  state.level ||= "-Os";
  showControls();
  clearTimeout(timer);
  document.body.dataset.state = "busy";
  timer = window.setTimeout(() => {
    history.replaceState(null, "", address(state));
    void start(work);
  }, delay);
}

async function work(tools: Tools): Promise<void> {
  if (passes.length === 0) await listPasses(tools);
  if (state.page === "shrink") return shrink(tools, state, file);
  const choosePart = (part: string, needsWork: boolean) => {
    if (needsWork) return update({ part });
    state = { ...state, part };
    history.replaceState(null, "", address(state));
  };
  return explore(tools, state, { editor, passes, choosePart });
}

async function listPasses({ irtool }: Tools): Promise<void> {
  const lines = (await irtool(["passes"])).stdout.trimEnd().split("\n");
  passes = lines.map((line) => line.split(/ {2,}/)).map(([name, kind, summary]) => ({ name, kind, summary }));
  for (const group of ["function", "module"]) {
    const members = passes.filter(({ kind }) => kind === group);
    const options = members.map(({ name, summary }) => element("option", { title: summary }, name));
    addPass.append(element("optgroup", { label: `${group} passes` }, ...options));
  }
}

function chosenPasses(): string[] {
  return isLevel(state.pipeline) ? [] : state.pipeline.split(",");
}

function showControls(): void {
  const isShrinking = state.page === "shrink";
  byId("shrink").hidden = !isShrinking;
  byId("explore").hidden = byId("passes").hidden = byId("share").hidden = isShrinking;
  choices(byId("pages"), PAGES, state.page, (page) => update({ page }));
  const field = isShrinking ? "level" : "pipeline";
  choices(byId("levels"), LEVELS, state[field], (level) => update({ [field]: level }));
  choices(byId("views"), VIEWS, state.view, (view) => update({ view, part: "" }));
  const chips = chosenPasses().map((name, index, all) => {
    const onclick = () => update({ pipeline: all.toSpliced(index, 1).join(",") });
    return element("button", { className: "chip", ariaLabel: `Remove ${name}`, onclick }, name);
  });
  byId("chosen").replaceChildren(...chips);
  examples.value = EXAMPLES.find((example) => example.state.code === state.code)?.name ?? "";
  flags.value = state.flags;
  editor.code = state.code;
}

async function open(chosen: File | undefined): Promise<void> {
  if (!chosen) return;
  file = { name: chosen.name, bytes: await chosen.arrayBuffer() };
  update({ page: "shrink" });
}

examples.append(...EXAMPLES.map(({ name }) => element("option", {}, name)));
examples.onchange = () => update(EXAMPLES[examples.selectedIndex - 1].state);
addPass.onchange = () => {
  update({ pipeline: [...chosenPasses(), addPass.value].join(",") });
  addPass.value = "";
};
flags.oninput = () => update({ flags: flags.value }, 3 * PAUSE);
picker.onchange = () => {
  void open(picker.files?.[0]);
  picker.value = "";
};
byId("cancel").onclick = cancel;
byId("share").onclick = async () => {
  history.replaceState(null, "", address(state));
  const button = byId("share");
  try {
    await navigator.clipboard.writeText(location.href);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Copy the address bar";
  }
  setTimeout(() => (button.textContent = "Copy link"), 2000);
};
addEventListener("hashchange", () => update(stateIn(location.hash) ?? state));

// A file may be dropped anywhere. Capturing gets it before the editor would paste it.
for (const type of ["dragover", "dragleave", "drop"] as const) {
  const handle = (event: DragEvent) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    event.stopPropagation();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") void open(event.dataTransfer.files[0]);
  };
  addEventListener(type, handle, { capture: true });
}

update({});
