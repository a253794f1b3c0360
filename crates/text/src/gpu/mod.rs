//! The launches of `kernels/text/`.

mod documents;
mod flags;
mod sets;

pub use documents::DeviceDocuments;
pub use flags::Flags;
pub(crate) use sets::find;
