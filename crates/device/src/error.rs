//! What can go wrong with a GPU. Each message names the cause and, where there is one, the cure.

pub type Result<T, E = DeviceError> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum DeviceError {
    #[error("no NVIDIA driver was found (libcuda); to use a GPU, install a driver for CUDA 12 or later")]
    NoDriver,
    #[error("{0}")]
    NoGpu(String),
    #[error(
        "NVRTC, which compiles the GPU kernels, was not found; run `basalt doctor --fix` to fetch it, \
         or set BASALT_NVRTC_DIR to the folder that holds libnvrtc"
    )]
    NoNvrtc,
    #[error("the GPU kernels must be compiled, and BASALT_NO_NVRTC forbids that")]
    NvrtcForbidden,
    #[error(
        "no NVRTC here compiles for compute capability {0}; set BASALT_NVRTC_DIR to the folder of one that does"
    )]
    UnknownArchitecture(String),
    /// Why the packed kernels will not do, or cannot be written.
    #[error("{0}")]
    Packed(String),
    #[error("cannot fetch NVRTC: {0}")]
    Install(String),
    #[error("cannot compile the GPU kernels in {module}: {log}")]
    Compile { module: &'static str, log: String },
    /// The caller may retry with less, or elsewhere.
    #[error("out of GPU memory: cannot reserve {bytes} more bytes, as {free} of {limit} are free")]
    OutOfMemory { bytes: usize, free: usize, limit: usize },
    #[error("the GPU failed in {call}: {cause}")]
    Failed { call: String, cause: String },
}
