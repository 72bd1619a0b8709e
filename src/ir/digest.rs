//! What module passes ask of every body, gathered in one walk.
//!
//! Between two clean-ups most bodies do not change. So a function makes its digest when first asked,
//! and drops it whenever a block, the order of blocks, an operator or an immediate is open to change.

use super::{Block, Function, Op, Value};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Digest {
    pub(super) sites: Box<[Site]>,
    /// How many instructions there are, with the terminators.
    pub inst_count: u32,
    pub param_count: u32,
    /// A hash of the lengths of the blocks, in order.
    pub contour: u64,
    /// Whether an edge leads back in source order, as one of every loop does.
    pub may_loop: bool,
}

/// An instruction and its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Site {
    pub block: Block,
    /// Its place among the block's instructions: one past them if it is the terminator.
    pub position: u32,
    pub inst: Value,
}

impl Function {
    /// The first call takes a walk, which is quickest while the function is in cache.
    pub(crate) fn digest(&self) -> &Digest {
        let digest = self.digest.get_or_init(|| self.make_digest());
        debug_assert!(*digest == self.make_digest());
        digest
    }

    /// The returns, and the instructions that may name an entity by an immediate or a catch clause, in
    /// source order. Loads and stores are so many that the first to address memory 0 stands for all that do.
    pub(crate) fn sites(&self) -> &[Site] {
        &self.digest().sites
    }

    /// The instructions of [`Function::sites`].
    pub(crate) fn site_insts(&self) -> impl Iterator<Item = Value> {
        self.sites().iter().map(|site| site.inst)
    }

    /// Every instruction, in source order.
    pub(crate) fn all_sites(&self) -> impl Iterator<Item = Site> {
        let site = |block, (position, inst)| Site { block, position, inst };
        self.blocks().flat_map(move |block| {
            (0..).zip(self[block].all_insts()).map(move |inst| site(block, inst))
        })
    }

    /// The `return` instructions.
    pub(crate) fn returns(&self) -> impl Iterator<Item = Value> {
        self.site_insts().filter(|&inst| self.op(inst) == Op::Return)
    }

    #[inline]
    pub(super) fn forget_digest(&mut self) {
        if self.digest.get_mut().is_some() {
            self.drop_digest();
        }
    }

    #[cold]
    fn drop_digest(&mut self) {
        self.digest.take();
    }

    fn make_digest(&self) -> Digest {
        let (mut digest, mut sites) =
            (Digest::default(), Vec::with_capacity(self.value_count() / 4));
        let (mut is_passed, mut has_access) = (self.block_map(false), false);
        for block in self.blocks() {
            let data = &self[block];
            for (position, inst) in (0..).zip(data.all_insts()) {
                let node = &self.nodes[inst];
                // No short cuts: which instructions access memory is too hard to predict.
                let is_first_access = node.names_first_memory() & !has_access;
                has_access |= is_first_access;
                if is_first_access
                    | node.may_name_more()
                    | node.op.is_catch()
                    | (node.op == Op::Return)
                {
                    sites.push(Site { block, position, inst });
                }
            }
            let length = data.insts.len() as u32 + 1;
            digest.inst_count += length;
            digest.param_count += data.params.len() as u32;
            digest.contour = digest.contour.wrapping_mul(1_000_003).wrapping_add(length.into());
            is_passed[block] = true;
            data.edges().iter().for_each(|edge| digest.may_loop |= is_passed[edge.target]);
        }
        Digest { sites: sites[..].into(), ..digest }
    }
}

#[cfg(test)]
mod tests {
    use crate::ir::{Edge, FuncId, Function, GlobalId, Imm, MemoryId, Op, Space, Type, Value};

    /// Two loads with a call between them, and a block that nothing leads to with another call.
    fn sample() -> (Function, [Value; 4]) {
        let mut func = Function::new(&[Type::I32], &[]);
        let (entry, other, address) = (func.entry(), func.add_block(), func.params()[0]);
        let (access, callee) = (Imm::access(MemoryId::from_u32(0), 0, 4), FuncId::from_u32(1));
        let insts = [
            func.push(entry, Op::I32Load, &[address], access, &[Type::I32]),
            func.push(entry, Op::Call, &[], Imm::Func(callee), &[]),
            func.push(entry, Op::I32Load, &[address], access, &[Type::I32]),
            func.push(other, Op::Call, &[], Imm::Func(callee), &[]),
        ];
        (func, insts)
    }

    fn places(func: &Function) -> Vec<(u32, u32)> {
        func.sites().iter().map(|site| (site.block.as_u32(), site.position)).collect()
    }

    #[test]
    fn the_list_follows_every_kind_of_edit() {
        let (mut func, [first, call, second, _]) = sample();
        let entry = func.entry();
        assert_eq!(places(&func), [(0, 0), (0, 1), (1, 0)]);
        func.remove(first);
        assert_eq!(places(&func), [(0, 1), (0, 2), (1, 0)]);
        func.commit();
        assert_eq!(places(&func), [(0, 0), (0, 1), (1, 0)]);
        func.remove_unreachable_blocks();
        assert_eq!(places(&func), [(0, 0), (0, 1)]);
        func.split_block(entry, 1);
        assert_eq!(places(&func), [(0, 0), (2, 0)]);
        func.set_imm(second, Imm::None);
        assert_eq!(places(&func), [(0, 0)]);
        func.rewrite(second, Op::GlobalGet, &[], Imm::Global(GlobalId::from_u32(0)));
        assert_eq!(places(&func), [(0, 0), (2, 0)]);
        func[entry].insts.retain(|&inst| inst != call);
        assert_eq!(places(&func), [(2, 0)]);
    }

    #[test]
    fn the_measures_follow_an_edit() {
        let (mut func, _) = sample();
        let measures = |func: &Function| {
            let digest = func.digest();
            (digest.inst_count, digest.param_count, digest.may_loop, func.returns().count())
        };
        assert_eq!(measures(&func), (6, 1, false, 0));
        let last = func.add_block();
        func.jump(last, Edge::new(last, &[]));
        assert_eq!(measures(&func), (7, 1, true, 0));
        func.add_param(last, Type::I32);
        func.terminate(last, Op::Return, &[], Imm::None, []);
        assert_eq!(measures(&func), (7, 2, false, 1));
    }

    #[test]
    fn every_access_is_visited_and_follows_its_memory() {
        let (mut func, _) = sample();
        for to in [1, 0, 0, 2] {
            func.renumber_entities(&mut |space, index| match space {
                Space::Memory => to,
                _ => index,
            });
            let mut memories = Vec::new();
            func.visit_entities(&mut |space, index| {
                memories.extend((space == Space::Memory).then_some(index));
            });
            assert_eq!(memories, [to; 2]);
            assert_eq!(func.sites().len(), if to == 0 { 3 } else { 4 });
        }
    }
}
