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
