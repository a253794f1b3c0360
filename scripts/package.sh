#!/usr/bin/env bash
# Builds the tarball, and prints its path. docs/install.md describes it.
set -euo pipefail

usage() {
    cat <<END
Usage: scripts/package.sh [--binary PATH] [--output DIR] [--architectures X.Y,...]

  --binary PATH            Pack this binary instead of building one
  --output DIR             Where the tarball goes. By default target/dist
  --architectures X.Y,...  Compile kernels only for these compute capabilities

Needs strip, xz, and Python with pip to fetch NVRTC. No GPU is needed.
XZ_OPT replaces the options for compression: -0 is quickest.
END
}

root=$(dirname "$(dirname "$(realpath "$0")")")
binary='' output=$root/target/dist architectures=()
while (($#)); do
    case $1:$# in
        -h:* | --help:*) usage && exit ;;
        *:1) usage >&2 && exit 2 ;;
        --binary:*) binary=$2 ;;
        --output:*) output=$2 ;;
        --architectures:*) architectures=(--architectures "$2") ;;
        *) usage >&2 && exit 2 ;;
    esac
    shift 2
done

if [ -z "$binary" ]; then
    target=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}")
    (cd "$root" && cargo build --release --locked --target-dir "$target")
    binary=$target/release/basalt
fi
binary=$(realpath -e "$binary")
version=$("$binary" --version)
name=${version/ /-}-$(uname -m)-linux

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
tree=$stage/$name
mkdir -p "$output" "$tree"/{bin,share/{doc/basalt,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}}

# A cache of its own keeps these two compilers, and their output, apart from whatever else the machine has.
# Code from version 12 loads on more drivers, so 13 compiles only for the cards that 12 does not know.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/basalt/package
wheels=(nvidia-cuda-nvrtc-cu12==12.9.86 nvidia-cuda-nvrtc==13.0.88)
if [ "$(cat "$cache/basalt/nvrtc/wheels" 2>/dev/null)" != "${wheels[*]}" ]; then
    rm -rf "$cache"
    python3 -m pip install --quiet --disable-pip-version-check --no-deps --only-binary=:all: \
        --target "$cache/basalt/nvrtc" "${wheels[@]}" >&2
    echo "${wheels[*]}" >"$cache/basalt/nvrtc/wheels"
fi
env -u BASALT_NVRTC_DIR -u BASALT_NO_NVRTC XDG_CACHE_HOME="$cache" \
    "$binary" compile-kernels "$tree/lib/basalt/kernels" "${architectures[@]}"

strip -o "$tree/bin/basalt" "$binary"
"$binary" completions bash >"$tree/share/bash-completion/completions/basalt"
"$binary" completions zsh >"$tree/share/zsh/site-functions/_basalt"
"$binary" completions fish >"$tree/share/fish/vendor_completions.d/basalt.fish"
cp -R "$root"/{LICENSE,README.md,docs} "$tree/share/doc/basalt"

tarball=$(realpath "$output")/$name.tar.xz
tar -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX -cf - "$name" |
    XZ_OPT=${XZ_OPT:---x86 --lzma2=preset=6} xz --threads=0 >"$stage/tarball"
mv "$stage/tarball" "$tarball"
echo "$tarball"
