//! What loads and stores touch: their places, the writes before them, and their bounds.

mod bounds;
mod history;
mod place;

pub use bounds::{as_sum, exact_sum, note_access};
pub use history::{History, Version};
pub use place::{Access, Place, round_trips};
