//! Type definitions and signatures.

use super::scope::{DeclaredType, Scope, Symbols, debug_name};
use crate::ir::{Composite, Field, FuncType, Module, Space, Storage, TypeDef, TypeId};
use crate::text::diagnostics::{Parsed, error};
use crate::text::grammar::ast::{self, Item, TypeDecl};
use crate::text::grammar::tokens::{Kind, Span};

/// Adds the declared types to the module and the scope, a recursion group at a time.
pub fn define(scope: &mut Scope, module: &mut Module, items: &[Item]) -> Parsed<()> {
    for item in items {
        if let Item::Types(group) = item {
            define_group(scope, module, group)?;
        }
    }
    Ok(())
}

fn define_group(scope: &mut Scope, module: &mut Module, group: &[TypeDecl]) -> Parsed<()> {
    let start = scope.types.len();
    for (id, decl) in (module.types.count()..).zip(group) {
        let mut fields = Symbols::default();
        for (name, _) in struct_fields(decl) {
            fields.declare(scope.text, *name, "field")?;
        }
        scope.types.push(DeclaredType { id: TypeId::from_u32(id), fields });
    }
    let defs = (start..).zip(group).map(|(position, decl)| definition(scope, decl, position));
    let first = module.types.intern_group(defs.collect::<Parsed<_>>()?);
    for ((id, decl), declared) in (first.as_u32()..).zip(group).zip(&mut scope.types[start..]) {
        declared.id = TypeId::from_u32(id);
        let names = &mut module.types.names[declared.id];
        if names.name.is_none() {
            names.name = debug_name(scope.text, decl.name)?;
        }
        if names.fields.is_empty() {
            for (index, (name, _)) in (0..).zip(struct_fields(decl)) {
                names.fields.extend(debug_name(scope.text, *name)?.map(|name| (index, name)));
            }
        }
    }
    Ok(())
}

fn struct_fields(decl: &TypeDecl) -> &[(Option<Span>, ast::Field)] {
    if let ast::Composite::Struct(fields) = &decl.composite { fields } else { &[] }
}

fn definition(scope: &Scope, decl: &TypeDecl, position: usize) -> Parsed<TypeDef> {
    // A cycle of supertypes would make every subtype query loop.
    if let Some(name) = decl.supertype
        && scope.position(Space::Type, name)? as usize >= position
    {
        return Err(error(name, "a supertype must be defined before its subtypes"));
    }
    let composite = match &decl.composite {
        ast::Composite::Func(func) => Composite::Func(signature(scope, func)?),
        ast::Composite::Array(element) => Composite::Array(field(scope, element)?),
        ast::Composite::Struct(fields) => Composite::Struct(
            fields.iter().map(|(_, each)| field(scope, each)).collect::<Parsed<_>>()?,
        ),
    };
    let optional = |name: Option<Span>| name.map(|name| scope.entity(name)).transpose();
    Ok(TypeDef {
        composite,
        is_final: decl.is_final,
        shared: decl.shared,
        supertype: optional(decl.supertype)?,
        descriptor: optional(decl.descriptor)?,
        describes: optional(decl.describes)?,
    })
}

fn field(scope: &Scope, field: &ast::Field) -> Parsed<Field> {
    let storage = match field.storage.span.of(scope.text) {
        "i8" if field.storage.kind == Kind::Word => Storage::I8,
        "i16" if field.storage.kind == Kind::Word => Storage::I16,
        _ => Storage::Value(scope.wasm_type(field.storage)?),
    };
    Ok(Field { storage, mutable: field.mutable })
}

fn signature(scope: &Scope, written: &ast::Signature) -> Parsed<FuncType> {
    Ok(FuncType {
        params: written.params.iter().map(|&(_, ty)| scope.wasm_type(ty)).collect::<Parsed<_>>()?,
        results: written.results.iter().map(|&ty| scope.wasm_type(ty)).collect::<Parsed<_>>()?,
    })
}

/// The type of a function or a tag: the named one, or else the plain one with its signature.
pub fn function_type(
    scope: &Scope,
    module: &mut Module,
    written: &ast::Signature,
    name: Option<Span>,
) -> Parsed<TypeId> {
    let written = signature(scope, written)?;
    let Some(name) = name else {
        return Ok(module.types.intern_func(&written.params, &written.results));
    };
    let id = scope.entity(name)?;
    if module.types[id].composite != Composite::Func(written) {
        let message = format!("the signature is not that of type `{}`", name.of(scope.text));
        return Err(error(name, message));
    }
    Ok(id)
}
