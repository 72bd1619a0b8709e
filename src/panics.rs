//! Turns a panic into an internal error that says what was running.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::{Error, ErrorKind};

/// Runs `work`, and blames `culprit` if it panics. What `work` was changing is not used again.
pub fn catch<T>(culprit: impl FnOnce() -> String, work: impl FnOnce() -> T) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| match payload.downcast::<Error>() {
        Ok(error) => *error,
        Err(payload) => {
            let formatted = payload.downcast_ref::<String>().map(String::as_str);
            let cause = formatted.or(payload.downcast_ref().copied()).unwrap_or("no message");
            Error::new(ErrorKind::Internal, format!("{} panicked: {cause}", culprit()))
        }
    })
}

/// Carries an internal error out of a callback that cannot return one, to the nearest [`catch`].
/// No other kind may go this way, since wasm32 cannot unwind.
pub fn throw(error: Error) -> ! {
    if cfg!(panic = "abort") {
        panic!("{error}");
    }
    resume_unwind(Box::new(error))
}
