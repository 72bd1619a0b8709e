//! Copying one function into another, and the whole-function rewrites built on that.

use std::hash::{Hash, Hasher};

use cranelift_entity::packed_option::ReservedValue;
use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHasher;

use super::edit::map_uses;
use super::function::{Details, Links};
use super::trail::{Position, Transfer};
use super::{
    Block, BlockData, Cases, Edge, Function, Imm, Mentions, Op, Site, Slot, Space, Terminator,
    Type, Value, Values, Var,
};

impl Function {
    /// Copies every block of `source`, which must be committed, to just after `previous`.
    ///
    /// Returns the copies in source order. The first is the entry, whose parameters are now ordinary
    /// block parameters. Variables and slots are copied too; variables are not reset on entry.
    pub fn append_copy(&mut self, source: &Function, previous: Block) -> Vec<Block> {
        self.append_call(source, previous, Position(self.next_source))
    }

    /// [`Function::append_copy`], for a copy that stands for the call at this position.
    pub(super) fn append_call(
        &mut self,
        source: &Function,
        previous: Block,
        call: Position,
    ) -> Vec<Block> {
        let copies = self.copy_blocks(source, Some(call));
        copies.iter().fold(previous, |previous, &block| {
            self.link_after(block, previous);
            block
        });
        copies
    }

    /// Renumbers blocks and values in source order and frees the removed ones. Two functions that
    /// differ only in their numbering are numbered alike afterwards.
    pub fn compact(&mut self) {
        self.commit();
        let mut fresh = Function::without_blocks(&self.result_types);
        let sizes = self.blocks().map(|block| self[block].params.len() + self[block].insts.len());
        let (values, blocks) = sizes.fold((0, 0), |sum, size| (sum.0 + size + 1, sum.1 + 1));
        // With no room to spare, the first instruction that a pass adds would double the tables.
        let with_room = |count: usize| count + count / 8 + 2;
        fresh.reserve(with_room(values + self.constants.len()), with_room(blocks));
        fresh.constants.reserve_exact(with_room(self.constants.len()));
        for pair in fresh.copy_blocks(self, None).windows(2) {
            fresh.link_after(pair[1], pair[0]);
        }
        *self = fresh;
    }

    fn copy_blocks(&mut self, source: &Function, call: Option<Position>) -> Vec<Block> {
        debug_assert!(!source.has_edits);
        // Without a call, the copy is all that there will be.
        let is_whole = call.is_none();
        let (first_var, first_slot) = (self.vars.len(), self.slots.len());
        for (var, &ty) in &source.vars {
            let copy = self.vars.push(ty);
            copy_name(&source.names.vars, var, &mut self.names.vars, copy);
        }
        for (slot, &data) in &source.slots {
            let copy = self.slots.push(data);
            copy_name(&source.names.slots, slot, &mut self.names.slots, copy);
        }

        // Definitions first: a use may come before its definition in source order.
        let mut values = source.value_map(Value::reserved_value());
        let mut blocks = source.block_map(Block::reserved_value());
        let mut copies = Vec::with_capacity(source.block_count());
        for block in source.blocks() {
            let mut define = |value: Value| {
                let copy = self.copy_value(source, value, is_whole);
                values[value] = copy;
                if source.ty(value) == Type::NONE {
                    for result in source.results(value) {
                        values[result] = self.copy_value(source, result, is_whole);
                        self.args_mut(values[result])[0] = copy;
                    }
                }
                match (first_var + first_slot > 0).then(|| source.imm(value)) {
                    Some(Imm::Var(var)) => {
                        self.set_imm(copy, Imm::Var(Var::new(first_var + var.index())))
                    }
                    Some(Imm::Slot(slot)) => {
                        self.set_imm(copy, Imm::Slot(Slot::new(first_slot + slot.index())))
                    }
                    _ => {}
                }
                copy
            };
            let data = &source[block];
            let mut params = Values::from_slice(&data.params);
            params.iter_mut().for_each(|param| *param = define(*param));
            let insts = data.insts.iter().map(|&inst| define(inst)).collect();
            let mut terminator = Terminator::new(define(data.terminator.inst), []);
            terminator.cases = data.terminator.cases.clone();
            self.links.push(Links::default());
            blocks[block] = self.blocks.push(BlockData { params, insts, terminator });
            copy_name(&source.names.blocks, block, &mut self.names.blocks, blocks[block]);
            copies.push(blocks[block]);
        }

        if let Some(mut transfer) = Transfer::new(source, self, call) {
            let copy_of = |value: Value| Some(values[value]).filter(|v| !v.is_reserved_value());
            for (value, copy) in values.keys().filter_map(|value| Some((value, copy_of(value)?))) {
                transfer.position(value, self, copy);
            }
            transfer.labels(self, copy_of);
        }

        let mut translate = |this: &mut Function, value: Value| {
            if values[value].is_reserved_value() {
                let constant = source.as_const(value).expect("every operand is defined");
                values[value] =
                    if is_whole { this.new_constant(constant) } else { this.constant(constant) };
            }
            values[value]
        };
        for (block, &copy) in source.blocks().zip(&copies) {
            for (position, inst) in source[block].all_insts().enumerate() {
                let data = &self[copy];
                let inst_copy = data.insts.get(position).copied().unwrap_or(data.terminator.inst);
                for (index, &arg) in source.args(inst).iter().enumerate() {
                    self.args_mut(inst_copy)[index] = translate(self, arg);
                }
            }
            self.blocks[copy].terminator.edges.reserve_exact(source[block].edges().len());
            for edge in source[block].edges() {
                let mut edge =
                    Edge { likely: edge.likely, ..Edge::new(blocks[edge.target], &edge.args) };
                edge.args.iter_mut().for_each(|arg| *arg = translate(self, *arg));
                self.blocks[copy].terminator.edges.push(edge);
            }
        }
        copies
    }

