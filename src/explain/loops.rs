//! `--show=loops`: each block's immediate dominator and innermost loop, and the edges that close or
//! leave one.

use super::Page;
use crate::ir::Block;
use crate::passes::Context;

pub(super) fn annotate(page: &mut Page<'_>, cx: &mut Context<'_>) {
    let (func, names) = (page.func, page.names);
    let (cfg, dominators, loops) = (cx.cfg(func), cx.dominators(func), cx.loops(func));
    for block in func.blocks() {
        let idom = dominators.parent(block).map(|parent| format!("idom {}", names.label(parent)));
        let place = loops.innermost(block).map(|header| {
            let depth = loops.depth(block);
            match loops.parent(header) {
                _ if header != block => format!("in loop {}, depth {depth}", names.label(header)),
                Some(outer) => format!("header, depth {depth}, inside {}", names.label(outer)),
                None => format!("header, depth {depth}"),
            }
        });
        let parts = Vec::from_iter(idom.into_iter().chain(place));
        if !parts.is_empty() {
            page.at_block(block, parts.join(", "));
        }

        let Some(header) = loops.innermost(block) else { continue };
        let targets = || func[block].edges().iter().map(|edge| edge.target);
        let goes_back = |&target: &Block| cfg.is_back_edge(block, target);
        let exits =
            targets().filter(|target| !goes_back(target) && !loops.contains(header, *target));
        let lists =
            [("back to", page.list(targets().filter(goes_back))), ("exits to", page.list(exits))];
        for (words, list) in lists.iter().filter(|it| !it.1.is_empty()) {
            page.at_inst(func[block].terminator.inst, format!("{words} {list}"));
        }
    }
    page.notes.nesting = Some((dominators, loops));
}
