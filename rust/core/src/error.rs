use ndarray::ArrayView2;
use std::fmt;

/// An invalid argument to a kernel. The message names the actual and expected values.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(pub String);

pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// Returns an [`Error`] with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let is_valid: bool = $condition;
        if !is_valid {
            return Err($crate::Error(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

/// Returns an error if there is a `mask` and its shape is not `expected`.
pub(crate) fn check_mask_shape(
    mask: Option<ArrayView2<u8>>,
    expected: (usize, usize),
) -> Result<()> {
    let actual = mask.map_or(expected, |mask| mask.dim());
    ensure!(actual == expected, "`mask` has shape {actual:?}; expected the image's, {expected:?}.");
    Ok(())
}
