#!/bin/sh
# Sorts the same 32-bit keys with row ids in Basalt and in CUB, one after the other, and prints the ratio.
#
#   benches/compare_cub.sh [ROWS]
#
# BASALT and NVCC name the two programs. The default of 750M rows needs about 19 GB on the GPU.
set -eu

benches=$(dirname "$0")
rows=${1:-750000000}
basalt=${BASALT:-${CARGO_TARGET_DIR:-$benches/../target}/release/basalt}
nvcc=${NVCC:-nvcc}

fail() {
  echo "compare_cub.sh: $1" >&2
  exit 1
}
command -v "$basalt" >/dev/null || fail "there is no $basalt; run \`cargo build --release\` or set BASALT"
command -v "$nvcc" >/dev/null || fail "there is no $nvcc; install the CUDA toolkit or set NVCC"
unset BASALT_EMULATED_GPUS

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$nvcc" -O3 -std=c++17 -arch=native "$benches/cub_sort.cu" -o "$scratch/cub_sort"
cub=$("$scratch/cub_sort" "$rows")
table=$("$basalt" bench sort --rows "$rows")

echo "$table"
echo "$table" | awk -v cub="$cub" '
  /^32-bit keys with row ids/ {
    printf "\nCUB SortPairs %.3f ms, Basalt %.3f ms: Basalt has %.2f of the speed of CUB\n", cub, $NF, cub / $NF
    found = 1
  }
  END { exit !found }' || fail "basalt printed no time for 32-bit keys"
