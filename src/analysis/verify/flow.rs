//! What depends on the paths through a function: landings, pads, reducibility and dominance.

use cranelift_entity::SecondaryMap;

use super::{Body, Check, VerifyError, require};
use crate::analysis::{Cfg, Dominators};
use crate::ir::{Block, EdgeKind, Op, Value};

/// The block where a value comes to exist, and how many of its instructions have run by then.
type Places = SecondaryMap<Value, Option<(Block, u32)>>;

impl Body<'_> {
    pub(super) fn check_flow(self) -> Result<(Cfg, Dominators), VerifyError> {
        let func = self.func;
        let cfg = Cfg::compute(func);
        let dominators = Dominators::compute(func, &cfg);
        let reachable = || func.blocks().filter(|&block| cfg.is_reachable(block));
        let mut places = func.value_map(None);
        for block in reachable() {
            let last = func[block].terminator.inst;
            for index in 0..func[block].edges().len() {
                self.at(block, last, self.check_target(&cfg, block, index))?;
            }
            self.place_values(block, &mut places)?;
        }
        for block in reachable() {
            if let Some(receive) = self.func.receive(block) {
                self.at(block, receive, self.check_receive(&cfg, block, receive))?;
            }
            let available = |position, operands: &[Value]| {
                let check = |&value| self.check_use(&dominators, &places, value, block, position);
                operands.iter().try_for_each(check)
            };
            let data = &func[block];
            for (position, inst) in (0..).zip(data.all_insts()) {
                self.at(block, inst, available(position, func.args(inst)))?;
            }
            for edge in data.edges() {
                let outcome = available(data.insts.len() as u32, &edge.args);
                self.at(block, data.terminator.inst, outcome)?;
            }
        }
        let entry = func.entry();
        self.at(entry, func[entry].terminator.inst, self.check_entry())?;
        Ok((cfg, dominators))
    }

    pub(super) fn check_loops(self, cfg: &Cfg, dominators: &Dominators) -> Result<(), VerifyError> {
        for &from in cfg.reverse_postorder() {
            let terminator = &self.func[from].terminator;
            for edge in terminator.edges.iter().filter(|edge| cfg.is_back_edge(from, edge.target)) {
                self.at(
                    from,
                    terminator.inst,
                    self.check_back_edge(dominators, from, edge.target),
                )?;
            }
        }
        Ok(())
    }

    fn check_back_edge(self, dominators: &Dominators, from: Block, header: Block) -> Check {
        let name = || self.block_name(header);
        require!(
            dominators.dominates(header, from),
            "control flow is irreducible: the loop through {} has another entry",
            name()
        );
        require!(!self.func.is_pad(header), "the pad {} protects its own handler", name());
        Ok(())
    }

    fn check_entry(self) -> Check {
        require!(!self.func.is_pad(self.func.entry()), "the entry block cannot be a pad");
        Ok(())
    }

    /// Whether an edge of `block` hands its target something through a `receive`.
    fn delivers(self, block: Block, edge: usize) -> bool {
        self.func.edge_kind(block, edge) == EdgeKind::Landing
            && !self.func.terminator_op(block).is_call()
    }

    fn check_target(self, cfg: &Cfg, from: Block, edge: usize) -> Check {
        let func = self.func;
        let target = func[from].edges()[edge].target;
        let name = || self.block_name(target);
        let kind = func.edge_kind(from, edge);
        if kind == EdgeKind::Unwind {
            require!(
                func.is_pad(target),
                "an unwind edge must lead to a pad, and {} is none",
                name()
            );
        } else {
            require!(!func.is_pad(target), "only unwind edges can lead to the pad {}", name());
        }
        if kind == EdgeKind::Landing {
            require!(
                cfg.incoming(target).len() == 1,
                "the landing {} has another predecessor",
                name()
            );
            require!(
                func[target].params.is_empty(),
                "the landing {} cannot have parameters",
                name()
            );
            let is_served = !self.delivers(from, edge) || self.func.receive(target).is_some();
            require!(is_served, "the landing {} must start with `receive`", name());
        }
        Ok(())
    }

    fn check_receive(self, cfg: &Cfg, block: Block, receive: Value) -> Check {
        match *cfg.incoming(block) {
            [edge] if self.delivers(edge.from, edge.index as usize) => {
                let given = self.module.delivered_types(self.func, edge.from, edge.index as usize);
                self.check_results(receive, &given)
            }
            _ => Err(format!("no edge delivers anything to {}", self.block_name(block))),
        }
    }

    fn place_values(self, block: Block, places: &mut Places) -> Result<(), VerifyError> {
        let func = self.func;
        let data = &func[block];
        let mut place = |value: Value, at| {
            if places[value].replace(at).is_some() {
                return self.at(
                    block,
                    value,
                    Err(format!("{} is defined twice", self.value_name(value))),
                );
            }
            let results = func.results(value).filter(|&result| result != value);
            results.for_each(|result| places[result] = Some(at));
            Ok(())
        };
        data.params.iter().try_for_each(|&param| place(param, (block, 0)))?;
        (1..).zip(&data.insts).try_for_each(|(run, &inst)| place(inst, (block, run)))?;
        let is_call = func.terminator_op(block).is_call();
        let home = if is_call { (data.edges()[0].target, 0) } else { (block, u32::MAX) };
        place(data.terminator.inst, home)
    }

    fn check_use(
        self,
        dominators: &Dominators,
        places: &Places,
        value: Value,
        block: Block,
        position: u32,
    ) -> Check {
        let name = || self.value_name(value);
        match places[value] {
            None => require!(
                self.func.op(value) == Op::Const,
                "{} is used, but no reachable block defines it",
                name()
            ),
            Some((home, run)) if home == block => {
                require!(run <= position, "{} is used before it is defined", name());
            }
            Some((home, _)) => require!(
                dominators.dominates(home, block),
                "{} is defined in {}, which does not dominate its use in {}",
                name(),
                self.block_name(home),
                self.block_name(block)
            ),
        }
        Ok(())
    }
}
