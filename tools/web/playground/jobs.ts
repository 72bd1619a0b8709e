// Runs one job at a time in a worker, and shows its progress in the footer.

import { type Remote, wrap } from "comlink";
import { type Inputs, IrtoolError, load, type Outcome } from "irtool";

import { byId } from "./dom.js";
import type { Api } from "./worker.js";

/** Once a job is cancelled, these never settle, so it cannot touch the page again. */
export interface Tools {
  /** Throws an `IrtoolError` if the command fails. */
  irtool(args: string[], inputs?: Inputs): Promise<Outcome>;
  draw(dot: string): Promise<string>;
}

interface Thread {
  worker: Worker;
  api: Remote<Api>;
}

let thread: Thread | undefined;
let running: object | undefined;

/** Cancels the job that is running, and starts this one. It is offered again if it is cancelled. */
export async function start(job: (tools: Tools) => Promise<void>): Promise<void> {
  stop();
  const token = (running = {});
  const unlessCancelled = async <T>(work: Promise<T>): Promise<T> => {
    const result = await work;
    return running === token ? result : new Promise(() => {});
  };
  byId("retry").onclick = () => start(job);
  try {
    document.body.dataset.state = "busy";
    const module = await unlessCancelled(load());
    show("busy", "Working…");
    const { api } = (thread ??= spawn(module));
    const began = performance.now();
    await job({
      async irtool(args, inputs) {
        const outcome = await unlessCancelled(api.run(args, inputs));
        if (outcome.status !== 0) throw new IrtoolError(outcome);
        return outcome;
      },
      draw: (dot) => unlessCancelled(api.draw(dot)),
    });
    show("idle", `${Math.round(performance.now() - began).toLocaleString("en")} ms`);
  } catch (error) {
    if (running !== token) return;
    show("stopped", String(error));
  }
  running = undefined;
}

export function cancel(): void {
  stop();
  show("stopped", "Cancelled");
}

function spawn(module: WebAssembly.Module): Thread {
  const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  worker.onerror = () => {
    stop();
    show("stopped", "The worker could not run");
  };
  const api = wrap<Api>(worker);
  void api.useModule(module);
  return { worker, api };
}

function stop(): void {
  if (!running) return;
  thread?.worker.terminate();
  thread = running = undefined;
}

function show(state: "busy" | "idle" | "stopped", status: string): void {
  document.body.dataset.state = state;
  byId("status").textContent = status;
  byId("cancel").hidden = state !== "busy";
  byId("retry").hidden = state !== "stopped";
}
