//! From a block parameter to the arguments that it receives.

use std::cell::OnceCell;

use cranelift_entity::SecondaryMap;

use crate::analysis::Cfg;
use crate::ir::{Block, Function, Value};

/// Where a parameter stands.
#[derive(Clone, Copy)]
pub struct Param {
    pub block: Block,
    pub index: usize,
}

/// Finds parameters by value. Most functions never ask, so the table is built on first use.
pub struct Params<'a> {
    cfg: &'a Cfg,
    places: OnceCell<SecondaryMap<Value, Param>>,
}

impl<'a> Params<'a> {
    pub fn new(cfg: &'a Cfg) -> Params<'a> {
        Params { cfg, places: OnceCell::new() }
    }

    pub fn get(&self, func: &Function, param: Value) -> Param {
        let places = self.places.get_or_init(|| {
            let mut places = func.value_map(Param { block: func.entry(), index: 0 });
            for &block in self.cfg.reverse_postorder() {
                for (index, &param) in func[block].params.iter().enumerate() {
                    places[param] = Param { block, index };
                }
            }
            places
        });
        places[param]
    }
}
