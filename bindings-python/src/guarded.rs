//! State that threads share.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A value that changes inside a frozen class.
///
/// It is locked only while the GIL is held, and no Python code runs or allocates before it is unlocked. So no
/// thread ever waits for it, and a fork, which needs the GIL, never copies it locked.
#[derive(Default)]
pub struct Guarded<T>(Mutex<T>);

impl<T> Guarded<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
