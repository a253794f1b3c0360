//! Compiles `kernels/` for the host, against `src/cuda.h`.

use std::{error::Error, fs};

fn main() -> Result<(), Box<dyn Error>> {
    const KERNELS: &str = "../../kernels";
    println!("cargo::rerun-if-changed={KERNELS}");
    println!("cargo::rerun-if-changed=src");

    let mut build = cc::Build::new();
    for entry in fs::read_dir(KERNELS)?.chain(fs::read_dir(format!("{KERNELS}/text"))?) {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "cu") {
            build.file(path);
        }
    }
    build
        .file("src/fibres.cpp")
        .cpp(true)
        .std("c++17")
        .opt_level(2)
        .include(KERNELS)
        .flags(["-x", "c++", "-include", "src/cuda.h"])
        // Kernels view memory through several types, and must round as the GPU does.
        .flags(["-fno-strict-aliasing", "-ffp-contract=off", "-Wno-unknown-pragmas"])
        // Kernels register themselves, so nothing else refers to their objects.
        .link_lib_modifier("+whole-archive")
        .try_compile("basalt_emulated_kernels")?;
    Ok(())
}
