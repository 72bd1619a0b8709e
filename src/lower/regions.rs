//! Makes sure that each exception reaches its own pad.
//!
//! A pad's region spans everything that throws to it, so it may hold code that throws elsewhere.
//! In the legacy dialect such code is wrapped in `try ... delegate`. A `try_table` has no way out, so
//! one that holds such code is dissolved, and each of its own throwers gets a small one instead.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use super::code::{Construct, ScopeData, StackCode, Step, Structured, Yield};
use crate::ir::{Block, Function, Op};

fn parent(func: &Function, pad: Block) -> Option<Block> {
    func.unwind_edge(pad).map(|edge| edge.target)
}

fn catches_all(func: &Function, pad: Block) -> bool {
    func[pad].terminator.clauses().last().is_some_and(|clause| clause.tag.is_none())
}

/// A construct or a guard that has not ended yet.
struct Open {
    /// The steps that end it, outermost first.
    ends: SmallVec<[Step; 3]>,
    /// The handler around it.
    outer: Option<Block>,
    /// The handler in its catch clauses.
    in_clauses: Option<Block>,
}

pub fn place_regions(func: &Function, blocks: &StackCode, code: &mut Structured) {
    if !code.scopes.values().any(|scope| matches!(scope.construct, Construct::Try(_))) {
        return;
    }
    let dissolved = find_dissolved(func, code);
    let steps = std::mem::take(&mut code.steps);
    let mut writer = Writer { func, blocks, code, dissolved, handler: None };
    let mut open: Vec<Open> = Vec::new();
    for step in steps {
        let outer = writer.handler;
        match step {
            Step::Guard(handler, yields) => {
                let mut ends = writer.reroute(handler.expand(), yields);
                if !ends.is_empty() && yields == Yield::Nothing {
                    ends.insert(0, Step::Plain(Op::Unreachable));
                }
                open.push(Open { ends, outer, in_clauses: outer });
            }
            Step::Open(scope) => {
                let ScopeData { construct, yields, .. } = writer.code.scopes[scope];
                let mut ends = SmallVec::new();
                let mut in_clauses = outer;
                match construct {
                    Construct::Try(pad) if writer.dissolved[pad] => {
                        writer.code.scopes[scope].construct = Construct::Block;
                    }
                    Construct::Try(pad) => {
                        if !catches_all(func, pad) {
                            ends = writer.reroute(parent(func, pad), yields);
                        }
                        in_clauses = writer.handler.replace(pad);
                    }
                    _ => {}
                }
                ends.push(Step::End);
                writer.code.steps.push(step);
                open.push(Open { ends, outer, in_clauses });
            }
            Step::End | Step::EndGuard => {
                let Open { ends, outer, .. } = open.pop().expect("every end has its start");
                writer.code.steps.extend(ends.into_iter().rev());
                writer.handler = outer;
            }
            _ => {
                if matches!(step, Step::Catch { .. }) {
                    writer.handler = open.last().expect("a clause has its try").in_clauses;
                }
                writer.code.steps.push(step);
            }
        }
    }
}

/// The pads whose `try_table` would catch something that is not thrown to them.
fn find_dissolved(func: &Function, code: &Structured) -> SecondaryMap<Block, bool> {
    let mut dissolved = SecondaryMap::new();
    let mut depth_of = SecondaryMap::<Block, u32>::new();
    let mut intact: Vec<Block> = Vec::new();
    let mut depth = 0;
    for &step in &code.steps {
        let (handler, opened) = match step {
            Step::Guard(handler, _) => (Some(handler.expand()), None),
            Step::Open(scope) => {
                depth += 1;
                let Construct::Try(pad) = code.scopes[scope].construct else { continue };
                ((!catches_all(func, pad)).then(|| parent(func, pad)), Some(pad))
            }
            Step::End => {
                intact.pop_if(|&mut pad| depth_of[pad] == depth);
                depth -= 1;
                continue;
            }
            _ => continue,
        };
        if let Some(handler) = handler {
            let floor = handler.map_or(0, |pad| depth_of[pad]);
            while let Some(pad) = intact.pop_if(|&mut pad| depth_of[pad] > floor) {
                dissolved[pad] = true;
            }
        }
        if let Some(pad) = opened {
            depth_of[pad] = depth;
            intact.extend((func.terminator_op(pad) == Op::Catch).then_some(pad));
        }
    }
    dissolved
}

struct Writer<'a> {
    func: &'a Function,
    blocks: &'a StackCode,
    code: &'a mut Structured,
    dissolved: SecondaryMap<Block, bool>,
    /// Where an exception thrown at the current step would go.
    handler: Option<Block>,
}

impl Writer<'_> {
    fn open(&mut self, scope: ScopeData) {
        let scope = self.code.scopes.push(scope);
        self.code.steps.push(Step::Open(scope));
    }

    /// Opens whatever sends exceptions to `wanted`, and returns the steps that end it, outermost first.
    fn reroute(&mut self, wanted: Option<Block>, yields: Yield) -> SmallVec<[Step; 3]> {
        let mut ends = SmallVec::new();
        let (mut rest, mut pad_count, mut all_caught) = (wanted, 0, false);
        while let Some(pad) = rest.filter(|&pad| self.dissolved[pad] && rest != self.handler) {
            (rest, pad_count, all_caught) =
                (parent(self.func, pad), pad_count + 1, catches_all(self.func, pad));
        }
        if rest != self.handler && !all_caught {
            // Binaryen, which toolchains run after us, aborts on a `delegate` with results.
            let has_results = match yields {
                Yield::Nothing => false,
                Yield::Arrivals(block) => !self.blocks.blocks[block].arrivals.is_empty(),
                Yield::Results(call) => self.func.results(call).len() > 0,
            };
            if has_results {
                self.open(ScopeData::new(Construct::Block, None, yields));
                ends.extend([Step::End, Step::Plain(Op::Unreachable)]);
            }
            self.open(ScopeData::new(Construct::Delegate, None, Yield::Nothing));
            ends.push(Step::Delegate(rest.into()));
            ends.extend(has_results.then_some(Step::BrOut(1)));
        }
        if let Some(pad) = wanted.filter(|_| pad_count > 0) {
            self.open(ScopeData { pad_count, ..ScopeData::new(Construct::Try(pad), None, yields) });
            ends.push(Step::End);
        }
        self.handler = wanted;
        ends
    }
}
