//! Which entity of the second module stands for which of the first.
//!
//! Two are paired by import name, export name, debug name or, failing those, position; and only if
//! they are declared alike. A pair has the number that it has in the first module. What only the
//! second has gets a number past those, so it never passes for anything else.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::analysis::Cfg;
use crate::ir::{
    Cases, Const, ConstExpr, DataId, ElemId, FuncId, Function, GlobalId, Imm, MemoryId, Mentions,
    Mode, Module, Op, Space, TableId, TagId, Type, TypeId, Value,
};

pub struct Pairing<'a> {
    pub modules: [&'a Module; 2],
    /// For each space, the common number of each entity of the second module.
    numbers: Vec<Vec<u32>>,
    /// For each space, what the second module has for each entity of the first.
    counterparts: Vec<Vec<Option<u32>>>,
    /// The first two entities that would be a pair if they were declared alike.
    misfit: Option<String>,
}

/// One of the two modules.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub module: &'a Module,
    numbers: Option<&'a [Vec<u32>]>,
}

/// Something by which an entity can be recognised.
#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Import(&'a str, &'a str),
    Export(&'a str),
    Name(&'a str),
}

impl<'a> Pairing<'a> {
    pub fn new(modules: [&'a Module; 2]) -> Pairing<'a> {
        let [first, second] = modules;
        let unpaired = |&space: &Space| {
            let past = first.count(space) as u32;
            (past..past + second.count(space) as u32).collect()
        };
        let numbers = Space::ALL.iter().map(unpaired).collect();
        let counterparts = Space::ALL.iter().map(|&space| vec![None; first.count(space)]).collect();
        let mut pairing = Pairing { modules, numbers, counterparts, misfit: None };
        pairing.pair_types();
        // A declaration mentions only what comes before it in this order.
        use Space::*;
        for space in [Func, Tag, Memory, Global, Table, Elem, Data] {
            for [a, b] in candidates(modules, space) {
                if pairing.side(0).declaration(space, a) == pairing.side(1).declaration(space, b) {
                    pairing.numbers[space as usize][b as usize] = a;
                    pairing.counterparts[space as usize][a as usize] = Some(b);
                } else {
                    pairing.misfit.get_or_insert_with(|| label(first, space, a));
                }
            }
        }
        pairing
    }

    fn pair_types(&mut self) {
        let (mut all, types) = (self.modules[0].types.clone(), &self.modules[1].types);
        let mut numbers = Vec::new();
        while numbers.len() < types.count() as usize {
            let (group, next) = (types.group(TypeId::from_u32(numbers.len() as u32)), all.count());
            let mut common = |_, id: u32| match id.checked_sub(group.start) {
                Some(member) => next + member,
                None => numbers[id as usize],
            };
            let members =
                group.clone().map(|id| types[TypeId::from_u32(id)].map_entities(&mut common));
            let first = all.intern_group(members.collect()).as_u32();
            numbers.extend(first..first + group.len() as u32);
        }
        self.numbers[Space::Type as usize] = numbers;
    }

    pub fn side(&self, index: usize) -> Side<'_> {
        Side { module: self.modules[index], numbers: (index == 1).then_some(&self.numbers) }
    }

    /// The second module's number for an entity that has this common number, if both modules have it.
    pub fn counterpart(&self, space: Space, index: u32) -> Option<u32> {
        *self.counterparts[space as usize].get(index as usize)?
    }

    /// How the modules differ in what is not the body of a function, if they do.
    pub fn difference(&self) -> Option<String> {
        if let Some(misfit) = &self.misfit {
            return Some(format!("{misfit} is declared differently"));
        }
        let [first, second] = [0, 1].map(|index| self.side(index).outline());
        if let Some((what, _)) = first.symmetric_difference(&second).next() {
            return Some(format!("they differ in {what}"));
        }
        let (side, spaces) = (self.side(1), Space::ALL.iter());
        let mut entities =
            spaces.flat_map(|&space| (0..side.module.count(space) as u32).map(move |n| (space, n)));
        let added = entities.find(|&(space, index)| {
            side.module.import(space, index).is_some()
                && self.counterpart(space, side.number(space, index)).is_none()
        });
        added.map(|(space, index)| {
            format!("only the second imports {}", label(side.module, space, index))
        })
    }
}

/// What messages call an entity.
pub fn label(module: &Module, space: Space, index: u32) -> String {
    let noun =
        if space == Space::Func { "function".into() } else { format!("{space:?}").to_lowercase() };
    let import = module.import(space, index).map(|it| format!("{}.{}", it.module, it.field));
    let mut exports = module.exports.iter().filter(|it| (it.space, it.index) == (space, index));
    let name = module.entity_name(space, index).or(import.as_deref());
    match name.or_else(|| Some(&exports.next()?.name)) {
        Some(name) => format!("{noun} `{name}`"),
        None => format!("{noun} {index}"),
    }
}

/// The entities that may be pairs, in the order of the second module.
fn candidates(modules: [&Module; 2], space: Space) -> Vec<[u32; 2]> {
    let keys = modules.map(|module| {
        let all = 0..module.count(space) as u32;
        let imports = all.clone().filter_map(|index| {
            module.import(space, index).map(|it| (Key::Import(&it.module, &it.field), index))
        });
        let exports = module.exports.iter().filter(|export| export.space == space);
        let exports = exports.map(|export| (Key::Export(&export.name), export.index));
        let names =
            all.filter_map(|index| Some((Key::Name(module.entity_name(space, index)?), index)));
        Vec::from_iter(imports.chain(exports).chain(names))
    });
    // Entities that share a key are taken in order.
    let mut holders = FxHashMap::<&Key<'_>, Vec<u32>>::default();
    keys[0].iter().rev().for_each(|(key, index)| holders.entry(key).or_default().push(*index));
    let mut is_taken = modules.map(|module| vec![false; module.count(space)]);
    let mut pairs = Vec::new();
    for (key, b) in &keys[1] {
        if let Some(a) = holders.get_mut(key).and_then(Vec::pop)
            && !is_taken[0][a as usize]
            && !is_taken[1][*b as usize]
        {
            (is_taken[0][a as usize], is_taken[1][*b as usize]) = (true, true);
            pairs.push([a, *b]);
        }
    }
    let [first, second] = [0, 1].map(|side| {
        let module = modules[side];
        let is_left = |&index: &u32| {
            !is_taken[side][index as usize]
                && module.import(space, index).is_none()
                && (space != Space::Elem
                    || module.elems[ElemId::from_u32(index)].mode != Mode::Declared)
        };
        Vec::from_iter((0..module.count(space) as u32).filter(is_left))
    });
    if first.len() == second.len() {
        pairs.extend(first.into_iter().zip(second).map(<[u32; 2]>::from));
    }
    pairs.sort_by_key(|pair| pair[1]);
    pairs
}

/// A part of a body, with nothing in it that depends on how the body is numbered or laid out.
#[derive(PartialEq)]
pub enum Token {
    Inst(Op, Imm),
    Defines(Type),
    Value(u32),
    Const(Const),
    Edge(u32),
    Clause(Option<TagId>, bool),
    Cases(Box<[u32]>),
}

impl Side<'_> {
    pub fn is_original(self) -> bool {
        self.numbers.is_none()
    }

    pub fn number(self, space: Space, index: u32) -> u32 {
        self.numbers.map_or(index, |numbers| numbers[space as usize][index as usize])
    }

    /// `item`, with the common numbers of the entities that it mentions.
    pub fn common<T: Mentions>(self, item: &T) -> T {
        item.map_entities(&mut |space, index| self.number(space, index))
    }

    fn expression(self, expr: &ConstExpr) -> ConstExpr {
        self.common(
            &self.module.fold_const_expr(expr).map_or_else(|| expr.clone(), ConstExpr::from),
        )
    }

    fn mode<T: Mentions>(self, mode: &Mode<T>) -> Option<(T, ConstExpr)> {
        let Mode::Active(target, offset) = mode else { return None };
        Some((self.common(target), self.expression(offset)))
    }

    /// Text that is equal for entities that are declared alike.
    fn declaration(self, space: Space, index: u32) -> String {
        let module = self.module;
        let import = module.import(space, index).map(|import| (&import.module, &import.field));
        let init = |init: &Option<ConstExpr>| init.as_ref().map(|expr| self.expression(expr));
        let rest = match space {
            Space::Func => {
                let func = &module.funcs[FuncId::from_u32(index)];
                format!("{:?}", import.map(|_| (self.common(&func.ty), func.exact)))
            }
            Space::Tag => format!("{:?}", self.common(&module.tags[TagId::from_u32(index)].ty)),
            Space::Memory => {
                let it = &module.memories[MemoryId::from_u32(index)];
                format!("{:?}", (it.limits, it.shared, it.bytes_in(1)))
            }
            Space::Global => {
                let it = &module.globals[GlobalId::from_u32(index)];
                format!("{:?}", (self.common(&it.ty), it.mutable, it.shared, init(&it.init)))
            }
            Space::Table => {
                let it = &module.tables[TableId::from_u32(index)];
                format!("{:?}", (self.common(&it.element), it.limits, it.shared, init(&it.init)))
            }
            Space::Elem => {
                let it = &module.elems[ElemId::from_u32(index)];
                let items = Vec::from_iter(it.items.iter().map(|item| self.expression(item)));
                let is_passive = it.mode == Mode::Passive;
                format!("{:?}", (self.common(&it.ty), self.mode(&it.mode), is_passive, items))
            }
            Space::Data => {
                let it = &module.datas[DataId::from_u32(index)];
                format!("{:?} {}", self.mode(&it.mode), it.bytes.escape_ascii())
            }
            Space::Type => unreachable!("types are paired by their structure"),
        };
        format!("{import:?} {rest}")
    }

    /// What instantiation does and shows: each part, with the common numbers of what it names.
    fn outline(self) -> BTreeSet<(String, Vec<u32>)> {
        let module = self.module;
        let exports = module.exports.iter().map(|it| {
            (
                format!("the export `{}`", it.name),
                vec![it.space as u32, self.number(it.space, it.index)],
            )
        });
        let elems = module.elems.iter().filter(|(_, elem)| matches!(elem.mode, Mode::Active(..)));
        let datas = module.datas.iter().filter(|(_, data)| matches!(data.mode, Mode::Active(..)));
        let rest = [
            (
                "the start function",
                module.start.iter().map(|id| self.common(id).as_u32()).collect(),
            ),
            ("the element segments", elems.map(|(id, _)| self.common(&id).as_u32()).collect()),
            ("the data segments", datas.map(|(id, _)| self.common(&id).as_u32()).collect()),
        ];
        exports.chain(rest.map(|(what, numbers)| (what.to_owned(), numbers))).collect()
    }

    /// Bodies with the same tokens, variables and slots do the same, whatever they hold.
    pub fn tokens(self, func: &Function) -> Vec<Token> {
        let (cfg, mut numbers) = (Cfg::compute(func), func.value_map(0));
        let mut tokens =
            Vec::from_iter(func.vars.values().map(|ty| Token::Defines(self.common(ty))));
        tokens.extend(func.slots.values().map(|slot| Token::Cases([slot.size, slot.align].into())));
        for &block in cfg.reverse_postorder() {
            let mut define = |value: Value, tokens: &mut Vec<Token>| {
                numbers[value] = tokens.len() as u32;
                tokens.push(Token::Defines(self.common(&func.ty(value))));
            };
            tokens.push(Token::Inst(Op::Param, Imm::None));
            func[block].params.iter().for_each(|&param| define(param, &mut tokens));
            for inst in func[block].all_insts() {
                tokens.push(Token::Inst(func.op(inst), self.common(&func.imm(inst))));
                func.results(inst).for_each(|result| define(result, &mut tokens));
            }
            let operand = |&value: &Value| match func.as_const(value) {
                Some(constant) => Token::Const(self.common(&constant)),
                None => Token::Value(numbers[value]),
            };
            for inst in func[block].all_insts() {
                tokens.push(Token::Inst(func.op(inst), Imm::None));
                tokens.extend(func.args(inst).iter().map(operand));
            }
            for edge in func[block].edges() {
                tokens.push(Token::Edge(cfg.position(edge.target)));
                tokens.extend(edge.args.iter().map(operand));
            }
            match &func[block].terminator.cases {
                Cases::None => {}
                Cases::Table(table) => tokens.push(Token::Cases(table.clone())),
                Cases::Catch(clauses) => tokens.extend(clauses.iter().map(|clause| {
                    Token::Clause(clause.tag.map(|tag| self.common(&tag)), clause.captures)
                })),
            }
        }
        tokens
    }
}
