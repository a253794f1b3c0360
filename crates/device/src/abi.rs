//! The kernels and their arguments, generated from `kernels/`, whose headers document them.

use std::{ffi::CStr, marker::PhantomData};

/// A place in device memory. 0 is the null pointer.
pub type Address = u64;

/// A kernel that takes `Args`.
#[derive(Clone, Copy)]
pub struct Kernel<Args> {
    pub(crate) index: usize,
    args: PhantomData<Args>,
}

impl<Args> Kernel<Args> {
    const fn new(index: usize) -> Self {
        Self { index, args: PhantomData }
    }
}

pub(crate) struct Entry {
    pub name: &'static CStr,
    pub module: &'static str,
    pub threads: u32,
}

include!(concat!(env!("OUT_DIR"), "/abi.rs"));

/// The structs that the host keeps arrays of. Each has only integers of the given size in all.
macro_rules! plain_data {
    ($($name:ident: $bytes:literal),*) => {$(
        const _: () = assert!(size_of::<$name>() == $bytes);
        // SAFETY: it is `repr(C)`, any bits are valid, and its size shows that it has no padding.
        unsafe impl bytemuck::Zeroable for $name {}
        unsafe impl bytemuck::Pod for $name {}
    )*};
}

plain_data!(TextState: 12, TextKeyword: 8, TextStep: 8, TextPair: 8, TextCounts: 24);
