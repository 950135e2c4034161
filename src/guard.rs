//! Turns a decoder's panic into an error: the parquet and arrow crates panic on some damaged input.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

thread_local! {
    static GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Runs `decode`, whose state the caller must discard if it fails.
pub(crate) fn guard<T, E: Display>(decode: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    let outer = GUARDED.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(decode));
    GUARDED.set(outer);
    match outcome {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(_) => Err("its bytes are damaged".to_owned()),
    }
}

/// Keeps the process's panic hook quiet about panics that marquetry turns into errors.
///
/// Without this call a damaged file still gives a proper error, but the hook may print a panic
/// message first. Other panics reach the hook that was installed before.
pub fn silence_caught_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !GUARDED.get() {
            report(panic);
        }
    }));
}
