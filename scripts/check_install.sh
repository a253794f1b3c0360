#!/usr/bin/env bash
# Installs Basalt as a user would, away from the checkout and with an empty home folder, and runs it.
set -euo pipefail

usage() {
    cat <<END
Usage: scripts/check_install.sh [--gpu] TARBALL|GIT-URL [OPTIONS OF bench tpcds]

  TARBALL  From scripts/package.sh. It runs with NVRTC forbidden, and must not load it
  GIT-URL  Such as file://\$PWD, for \`cargo install\`. Set CARGO_TARGET_DIR to reuse a build
  --gpu    Fail unless every query runs on a GPU
END
}

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

device=auto
case ${1:-} in
    -h | --help) usage && exit ;;
    --gpu) device=gpu && shift ;;
esac
(($#)) || { usage >&2 && exit 2; }
source=$1
shift

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work"/{prefix,links,home,loaded,elsewhere}
settings=(PATH="$work/links:/usr/bin:/bin" HOME="$work/home")
# The driver may be known only through these.
for variable in LD_LIBRARY_PATH CUDA_VISIBLE_DEVICES; do
    [ ! -v $variable ] || settings+=("$variable=${!variable}")
done

is_tarball=false
if [ -f "$source" ]; then
    is_tarball=true
    tar -xf "$source" -C "$work/prefix" --strip-components=1
    for file in doc/basalt/{LICENSE,README.md,docs/install.md} bash-completion/completions/basalt \
        zsh/site-functions/_basalt fish/vendor_completions.d/basalt.fish; do
        [ -s "$work/prefix/share/$file" ] || fail "the tarball lacks share/$file"
    done
    # The system's loader lists each library that it is asked for.
    settings+=(BASALT_NO_NVRTC=1 LD_DEBUG=files LD_DEBUG_OUTPUT="$work/loaded/list")
elif [[ $source == *://* ]]; then
    cargo install --locked --git "$source" --root "$work/prefix"
else
    fail "$source is neither a file nor a URL"
fi
ln -s "$work/prefix/bin/basalt" "$work/links/basalt"
cd "$work/elsewhere"

# Arguments before the command's name are further settings.
as_user() {
    echo "\$ $*" >&2
    env -i "${settings[@]}" "$@" || fail "$*"
}

as_user basalt doctor --device $device | tee report
if $is_tarball; then
    grep -q '^Kernels  *ok .*packed in' report || fail "the packed kernels are not in use"
    ! grep -q '^Kernels  *missing' report || fail "some packed kernels are unsound"
fi
as_user basalt bench tpcds --device $device "$@"

# A home folder that not even root can write to.
sum=$(as_user HOME=/dev/null basalt --device $device --format csv \
    -c "SET basalt.device = 'cpu'" -c 'CREATE TABLE t AS SELECT i FROM generate_series(1, 1000) AS s(i)' \
    -c "SET basalt.device = '$device'" -c 'SELECT sum(i) AS s FROM t')
[ "$sum" = $'s\n500500' ] || fail "the sum of 1 to 1000 came out as: $sum"

if $is_tarball; then
    grep -q 'file=libc\.so' "$work"/loaded/* || fail "the loader did not list the libraries"
    ! grep 'file=.*nvrtc' "$work"/loaded/* || fail "NVRTC was loaded"
    echo "NVRTC was not loaded."
fi
echo "The installation works."
