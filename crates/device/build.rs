//! Embeds `kernels/`, and turns its `.h` files and `KERNEL` lines into Rust, so that the host and the
//! device cannot disagree on a layout, a constant or a block size.

use std::{
    env,
    error::Error,
    fmt::Write,
    fs,
    path::{Path, PathBuf},
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../../kernels");
    println!("cargo::rerun-if-changed=../../kernels");
    let mut files = Vec::new();
    list(&root, &mut files)?;
    files.sort();

    let (mut abi, mut sources, mut kernels) = (String::new(), String::new(), String::new());
    let mut count = 0;
    for path in &files {
        let name = path.strip_prefix(&root)?.to_string_lossy();
        let text = fs::read_to_string(path)?;
        writeln!(sources, "({name:?}, {text:?}),")?;
        if name.ends_with(".h") {
            translate(&text, &mut abi).map_err(|error| format!("kernels/{name}: {error}"))?;
        }
        for line in text.lines().filter_map(|line| line.strip_prefix("KERNEL(")) {
            let [kernel, args, threads, ..] = line.split(", ").collect::<Vec<_>>()[..] else {
                return Err(format!("kernels/{name}: cannot read KERNEL({line}").into());
            };
            writeln!(abi, "pub const {}: Kernel<{args}> = Kernel::new({count});", kernel.to_uppercase())?;
            writeln!(kernels, "Entry {{ name: c{kernel:?}, module: {name:?}, threads: {threads} }},")?;
            count += 1;
        }
    }
    writeln!(abi, "pub(crate) static SOURCES: &[(&str, &str)] = &[{sources}];")?;
    writeln!(abi, "pub(crate) static KERNELS: &[Entry] = &[{kernels}];")?;
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("abi.rs"), abi)?)
}

fn list(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            list(&path, files)?;
        } else {
            files.push(path);
        }
    }
    Ok(())
}

fn translate(header: &str, out: &mut String) -> Result<()> {
    let mut next_variant = None;
    for line in header.lines().map(str::trim) {
        if line.is_empty() || ["//", "#", "typedef"].iter().any(|start| line.starts_with(start)) {
            continue;
        }
        if let Some(constant) = line.strip_prefix("constexpr ") {
            let (kind, rest) = constant.split_once(' ').ok_or(line)?;
            writeln!(out, "pub const {}", rest.replacen(" =", &format!(": {kind} ="), 1))?;
        } else if let Some(name) = line.strip_prefix("struct ") {
            writeln!(out, "#[repr(C)] #[derive(Clone, Copy, Debug, Default)] pub struct {name}")?;
        } else if line == "enum : u32 {" {
            next_variant = Some(0);
        } else if line == "};" {
            out.push_str(if next_variant.take().is_some() { "" } else { "}\n" });
        } else if let Some(value) = &mut next_variant {
            writeln!(out, "pub const {}: u32 = {value};", line.trim_end_matches(','))?;
            *value += 1;
        } else {
            let (kind, name) = line.trim_end_matches(';').rsplit_once(' ').ok_or(line)?;
            let kind = if kind.ends_with('*') { "Address" } else { kind };
            match name.trim_end_matches(']').split_once('[') {
                Some((name, length)) => writeln!(out, "pub {name}: [{kind}; {length} as usize],")?,
                None => writeln!(out, "pub {name}: {kind},")?,
            }
        }
    }
    Ok(())
}
