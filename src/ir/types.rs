//! A module's defined types, kept canonical, and the subtype relation.

use std::ops::{Index, Range};

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;

use super::{HeapType, Mentions, RefType, Space, Type, TypeId};

/// A function's parameter and result types.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct FuncType {
    pub params: Vec<Type>,
    pub results: Vec<Type>,
}

/// What a struct field or an array element holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Storage {
    I8,
    I16,
    Value(Type),
}

impl Storage {
    /// The type of the values that are read from it and written to it.
    pub fn unpacked(self) -> Type {
        match self {
            Storage::Value(ty) => ty,
            Storage::I8 | Storage::I16 => Type::I32,
        }
    }
}

/// A struct field or an array element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Field {
    pub storage: Storage,
    pub mutable: bool,
}

/// The structure of a defined type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Composite {
    Func(FuncType),
    Struct(Vec<Field>),
    Array(Field),
}

/// A defined type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TypeDef {
    /// Its structure.
    pub composite: Composite,
    /// Whether it can have no subtypes.
    pub is_final: bool,
    /// Whether other threads can reach its values.
    pub shared: bool,
    /// The type that it extends.
    pub supertype: Option<TypeId>,
    /// The type of its custom descriptor.
    pub descriptor: Option<TypeId>,
    /// The type that it is the custom descriptor of.
    pub describes: Option<TypeId>,
}

impl TypeDef {
    /// A final type that extends nothing.
    pub fn new(composite: Composite) -> TypeDef {
        TypeDef {
            composite,
            is_final: true,
            shared: false,
            supertype: None,
            descriptor: None,
            describes: None,
        }
    }
}

impl Mentions for TypeDef {
    fn map_entities(&self, map: &mut impl FnMut(Space, u32) -> u32) -> Self {
        let mut field = |field: &Field| match field.storage {
            Storage::Value(ty) => Field { storage: Storage::Value(ty.map_entities(map)), ..*field },
            _ => *field,
        };
        let composite = match &self.composite {
            Composite::Struct(fields) => Composite::Struct(fields.iter().map(field).collect()),
            Composite::Array(element) => Composite::Array(field(element)),
            Composite::Func(func) => Composite::Func(FuncType {
                params: func.params.iter().map(|ty| ty.map_entities(map)).collect(),
                results: func.results.iter().map(|ty| ty.map_entities(map)).collect(),
            }),
        };
        let [supertype, descriptor, describes] = [self.supertype, self.descriptor, self.describes]
            .map(|id| id.map(|id| id.map_entities(map)));
        TypeDef { composite, supertype, descriptor, describes, ..*self }
    }
}

/// The debug names of a type and its fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct TypeNames {
    pub name: Option<String>,
    pub fields: Vec<(u32, String)>,
}

/// All the defined types of a module. Types are only ever added; the encoder leaves out unused ones.
#[derive(Clone, Debug, Default)]
pub struct Types {
    defs: PrimaryMap<TypeId, TypeDef>,
    group_of: PrimaryMap<TypeId, Range<u32>>,
    interned: FxHashMap<Vec<TypeDef>, TypeId>,
    /// Debug names, which take no part in a type's identity.
    pub names: SecondaryMap<TypeId, TypeNames>,
}

/// In an interning key, a group's own members are numbered from here, past any real id.
const OWN_GROUP: u32 = 1 << 27;

impl Types {
    /// How many types there are, which is also the id that the next one gets.
    pub fn count(&self) -> u32 {
        self.defs.len() as u32
    }

    /// Every type, in an order in which each group only mentions itself and earlier ones.
    pub fn iter(&self) -> impl Iterator<Item = (TypeId, &TypeDef)> {
        self.defs.iter()
    }

    /// The indices of the recursion group that holds `id`.
    pub fn group(&self, id: TypeId) -> Range<u32> {
        self.group_of[id].clone()
    }

    /// Adds a recursion group unless an equal one exists, and returns the id of its first type.
    /// Members name each other by the ids that they would get: [`Types::count`] and up.
    pub fn intern_group(&mut self, group: Vec<TypeDef>) -> TypeId {
        let first = self.count();
        let key = Self::key(&group, first);
        *self.interned.entry(key).or_insert_with(|| {
            let members = first..first + group.len() as u32;
            for def in group {
                self.defs.push(def);
                self.group_of.push(members.clone());
            }
            TypeId::from_u32(first)
        })
    }

    fn key(group: &[TypeDef], first: u32) -> Vec<TypeDef> {
        let mut relative =
            |_, index: u32| index.checked_sub(first).map_or(index, |n| OWN_GROUP + n);
        group.iter().map(|def| def.map_entities(&mut relative)).collect()
    }

    /// The plain function type with this signature, added if it is new.
    pub fn intern_func(&mut self, params: &[Type], results: &[Type]) -> TypeId {
        self.intern_group(Self::plain_func(params, results))
    }

    /// The plain function type with this signature, if there is one.
    pub fn find_func(&self, params: &[Type], results: &[Type]) -> Option<TypeId> {
        self.interned.get(&Self::plain_func(params, results)).copied()
    }

