//! The instructions that name something of the module's.
//!
//! Module passes look for little else, and between two clean-ups most bodies do not change. So a
//! function lists them when first asked, and drops the list whenever a block, the order of blocks,
//! an operator or an immediate is open to change.

use super::{Block, Function, Value};

/// An instruction and its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Site {
    pub block: Block,
    /// Its place among the block's instructions: one past them if it is the terminator.
    pub position: u32,
    pub inst: Value,
}

impl Function {
    /// The instructions that may name an entity, by an immediate or a catch clause, in source order.
    /// Loads and stores are so many that the first to address memory 0 stands for all that do.
    pub(crate) fn sites(&self) -> &[Site] {
        let sites = self.sites.get_or_init(|| self.find_sites());
        debug_assert!(*sites == self.find_sites());
        sites
    }

    /// The instructions of [`Function::sites`].
    pub(crate) fn naming_insts(&self) -> impl Iterator<Item = Value> {
        self.sites().iter().map(|site| site.inst)
    }

    /// Every instruction, in source order.
    pub(crate) fn all_sites(&self) -> impl Iterator<Item = Site> {
        let site = |block, (position, inst)| Site { block, position, inst };
        self.blocks().flat_map(move |block| {
            (0..).zip(self[block].all_insts()).map(move |inst| site(block, inst))
        })
    }

    #[inline]
    pub(super) fn forget_sites(&mut self) {
        if self.sites.get_mut().is_some() {
            self.drop_sites();
        }
    }

    #[cold]
    fn drop_sites(&mut self) {
        self.sites.take();
    }

    fn find_sites(&self) -> Box<[Site]> {
        let mut sites = Vec::with_capacity(self.value_count() / 4);
        let mut has_access = false;
        for block in self.blocks() {
            let data = &self[block];
            for (position, inst) in (0..).zip(data.all_insts()) {
                let node = &self.nodes[inst];
                // No short cuts: which instructions access memory is too hard to predict.
                let is_first_access = node.names_first_memory() & !has_access;
                has_access |= is_first_access;
                if is_first_access | node.may_name_more() | node.op.is_catch() {
                    sites.push(Site { block, position, inst });
                }
            }
        }
        sites[..].into()
    }
}

#[cfg(test)]
mod tests {
    use crate::ir::{FuncId, Function, GlobalId, Imm, MemoryId, Op, Space, Type, Value};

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
