//! Where values are defined and used. Built on demand from a committed function, never maintained.

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;

use super::Lists;
use crate::ir::{Block, Function, Op, Type, Value};

/// One use of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use {
    /// The block that holds the user.
    pub block: Block,
    /// The user.
    pub site: UseSite,
}

/// What uses a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UseSite {
    /// An instruction or a terminator, as an operand.
    Inst(Value),
    /// An edge of the block, as an argument.
    #[allow(missing_docs)]
    Edge { edge: u32, position: u32 },
}

/// The uses of each value other than a constant, in source order.
pub type Uses = Lists<Value, Use>;

impl Uses {
    /// Lists the uses.
    pub fn compute(func: &Function) -> Uses {
        let mut pairs = Vec::with_capacity(func.value_count() * 3 / 2);
        for block in func.blocks() {
            let mut note = |value, site| {
                if func.op(value) != Op::Const {
                    pairs.push((value, Use { block, site }));
                }
            };
            for inst in func[block].all_insts() {
                func.args(inst).iter().for_each(|&arg| note(arg, UseSite::Inst(inst)));
            }
            for (edge, data) in (0..).zip(func[block].edges()) {
                for (position, &arg) in (0..).zip(&data.args) {
                    note(arg, UseSite::Edge { edge, position });
                }
            }
        }
        Lists::group(func.value_count(), &pairs)
    }
}

/// How many operands and edge arguments name each value.
pub fn use_counts(func: &Function) -> SecondaryMap<Value, u32> {
    let mut counts = func.value_map(0);
    func.blocks().for_each(|block| func.count_uses(block, &mut counts));
    counts
}

/// The block in which each value comes to exist. For the results of a protected call, that is its
/// landing. Constants have none.
pub fn defining_blocks(func: &Function) -> SecondaryMap<Value, PackedOption<Block>> {
    let mut homes = func.value_map(PackedOption::default());
    for block in func.blocks() {
        let data = &func[block];
        data.params.iter().for_each(|&param| homes[param] = block.into());
        let mut define = |inst, home: Block| {
            homes[inst] = home.into();
            if func.ty(inst) == Type::NONE {
                func.results(inst).for_each(|result| homes[result] = home.into());
            }
        };
        data.insts.iter().for_each(|&inst| define(inst, block));
        let landing = data.edges().first().filter(|_| func.terminator_op(block).is_call());
        define(data.terminator.inst, landing.map_or(block, |edge| edge.target));
    }
    homes
}

/// Where `value` stands in `list`, given a table that is right for every value of the list.
pub fn position_in(
    list: &[Value],
    positions: &SecondaryMap<Value, u32>,
    value: Value,
) -> Option<usize> {
    let position = positions[value] as usize;
    (list.get(position) == Some(&value)).then_some(position)
}
