//! Translates wasmparser's types and operators into the IR's.

use wasmparser::{AbstractHeapType, MemArgTarget, Operator, UnpackedIndex, ValType};

use crate::ir::{
    AtomicPlace, Const, DataId, ElemId, FuncId, GlobalId, HeapType, Imm, MemArg, MemoryId, Module,
    Op, Order, RefType, TableId, TagId, Type, TypeId,
};

/// The canonical id of each type index in the input.
#[derive(Default)]
pub struct TypeIds(pub Vec<TypeId>);

const VALIDATED: &str = "validation refuses unsupported proposals";

impl TypeIds {
    pub fn id(&self, index: u32) -> TypeId {
        self.0[index as usize]
    }

    pub fn unpacked(&self, index: UnpackedIndex) -> TypeId {
        self.id(index.as_module_index().expect("the parser yields module indices"))
    }

    pub fn heap(&self, heap: wasmparser::HeapType) -> HeapType {
        match heap {
            wasmparser::HeapType::Concrete(index) => HeapType::Concrete(self.unpacked(index)),
            wasmparser::HeapType::Exact(index) => HeapType::Exact(self.unpacked(index)),
            wasmparser::HeapType::Abstract { ty, shared } => match ty {
                AbstractHeapType::Func => HeapType::Func,
                AbstractHeapType::NoFunc => HeapType::NoFunc,
                AbstractHeapType::Extern => HeapType::Extern,
                AbstractHeapType::NoExtern => HeapType::NoExtern,
                AbstractHeapType::Exn => HeapType::Exn,
                AbstractHeapType::NoExn => HeapType::NoExn,
                AbstractHeapType::Any => HeapType::Any,
                AbstractHeapType::Eq => HeapType::Eq,
                AbstractHeapType::I31 => HeapType::I31,
                AbstractHeapType::Struct => HeapType::Struct,
                AbstractHeapType::Array => HeapType::Array,
                AbstractHeapType::None => HeapType::None,
                AbstractHeapType::Cont | AbstractHeapType::NoCont => unreachable!("{VALIDATED}"),
            }
            .shared_if(shared),
        }
    }

    pub fn reference(&self, ty: wasmparser::RefType) -> RefType {
        RefType { nullable: ty.is_nullable(), heap: self.heap(ty.heap_type()) }
    }

    pub fn value(&self, ty: ValType) -> Type {
        match ty {
            ValType::I32 => Type::I32,
            ValType::I64 => Type::I64,
            ValType::F32 => Type::F32,
            ValType::F64 => Type::F64,
            ValType::V128 => Type::V128,
            ValType::Ref(ty) => self.reference(ty).into(),
        }
    }
}

/// The constant that `operator` pushes, if that is all it does.
#[inline]
pub fn constant(module: &Module, types: &TypeIds, operator: &Operator<'_>) -> Option<Const> {
    Some(match *operator {
        Operator::I32Const { value } => Const::I32(value),
        Operator::I64Const { value } => Const::I64(value),
        Operator::F32Const { value } => Const::F32(value.bits()),
        Operator::F64Const { value } => Const::F64(value.bits()),
        Operator::V128Const { value } => Const::V128(*value.bytes()),
        Operator::RefNull { hty } => Const::Null(types.heap(hty)),
        Operator::RefFunc { function_index } => module.func_ref(FuncId::from_u32(function_index)),
        _ => return None,
    })
}

/// The row of the opcode table for an operator that is not a constant, a local access or structure.
#[inline]
pub fn instruction(types: &TypeIds, operator: &Operator<'_>) -> (Op, Imm) {
    let target = |nullable, heap| Imm::Ref(RefType { nullable, heap: types.heap(heap) });
    match *operator {
        Operator::TypedSelect { .. } => (Op::Select, Imm::None),
        Operator::RefTestNonNull { hty } => (Op::RefTest, target(false, hty)),
        Operator::RefTestNullable { hty } => (Op::RefTest, target(true, hty)),
        Operator::RefCastNonNull { hty } => (Op::RefCast, target(false, hty)),
        Operator::RefCastNullable { hty } => (Op::RefCast, target(true, hty)),
        Operator::RefCastDescEqNonNull { hty } => (Op::RefCastDescEq, target(false, hty)),
        Operator::RefCastDescEqNullable { hty } => (Op::RefCastDescEq, target(true, hty)),
        _ => namesake(types, operator).expect(VALIDATED),
    }
}

fn access(memarg: wasmparser::MemArg) -> MemArg {
    let MemArgTarget::Memory(memory) = memarg.target else { unreachable!("{VALIDATED}") };
    MemArg { memory: MemoryId::from_u32(memory), offset: memarg.offset, align_log2: memarg.align }
}

fn atomic(ordering: wasmparser::Ordering, place: Imm) -> Imm {
    let order = match ordering {
        wasmparser::Ordering::SeqCst => Order::SeqCst,
        wasmparser::Ordering::AcqRel => Order::AcqRel,
    };
    Imm::Atomic(order, AtomicPlace::of(place))
}

