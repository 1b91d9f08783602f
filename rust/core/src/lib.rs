//! The kernels of mammotex. Each is written once over `fearless_simd`, which compiles it for every
//! instruction set of the target and selects one at run time.

pub mod codes;
mod error;
mod runtime;
pub mod spatial;
pub mod svm;
pub mod windows;

pub use error::{Error, Result};
pub use runtime::{Runtime, backends};
