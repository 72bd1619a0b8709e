//! The operand and result types of instructions, including those that the opcode table leaves open.
//!
//! Both queries assume that the immediate suits the operator and names things that exist, and
//! `result_types` that there are enough operands. The verifier checks that first.

use smallvec::{SmallVec, smallvec};

use super::{Block, FuncType, Function, HeapType, Imm, Module, Op, RefType};
use super::{Storage, Type, TypeId, Value};

/// A short list of types.
pub type TypeList = SmallVec<[Type; 4]>;

fn nullable(heap: HeapType) -> Type {
    heap.nullable().into()
}

fn object(ty: TypeId) -> Type {
    nullable(HeapType::Concrete(ty))
}

impl Type {
    /// The size of a value in memory, with its load and its store.
    pub(crate) fn accesses(self) -> Option<(u32, Op, Op)> {
        Some(match self {
            Type::I32 => (4, Op::I32Load, Op::I32Store),
            Type::I64 => (8, Op::I64Load, Op::I64Store),
            Type::F32 => (4, Op::F32Load, Op::F32Store),
            Type::F64 => (8, Op::F64Load, Op::F64Store),
            Type::V128 => (16, Op::V128Load, Op::V128Store),
            _ => return None,
        })
    }
}

impl Module {
    /// The address type of the memory or table that `imm` names; `i32` if it names none.
    #[inline]
    pub fn address_type(&self, imm: Imm) -> Type {
        match imm {
            Imm::MemArg(access) | Imm::MemLane(access, _) => {
                self.memories[access.memory].limits.address
            }
            Imm::Memory(memory) | Imm::MemoryData(memory, _) => {
                self.memories[memory].limits.address
            }
            Imm::Table(table) | Imm::TableElem(table, _) | Imm::Indirect(_, table) => {
                self.tables[table].limits.address
            }
            _ => Type::I32,
        }
    }

    /// The width of the field or array element that `imm` names, if it is packed.
    pub(crate) fn packed_bits(&self, imm: Imm) -> Option<u32> {
        let (ty, index) = match imm {
            Imm::Field(ty, index) => (ty, index),
            Imm::Type(ty) | Imm::Fixed(ty, _) => (ty, 0),
            _ => return None,
        };
        match self.types.fields(ty)[index as usize].storage {
            Storage::I8 => Some(8),
            Storage::I16 => Some(16),
            Storage::Value(_) => None,
        }
    }

    /// The function type that `inst` calls, if it is a call.
    pub(crate) fn called_type(&self, func: &Function, inst: Value) -> Option<TypeId> {
        let op = func.op(inst);
        match (op.is_call() || op.is_tail_call()).then(|| func.imm(inst))? {
            Imm::Func(callee) => Some(self.funcs[callee].ty),
            Imm::Indirect(ty, _) | Imm::Type(ty) => Some(ty),
            _ => None,
        }
    }

    /// The signature that a call with this immediate calls.
    pub fn callee_signature(&self, imm: Imm) -> &FuncType {
        match imm {
            Imm::Func(func) => self.signature(func),
            Imm::Indirect(ty, _) | Imm::Type(ty) => self.types.func(ty),
            _ => panic!("{imm:?} is not the immediate of a call"),
        }
    }

