//! From a block parameter to the arguments that it receives.

use cranelift_entity::SecondaryMap;

use crate::analysis::{Cfg, EdgeRef};
use crate::ir::{Block, Function, Value};

/// Where each parameter stands.
pub(super) struct Params<'a> {
    cfg: &'a Cfg,
    places: SecondaryMap<Value, (Block, u32)>,
}

impl<'a> Params<'a> {
    pub fn new(func: &Function, cfg: &'a Cfg) -> Params<'a> {
        let mut places = SecondaryMap::with_default((func.entry(), 0));
        for &block in &cfg.reverse_postorder()[1..] {
            for (index, &param) in (0..).zip(&func[block].params) {
                places[param] = (block, index);
            }
        }
        Params { cfg, places }
    }

    /// The block of a parameter; the entry for any other value.
    pub fn block(&self, value: Value) -> Block {
        self.places[value].0
    }

    /// The edges that supply `param`, back edges last.
    pub fn incoming(&self, param: Value) -> &'a [EdgeRef] {
        self.cfg.incoming(self.block(param))
    }

    /// What one of those edges passes, with replacements applied.
    #[inline]
    pub fn argument(&self, func: &Function, param: Value, edge: EdgeRef) -> Value {
        func.resolve(edge.get(func).args[self.places[param].1 as usize])
    }
}