/// Builds an immediate from an operator's fields, going by their names.
#[rustfmt::skip]
macro_rules! immediate {
    ($t:ident) => { Imm::None };
    ($t:ident ordering $a:ident) => { Imm::None };
    ($t:ident ordering $a:ident $($place:tt)+) => { atomic(*$a, immediate!($t $($place)+)) };
    ($t:ident function_index $a:ident) => { Imm::Func(FuncId::from_u32(*$a)) };
    ($t:ident global_index $a:ident) => { Imm::Global(GlobalId::from_u32(*$a)) };
    ($t:ident table $a:ident) => { Imm::Table(TableId::from_u32(*$a)) };
    ($t:ident table_index $a:ident) => { Imm::Table(TableId::from_u32(*$a)) };
    ($t:ident mem $a:ident) => { Imm::Memory(MemoryId::from_u32(*$a)) };
    ($t:ident tag_index $a:ident) => { Imm::Tag(TagId::from_u32(*$a)) };
    ($t:ident data_index $a:ident) => { Imm::Data(DataId::from_u32(*$a)) };
    ($t:ident elem_index $a:ident) => { Imm::Elem(ElemId::from_u32(*$a)) };
    ($t:ident lane $a:ident) => { Imm::Lane(*$a) };
    ($t:ident lanes $a:ident) => { Imm::Shuffle(*$a) };
    ($t:ident memarg $a:ident) => { Imm::MemArg(access(*$a)) };
    ($t:ident type_index $a:ident) => { Imm::Type($t.id(*$a)) };
    ($t:ident struct_type_index $a:ident) => { Imm::Type($t.id(*$a)) };
    ($t:ident array_type_index $a:ident) => { Imm::Type($t.id(*$a)) };
    ($t:ident memarg $a:ident lane $b:ident) => { Imm::MemLane(access(*$a), *$b) };
    ($t:ident $_:ident $a:ident table_index $b:ident) => { Imm::Indirect($t.id(*$a), TableId::from_u32(*$b)) };
    ($t:ident $_:ident $a:ident field_index $b:ident) => { Imm::Field($t.id(*$a), *$b) };
    ($t:ident $_:ident $a:ident array_size $b:ident) => { Imm::Fixed($t.id(*$a), *$b) };
    ($t:ident $_:ident $a:ident array_data_index $b:ident) => { Imm::TypeData($t.id(*$a), DataId::from_u32(*$b)) };
    ($t:ident $_:ident $a:ident array_elem_index $b:ident) => { Imm::TypeElem($t.id(*$a), ElemId::from_u32(*$b)) };
    ($t:ident $_:ident $a:ident array_type_index_src $b:ident) => { Imm::TypePair($t.id(*$a), $t.id(*$b)) };
    ($t:ident data_index $a:ident mem $b:ident) => { Imm::MemoryData(MemoryId::from_u32(*$b), DataId::from_u32(*$a)) };
    ($t:ident elem_index $a:ident table $b:ident) => { Imm::TableElem(TableId::from_u32(*$b), ElemId::from_u32(*$a)) };
    ($t:ident dst_mem $a:ident src_mem $b:ident) => { Imm::MemoryPair(MemoryId::from_u32(*$a), MemoryId::from_u32(*$b)) };
    ($t:ident dst_table $a:ident src_table $b:ident) => { Imm::TablePair(TableId::from_u32(*$a), TableId::from_u32(*$b)) };
}

/// Defines `row!`, which yields nothing for the listed proposals and operators, and for any other
/// operator its namesake in the opcode table. So the build fails if the table lacks one.
macro_rules! define_row {
    ($d:tt refused: $($proposal:ident)*; elsewhere: $($special:ident)*) => {
        macro_rules! row {
            $((@$proposal $d($d rest:tt)*) => { None };)*
            $((@$d proposal:ident $special $d($d rest:tt)*) => { None };)*
            (@$d proposal:ident $d op:ident $d($d fields:tt)*) => {
                Some((Op::$d op, immediate!($d($d fields)*)))
            };
        }
    };
}

define_row! { $
    refused: memory_control stack_switching acquire_release_atomics;
    elsewhere:
    Nop Drop LocalGet LocalSet LocalTee TypedSelect TypedSelectMulti
    I32Const I64Const F32Const F64Const V128Const RefNull RefFunc
    Block Loop If Else End Br BrIf BrTable BrOnNull BrOnNonNull
    BrOnCast BrOnCastFail BrOnCastDescEq BrOnCastDescEqFail
    TryTable Try Catch CatchAll Delegate Rethrow
    RefTestNonNull RefTestNullable RefCastNonNull RefCastNullable
    RefCastDescEqNonNull RefCastDescEqNullable
}

macro_rules! define_namesake {
    ($(@$proposal:ident $op:ident $({ $($field:ident: $ty:ty),* })? => $visit:ident $arity:tt)*) => {
        #[allow(unused_variables)]
        #[inline]
        fn namesake(types: &TypeIds, operator: &Operator<'_>) -> Option<(Op, Imm)> {
            match operator {
                $(Operator::$op $({ $($field),* })? => row!(@$proposal $op types $($($field $field)*)?),)*
                _ => None,
            }
        }
    };
}

wasmparser::for_each_operator!(define_namesake);