    /// The widest type that each operand may have. Where that depends on the operands themselves,
    /// as for `select` or `ref.is_null`, it follows `args`; an entry is [`Type::NONE`] if they do
    /// not tell. The length is right whatever `args` holds, so an empty slice asks for the arity.
    pub fn operand_types(&self, func: &Function, op: Op, imm: Imm, args: &[Value]) -> TypeList {
        let address = self.address_type(imm);
        if let Some(signature) = op.signature() {
            return signature.params.iter().map(|param| param.to_type(address)).collect();
        }
        let arg_type = |index: usize| args.get(index).map_or(Type::NONE, |&arg| func.ty(arg));
        let top = |heap| nullable(self.types.top(heap));
        let field = |ty, index: u32| self.types.fields(ty)[index as usize].storage.unpacked();
        let fields = |ty| self.types.fields(ty).iter().map(|field| field.storage.unpacked());
        let params = || self.callee_signature(imm).params.iter().copied();
        let copy = |to: Type, from: Type| smallvec![to, from, to.min(from)];
        let i32 = Type::I32;
        let like_first = |heap| nullable(self.shared_like(heap, arg_type(0)));
        match (op, imm) {
            (_, Imm::Atomic(_, place)) if let Some(atomic) = op.atomic() => {
                let mut types = self.operand_types(func, atomic.plain(), place.imm(), args);
                types.extend(types.last().copied().filter(|_| atomic.compares));
                types
            }
            (Op::VarSet, Imm::Var(var)) => smallvec![func.vars[var]],
            (Op::Return, _) => TypeList::from_slice(&func.result_types),
            (Op::Call | Op::ReturnCall, _) => params().collect(),
            (Op::CallIndirect | Op::ReturnCallIndirect, _) => params().chain([address]).collect(),
            (Op::CallRef | Op::ReturnCallRef, Imm::Type(ty)) => {
                params().chain([object(ty)]).collect()
            }
            (Op::Select, _) => {
                let ty = self.types.join(arg_type(0), arg_type(1)).unwrap_or(arg_type(0));
                smallvec![ty, ty, i32]
            }
            (Op::GlobalSet, Imm::Global(global)) => smallvec![self.globals[global].ty],
            (Op::Throw, Imm::Tag(tag)) => {
                TypeList::from_slice(&self.types.func(self.tags[tag].ty).params)
            }
            (Op::ThrowRef, _) => smallvec![nullable(HeapType::Exn)],
            (Op::Rethrow, _) => smallvec![Type::TOKEN],
            (_, Imm::MemoryPair(to, from)) => {
                copy(self.memories[to].limits.address, self.memories[from].limits.address)
            }
            (_, Imm::TablePair(to, from)) => {
                copy(self.tables[to].limits.address, self.tables[from].limits.address)
            }
            (_, Imm::Table(table)) => {
                let element = self.tables[table].element.into();
                match op {
                    Op::TableGet => smallvec![address],
                    Op::TableSet => smallvec![address, element],
                    Op::TableGrow => smallvec![element, address],
                    _ => smallvec![address, element, address],
                }
            }
            (Op::RefIsNull | Op::RefAsNonNull | Op::BrOnNull, _) => {
                smallvec![arg_type(0).reference().map_or(Type::NONE, |ty| top(ty.heap))]
            }
            (Op::RefEq, _) => smallvec![like_first(HeapType::Eq); 2],
            (Op::StructNew, Imm::Type(ty)) => fields(ty).collect(),
            (Op::StructNewDesc, Imm::Type(ty)) => {
                fields(ty).chain([self.descriptor_of(HeapType::Exact(ty))]).collect()
            }
            (Op::StructNewDefaultDesc, Imm::Type(ty)) => {
                smallvec![self.descriptor_of(HeapType::Exact(ty))]
            }
            (Op::StructSet, Imm::Field(ty, index)) => smallvec![object(ty), field(ty, index)],
            (_, Imm::Field(ty, _)) | (Op::RefGetDesc, Imm::Type(ty)) => smallvec![object(ty)],
            (Op::ArrayNew, Imm::Type(ty)) => smallvec![field(ty, 0), i32],
            (Op::ArrayNewDefault | Op::RefI31 | Op::RefI31Shared, _) => smallvec![i32],
            (_, Imm::Fixed(ty, count)) => smallvec![field(ty, 0); count as usize],
            (Op::ArrayNewData | Op::ArrayNewElem, _) => smallvec![i32, i32],
            (Op::ArrayGet | Op::ArrayGetS | Op::ArrayGetU, Imm::Type(ty)) => {
                smallvec![object(ty), i32]
            }
            (Op::ArraySet, Imm::Type(ty)) => smallvec![object(ty), i32, field(ty, 0)],
            (Op::ArrayLen, _) => smallvec![like_first(HeapType::Array)],
            (Op::ArrayFill, Imm::Type(ty)) => smallvec![object(ty), i32, field(ty, 0), i32],
            (_, Imm::TypePair(to, from)) => smallvec![object(to), i32, object(from), i32, i32],
            (_, Imm::TypeData(ty, _) | Imm::TypeElem(ty, _)) => {
                smallvec![object(ty), i32, i32, i32]
            }
            (Op::RefCastDescEq, Imm::Ref(to)) => {
                smallvec![top(to.heap), self.descriptor_of(to.heap)]
            }
            (_, Imm::Ref(to)) => smallvec![top(to.heap)],
            (Op::BrOnCast, Imm::Cast(from, _)) => smallvec![from.into()],
            (_, Imm::Cast(from, to)) => smallvec![from.into(), self.descriptor_of(to.heap)],
            (Op::AnyConvertExtern, _) => smallvec![like_first(HeapType::Extern)],
            (Op::ExternConvertAny, _) => smallvec![like_first(HeapType::Any)],
            (Op::I31GetS | Op::I31GetU, _) => smallvec![like_first(HeapType::I31)],
            _ => TypeList::new(),
        }
    }

