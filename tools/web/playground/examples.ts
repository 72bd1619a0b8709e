// One example for each of the main algorithms, opened on the view that shows it best.

import checksum from "../../../docs/examples/checksum.wat";
import coalesce from "./examples/coalesce.ir";
import gvn from "./examples/gvn.ir";
import inline from "./examples/inline.ir";
import irreducible from "./examples/irreducible.ir";
import jumpThread from "./examples/jump-thread.ir";
import licm from "./examples/licm.ir";
import peephole from "./examples/peephole.ir";
import scalarReplace from "./examples/scalar-replace.ir";
import sccp from "./examples/sccp.ir";
import ssa from "./examples/ssa.wat";
import tailMerge from "./examples/tail-merge.ir";
import type { State } from "./state.js";

function example(name: string, code: string, pipeline: string, view: string, part = "") {
  const state: State = { page: "", code, pipeline, level: "", flags: "", view, part };
  return { name, state };
}

export const EXAMPLES = [
  example("Constant propagation (SCCP)", sccp, "sccp,simplify-cfg,dce", "diff"),
  example("A whole level, step by step", checksum, "-Os", "steps"),
  example("From locals to SSA", ssa, "-O0", "graph"),
  example("Value numbering", gvn, "gvn,dce", "diff"),
  example("Peephole rules and known bits", peephole, "peephole,dce", "diff"),
  example("Jump threading", jumpThread, "jump-thread,simplify-cfg", "graph"),
  example("Tail merging", tailMerge, "tail-merge,simplify-cfg,form-select,simplify-cfg", "steps"),
  example("Loop-invariant code motion", licm, "rotate-loops,licm", "steps"),
  example("Inlining", inline, "inline,sccp,simplify-cfg,remove-unused", "steps"),
  example("Scalar replacement", scalarReplace, "scalar-replace,dce", "diff"),
  example("Out of SSA: the swap problem", coalesce, "-O0", "back-end", "coalesce"),
  example("An irreducible loop", irreducible, "-O1", "back-end", "structure"),
];
