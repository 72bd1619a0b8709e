//! What is kept of a function until its locals are final, for the checker and for debug information.

use super::check::check_allocation;
use super::code::StackCode;
use super::colour::Colouring;
use super::holdings;
use super::locals::{Locals, Members};
use super::timeline::Timeline;
use super::track::Track;
use crate::ir::Function;

pub struct Evidence {
    pub locals: Locals,
    pub members: Members,
    /// The function as it left SSA, if it is to be checked.
    pub out_of_ssa: Option<(Function, StackCode)>,
    pub timeline: Option<Timeline>,
    pub track: Option<Track>,
}

impl Evidence {
    /// Checks the allocation and completes the track, as far as each is wanted.
    pub fn review(mut self, colouring: &Colouring) -> Result<Option<Track>, String> {
        self.locals.follow(colouring, &self.members);
        if let Some((func, code)) = &self.out_of_ssa {
            check_allocation(func, code, &self.locals)?;
        }
        let holdings = self.timeline.and_then(|timeline| holdings::find(&timeline, &self.locals));
        Ok(self.track.map(|track| Track { holdings: holdings.unwrap_or_default(), ..track }))
    }
}