    /// The narrowest types of the results. For a `receive`, ask [`Module::delivered_types`].
    pub fn result_types(&self, func: &Function, op: Op, imm: Imm, args: &[Value]) -> TypeList {
        if let Some(signature) = op.signature() {
            let address = self.address_type(imm);
            return signature.results.iter().map(|result| result.to_type(address)).collect();
        }
        let input = || func.ty(args[0]).reference().unwrap_or(HeapType::Any.nullable());
        let converted =
            |to| RefType { heap: self.shared_like(to, input().into()), ..input() }.into();
        let ty: Type = match (op, imm) {
            (Op::Call | Op::CallIndirect | Op::CallRef, _) => {
                return TypeList::from_slice(&self.callee_signature(imm).results);
            }
            (_, Imm::Atomic(_, place)) if let Some(get) = op.atomic().and_then(|op| op.get) => {
                return self.result_types(func, get, place.imm(), args);
            }
            (Op::VarGet, Imm::Var(var)) => func.vars[var],
            (Op::SlotAddr, _) => {
                self.memories.values().next().map_or(Type::I32, |memory| memory.limits.address)
            }
            (Op::Select, _) => self.operand_types(func, op, imm, args)[0],
            (Op::GlobalGet, Imm::Global(global)) => self.globals[global].ty,
            (Op::TableGet, Imm::Table(table)) => self.tables[table].element.into(),
            (Op::TableGrow, _) => self.address_type(imm),
            (Op::RefIsNull | Op::RefEq | Op::RefTest | Op::ArrayLen, _) => Type::I32,
            (Op::I31GetS | Op::I31GetU, _) => Type::I32,
            (Op::RefAsNonNull, _) => input().heap.non_null().into(),
            (Op::RefCast | Op::RefCastDescEq, Imm::Ref(to)) => to.into(),
            (Op::AnyConvertExtern, _) => converted(HeapType::Any),
            (Op::ExternConvertAny, _) => converted(HeapType::Extern),
            (Op::RefI31, _) => HeapType::I31.non_null().into(),
            (Op::RefI31Shared, _) => HeapType::I31.shared_if(true).non_null().into(),
            (Op::StructGet | Op::StructGetS | Op::StructGetU, Imm::Field(ty, index)) => {
                self.types.fields(ty)[index as usize].storage.unpacked()
            }
            (Op::ArrayGet | Op::ArrayGetS | Op::ArrayGetU, Imm::Type(ty)) => {
                self.types.fields(ty)[0].storage.unpacked()
            }
            (Op::RefGetDesc, Imm::Type(ty)) => {
                let exact = self.types.is_heap_subtype(input().heap, HeapType::Exact(ty));
                let described = if exact { HeapType::Exact(ty) } else { HeapType::Concrete(ty) };
                let descriptor = self.descriptor_of(described).reference();
                descriptor.map_or(Type::NONE, |ty| ty.heap.non_null().into())
            }
            (
                _,
                Imm::Type(ty) | Imm::Fixed(ty, _) | Imm::TypeData(ty, _) | Imm::TypeElem(ty, _),
            ) if !op.is_tail_call() && op.effects().contains(super::Effects::ALLOCATE) => {
                self.allocated(ty).non_null().into()
            }
            _ => return TypeList::new(),
        };
        smallvec![ty]
    }

    /// What the `receive` at the end of a landing edge of `block` gets.
    pub fn delivered_types(&self, func: &Function, block: Block, edge: usize) -> TypeList {
        let terminator = &func[block].terminator;
        let op = func.op(terminator.inst);
        if let Some(clause) = terminator.clauses().get(edge) {
            let payload =
                clause.tag.map_or(&[][..], |tag| &self.types.func(self.tags[tag].ty).params);
            let exception =
                if op == Op::Catch { HeapType::Exn.non_null().into() } else { Type::TOKEN };
            return payload.iter().copied().chain(clause.captures.then_some(exception)).collect();
        }
        let delivered = match (op, func.imm(terminator.inst), edge) {
            (Op::BrOnNull, _, 1) => {
                func.ty(func.arg(terminator.inst, 0)).reference().map(|ty| ty.heap.non_null())
            }
            (_, Imm::Cast(_, to), 0) => Some(to),
            (_, Imm::Cast(from, to), _) => {
                Some(RefType { nullable: from.nullable && !to.nullable, ..from })
            }
            _ => None,
        };
        delivered.map(Type::from).into_iter().collect()
    }

    /// An abstract type, in its shared form if `model` is a shared reference.
    pub(super) fn shared_like(&self, heap: HeapType, model: Type) -> HeapType {
        heap.shared_if(model.reference().is_some_and(|ty| self.types.is_shared(ty.heap)))
    }

    /// The nullable type of the descriptors of `described`, or [`Type::NONE`] if it has none.
    fn descriptor_of(&self, described: HeapType) -> Type {
        match (described, described.defined().and_then(|ty| self.types[ty].descriptor)) {
            (HeapType::Exact(_), Some(descriptor)) => nullable(HeapType::Exact(descriptor)),
            (_, Some(descriptor)) => object(descriptor),
            (_, None) => Type::NONE,
        }
    }
}
