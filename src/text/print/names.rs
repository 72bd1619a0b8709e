//! Gives everything a label of its own, and spells types and constants with those labels.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::sync::atomic::{AtomicU32, Ordering};

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};

use super::declarations::Linkage;
use crate::ir::{Const, HeapType, Module, ModuleEntity, Space, Type, TypeId};
use crate::text::spelling::{REFERENCE_WORDS, spell_name};

/// A module and the labels of its entities.
pub struct Printer<'a> {
    pub module: &'a Module,
    pub(super) linkage: Linkage<'a>,
    labels: Vec<Vec<String>>,
    pub(super) fields: FxHashMap<(TypeId, u32), String>,
    /// One more than the last type that the text so far mentions.
    pub(super) types_mentioned: AtomicU32,
}

/// Spells debug names, telling equal ones apart by their indices.
fn labeller<'a>() -> impl FnMut(u32, &'a str) -> String {
    let mut seen = FxHashSet::default();
    move |index, name| {
        if seen.insert(name) { spell_name(name) } else { format!("{}#{index}", spell_name(name)) }
    }
}

impl<'a> Printer<'a> {
    pub fn new(module: &'a Module) -> Printer<'a> {
        let labels = Space::ALL.iter().map(|&space| {
            let mut label = labeller();
            let label = |index| match module.entity_name(space, index) {
                Some(name) => label(index, name),
                None => format!("${index}"),
            };
            (0..module.count(space) as u32).map(label).collect()
        });
        let mut fields = FxHashMap::default();
        for (ty, names) in module.types.names.iter() {
            let mut label = labeller();
            fields.extend(names.fields.iter().map(|(at, name)| ((ty, *at), label(*at, name))));
        }
        let (linkage, labels) = (Linkage::new(module), labels.collect());
        Printer { module, linkage, labels, fields, types_mentioned: AtomicU32::new(0) }
    }

    pub fn label(&self, space: Space, index: u32) -> &str {
        if space == Space::Type {
            self.types_mentioned.fetch_max(index + 1, Ordering::Relaxed);
        }
        self.labels[space as usize].get(index as usize).map_or("$?", |label| label)
    }

    pub fn name<E: ModuleEntity>(&self, entity: E) -> &str {
        self.label(E::SPACE, entity.index() as u32)
    }

    fn heap(&self, heap: HeapType) -> impl Display {
        fmt::from_fn(move |f| match heap {
            HeapType::Concrete(id) => f.write_str(self.name(id)),
            HeapType::Exact(id) => write!(f, "exact {}", self.name(id)),
            _ => heap.fmt(f),
        })
    }

    pub fn ty(&self, ty: impl Into<Type>) -> impl Display {
        let ty: Type = ty.into();
        fmt::from_fn(move |f| match ty.reference() {
            None => ty.fmt(f),
            Some(ty) if !ty.nullable => write!(f, "(ref {})", self.heap(ty.heap)),
            Some(ty) => match REFERENCE_WORDS.iter().find(|row| row.1 == ty.heap) {
                Some((word, _)) => f.write_str(word),
                None => write!(f, "(ref null {})", self.heap(ty.heap)),
            },
        })
    }

    /// A constant, in a place where a bare number would be read as an `implied`.
    pub fn constant(&self, constant: Const, implied: Type) -> impl Display {
        fmt::from_fn(move |f| {
            let ty = constant.ty();
            if ty == Type::V128
                || constant != constant.defined()
                || (ty != implied && !ty.is_reference())
            {
                write!(f, "{ty}.const ")?;
            }
            match constant {
                Const::I32(number) => number.fmt(f),
                Const::I64(number) => number.fmt(f),
                Const::F32(bits) if f32::from_bits(bits).is_nan() => nan(f, bits.into(), 32, 23),
                Const::F64(bits) if f64::from_bits(bits).is_nan() => nan(f, bits, 64, 52),
                // These are the fewest digits that read back exactly.
                Const::F32(bits) => write!(f, "{:?}", f32::from_bits(bits)),
                Const::F64(bits) => write!(f, "{:?}", f64::from_bits(bits)),
                Const::V128(bytes) => {
                    f.write_str("i32x4")?;
                    let mut lanes = bytes.as_chunks().0.iter();
                    lanes.try_for_each(|&lane| write!(f, " {:#010x}", u32::from_le_bytes(lane)))
                }
                Const::Null(heap) => write!(f, "ref.null {}", self.heap(heap)),
                Const::Func(func, _) => write!(f, "ref.func {}", self.name(func)),
                Const::Undef(_) => f.write_str("undef"),
            }
        })
    }
}

fn nan(f: &mut fmt::Formatter<'_>, bits: u64, width: u32, payload_width: u32) -> fmt::Result {
    f.write_str(if bits >> (width - 1) == 1 { "-nan" } else { "nan" })?;
    let payload = bits & ((1 << payload_width) - 1);
    if payload == 1 << (payload_width - 1) { Ok(()) } else { write!(f, ":{payload:#x}") }
}

/// The labels of one kind of thing in a function.
///
/// A thing with no name is called by its number, so that a pass changes no label but of what it adds.
pub(super) struct LocalLabels<'a, K: EntityRef> {
    sigil: &'static str,
    number_prefix: &'static str,
    names: SecondaryMap<K, Option<Cow<'a, str>>>,
}

impl<'a, K: EntityRef + Ord> LocalLabels<'a, K> {
    /// Labels `things`. The oldest bearer of a name keeps it, and copies get a suffix.
    pub fn new(
        [sigil, number_prefix]: [&'static str; 2],
        things: impl Iterator<Item = K>,
        name_of: impl Fn(K) -> Option<&'a str>,
    ) -> Self {
        let mut names = SecondaryMap::new();
        let mut things: Vec<K> = things.collect();
        if things.iter().any(|&thing| name_of(thing).is_some()) {
            things.sort_unstable();
            let mut taken: FxHashSet<Cow<str>> = FxHashSet::default();
            things.retain(|&thing| {
                let name = name_of(thing).filter(|&name| taken.insert(name.into()));
                names[thing] = name.map(Cow::from);
                name.is_none()
            });
            for thing in things {
                let mut name = match name_of(thing) {
                    Some(name) => format!("{name}.{}", thing.index()),
                    None => format!("{number_prefix}{}", thing.index()),
                };
                while !taken.insert(name.clone().into()) {
                    name.push('_');
                }
                names[thing] = Some(name.into());
            }
        }
        LocalLabels { sigil, number_prefix, names }
    }

    pub fn of(&self, thing: K) -> impl Display {
        fmt::from_fn(move |f| {
            f.write_str(self.sigil)?;
            match &self.names[thing] {
                Some(name) => f.write_str(name),
                None => f.write_str(self.number_prefix).and_then(|()| thing.index().fmt(f)),
            }
        })
    }
}