    /// The type that is alone in its group and has this definition, which does not mention itself.
    pub(crate) fn find(&self, def: TypeDef) -> Option<TypeId> {
        self.interned.get(&[def][..]).copied()
    }

    fn plain_func(params: &[Type], results: &[Type]) -> Vec<TypeDef> {
        let func = FuncType { params: params.to_vec(), results: results.to_vec() };
        vec![TypeDef::new(Composite::Func(func))]
    }

    /// The signature of a function type. Panics on any other type.
    pub fn func(&self, id: TypeId) -> &FuncType {
        match &self[id].composite {
            Composite::Func(func) => func,
            _ => panic!("{id} is not a function type"),
        }
    }

    /// A struct's fields, or an array's one element. A function type has none.
    pub fn fields(&self, id: TypeId) -> &[Field] {
        match &self[id].composite {
            Composite::Struct(fields) => fields,
            Composite::Array(element) => std::slice::from_ref(element),
            Composite::Func(_) => &[],
        }
    }

    /// The next wider heap type. A top type has none, and a bottom type no single one.
    pub fn parent(&self, heap: HeapType) -> Option<HeapType> {
        let parent = match heap.unshared() {
            HeapType::Exact(id) => Some(HeapType::Concrete(id)),
            HeapType::Concrete(id) => Some(match (self[id].supertype, &self[id].composite) {
                (Some(supertype), _) => HeapType::Concrete(supertype),
                (None, Composite::Func(_)) => HeapType::Func,
                (None, Composite::Struct(_)) => HeapType::Struct,
                (None, Composite::Array(_)) => HeapType::Array,
            }),
            HeapType::I31 | HeapType::Struct | HeapType::Array => Some(HeapType::Eq),
            HeapType::Eq => Some(HeapType::Any),
            _ => None,
        };
        Some(parent?.shared_if(self.is_shared(heap)))
    }

    /// Whether other threads can reach the values of `heap`.
    #[inline]
    pub fn is_shared(&self, heap: HeapType) -> bool {
        heap.defined().map_or(matches!(heap, HeapType::Shared(_)), |id| self[id].shared)
    }

    fn ancestry(&self, heap: HeapType) -> impl Iterator<Item = HeapType> {
        std::iter::successors(Some(heap), |&heap| self.parent(heap))
    }

    /// The widest type in the hierarchy of `heap`.
    pub fn top(&self, heap: HeapType) -> HeapType {
        let top = match heap.unshared() {
            HeapType::Func | HeapType::NoFunc => HeapType::Func,
            HeapType::Extern | HeapType::NoExtern => HeapType::Extern,
            HeapType::Exn | HeapType::NoExn => HeapType::Exn,
            HeapType::Concrete(id) | HeapType::Exact(id) => match self[id].composite {
                Composite::Func(_) => HeapType::Func,
                _ => HeapType::Any,
            },
            _ => HeapType::Any,
        };
        top.shared_if(self.is_shared(heap))
    }

    /// The narrowest type in the hierarchy of `heap`.
    pub fn bottom(&self, heap: HeapType) -> HeapType {
        let bottom = match self.top(heap).unshared() {
            HeapType::Func => HeapType::NoFunc,
            HeapType::Extern => HeapType::NoExtern,
            HeapType::Exn => HeapType::NoExn,
            _ => HeapType::None,
        };
        bottom.shared_if(self.is_shared(heap))
    }

    /// Whether `narrow` is `wide` or lies below it.
    pub fn is_heap_subtype(&self, narrow: HeapType, wide: HeapType) -> bool {
        if narrow.is_bottom() {
            return self.bottom(wide) == narrow;
        }
        self.ancestry(narrow).any(|ancestor| ancestor == wide)
    }

    /// Whether a value of type `narrow` can stand where a `wide` is wanted.
    #[inline]
    pub fn is_subtype(&self, narrow: Type, wide: Type) -> bool {
        narrow == wide
            || narrow.reference().zip(wide.reference()).is_some_and(|(narrow, wide)| {
                (wide.nullable || !narrow.nullable) && self.is_heap_subtype(narrow.heap, wide.heap)
            })
    }

    /// The narrowest type that holds both, if any does.
    pub fn join(&self, a: Type, b: Type) -> Option<Type> {
        if a == b {
            return Some(a);
        }
        let (a, b) = (a.reference()?, b.reference()?);
        let heap = if self.is_heap_subtype(a.heap, b.heap) {
            b.heap
        } else {
            self.ancestry(a.heap).find(|&ancestor| self.is_heap_subtype(b.heap, ancestor))?
        };
        Some(RefType { nullable: a.nullable || b.nullable, heap }.into())
    }

    /// The widest type within both, which must be of one hierarchy.
    pub fn meet(&self, a: RefType, b: RefType) -> RefType {
        let heap = if self.is_heap_subtype(a.heap, b.heap) {
            a.heap
        } else if self.is_heap_subtype(b.heap, a.heap) {
            b.heap
        } else {
            self.bottom(a.heap)
        };
        RefType { nullable: a.nullable && b.nullable, heap }
    }
}

impl Index<TypeId> for Types {
    type Output = TypeDef;
    fn index(&self, id: TypeId) -> &TypeDef {
        &self.defs[id]
    }
}