    #[inline]
    fn copy_value(&mut self, source: &Function, value: Value, keep_origin: bool) -> Value {
        let details = source.details[value];
        let origin = if keep_origin { details.origin } else { 0 };
        self.details.push(Details { origin, ..details });
        let copy = self.nodes.push(source.nodes[value].copy(&source.pools, &mut self.pools));
        copy_name(&source.names.values, value, &mut self.names.values, copy);
        copy
    }

    /// Replaces each index that [`Function::visit_entities`] visits by what `map` returns for it.
    pub fn renumber_entities(&mut self, map: &mut impl FnMut(Space, u32) -> u32) {
        self.commit();
        if self.has_reference_constants() {
            self.renumber_constants(map);
        }
        let accesses = self.site_insts().any(|inst| self.nodes[inst].names_first_memory());
        if accesses && map(Space::Memory, 0) != 0 {
            let sites = Vec::from_iter(self.all_sites());
            self.forget_digest();
            return sites.into_iter().for_each(|site| self.renumber_site(site, map));
        }
        let digest = self.digest.take().expect("it was just made");
        let sites = &digest.sites;
        sites.iter().for_each(|&site| self.renumber_site(site, map));
        // An access that moves to memory 0 may no longer be a site.
        if sites.iter().filter(|site| self.nodes[site.inst].names_first_memory()).count() <= 1 {
            self.digest = digest.into();
        }
    }

    fn renumber_constants(&mut self, map: &mut impl FnMut(Space, u32) -> u32) {
        // Operands do not bear on the digest.
        let digest = std::mem::take(&mut self.digest);
        for block in self.block_ids() {
            map_uses(&mut &mut *self, block, |this, value| match this.as_const(value) {
                Some(constant) if constant.ty().is_reference() => {
                    this.constant(constant.map_entities(map))
                }
                _ => value,
            });
        }
        self.digest = digest;
    }

    fn renumber_site(&mut self, site: Site, map: &mut impl FnMut(Space, u32) -> u32) {
        let imm = self.imm(site.inst);
        let renumbered = imm.map_entities(map);
        if renumbered != imm {
            self.set_imm(site.inst, renumbered);
        }
        if self.op(site.inst).is_catch()
            && let Cases::Catch(clauses) = &mut self[site.block].terminator.cases
        {
            clauses.iter_mut().for_each(|c| c.tag = c.tag.map(|tag| tag.map_entities(map)));
        }
    }

    /// A hash of the operators in source order.
    pub(crate) fn fingerprint(&self) -> u64 {
        let mut hasher = FxHasher::default();
        self.insts().for_each(|inst| self.op(inst).hash(&mut hasher));
        hasher.finish()
    }

    /// Whether any instruction or terminator satisfies `test`.
    pub fn any_op(&self, test: impl Fn(Op) -> bool) -> bool {
        self.insts().any(|inst| test(self.op(inst)))
    }
}

#[inline]
fn copy_name<K: EntityRef>(
    from: &SecondaryMap<K, Option<Box<str>>>,
    key: K,
    to: &mut SecondaryMap<K, Option<Box<str>>>,
    copy: K,
) {
    if let Some(name) = &from[key] {
        to[copy] = Some(name.clone());
    }
}
