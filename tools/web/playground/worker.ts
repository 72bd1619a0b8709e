// Everything that can take long.

import type { Viz } from "@viz-js/viz";
import { expose } from "comlink";
import { run, useModule } from "irtool";

let graphviz: Promise<Viz> | undefined;

const api = {
  useModule,
  run,
  /** Lays out a DOT graph as SVG. */
  async draw(dot: string): Promise<string> {
    graphviz ??= import("@viz-js/viz").then(({ instance }) => instance());
    const [nodeAttributes, edgeAttributes] = [{ fontsize: 10, margin: "0.14,0.08" }, { fontsize: 9 }];
    const graphAttributes = { bgcolor: "transparent", ranksep: 0.3 };
    const options = { format: "svg", graphAttributes, nodeAttributes, edgeAttributes };
    // With no fonts to measure, Graphviz knows a fixed width only by the name of Courier.
    const measurable = dot.replace(/^( +(?:node|edge) \[.*)monospace/gm, "$1Courier");
    return (await graphviz).renderString(measurable, options);
  },
};

export type Api = typeof api;

expose(api);
