//! Small wasm-smith modules: the widest range of features and the strangest shapes.

use arbitrary::Unstructured;
use irtool::internal::Random;
use wasm_smith::{Config, MemoryOffsetChoices, Module};

pub fn generate(random: &mut Random) -> Vec<u8> {
    loop {
        let config = config(random);
        let bytes: Vec<u8> =
            (0..100 + random.below(200)).flat_map(|_| random.bits().to_le_bytes()).collect();
        if let Ok(mut module) = Module::new(config, &mut Unstructured::new(&bytes))
            && module.ensure_termination(200).is_ok()
        {
            return module.to_bytes();
        }
    }
}

/// Each module gets a random subset of the features, so that no one of them drowns the others.
fn config(random: &mut Random) -> Config {
    let disallow_traps = random.one_in(2);
    let reference_types_enabled = !disallow_traps && !random.one_in(4);
    let simd_enabled = random.one_in(4);
    // Such a module is only validated.
    let is_sharing = reference_types_enabled && random.one_in(6);
    Config {
        disallow_traps,
        reference_types_enabled,
        simd_enabled,
        relaxed_simd_enabled: simd_enabled && random.one_in(2),
        gc_enabled: reference_types_enabled && !random.one_in(3),
        exceptions_enabled: reference_types_enabled && random.one_in(2),
        threads_enabled: is_sharing || !disallow_traps && random.one_in(4),
        shared_everything_threads_enabled: is_sharing,
        tail_call_enabled: random.one_in(2),
        memory64_enabled: random.one_in(4),
        custom_page_sizes_enabled: !disallow_traps && random.one_in(4),
        wide_arithmetic_enabled: random.one_in(4),
        extended_const_enabled: random.one_in(2),
        allow_floats: simd_enabled || random.one_in(2),
        compact_imports_enabled: false,
        canonicalize_nans: true,
        export_everything: !random.one_in(4),
        allow_start_export: random.one_in(8),
        limit_arrays_in_const_exprs: true,
        const_expr_fuel: 4,
        min_types: 1,
        max_types: 5,
        min_funcs: 1,
        max_funcs: 4,
        max_imports: random.below(4),
        min_exports: 1,
        max_exports: 6,
        max_globals: 4,
        max_tags: 2,
        max_memories: 1 + random.below(2),
        max_tables: 1 + usize::from(reference_types_enabled),
        max_data_segments: random.below(3),
        max_element_segments: random.below(3),
        max_elements: 4,
        max_instructions: 20 + random.below(100),
        max_memory32_bytes: 1 << 17,
        max_memory64_bytes: 1 << 17,
        max_table_elements: 16,
        memory_max_size_required: true,
        table_max_size_required: true,
        memory_offset_choices: MemoryOffsetChoices(98, 1, 1),
        ..Config::default()
    }
}
