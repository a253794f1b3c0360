#!/usr/bin/env bash
# Runs the commands of docs/performance.md, so that its figures can be taken again.
#
#   benches/measure.sh FOLDER [SECTION]...
#
# A section is named by its heading, such as "Text search". Without any, all of them run. The commands run in FOLDER, where
# SECTION.log gets each with its output and seconds. One that fails does not stop the others, but makes the status 1.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
page=$root/docs/performance.md

fail() {
    echo "measure.sh: $1" >&2
    exit 2
}

commands() {
    awk -v heading="## $1" '/^## / { inside = $0 == heading } /^```/ { code = $0 == "```sh"; next } inside && code' "$page"
}

[ $# -gt 0 ] || fail "name a folder, and then any sections of docs/performance.md"
folder=$1
shift
sections=("$@")
[ $# -gt 0 ] || mapfile -t sections < <(sed -n 's/^## //p' "$page")
for section in "${sections[@]}"; do
    [ -n "$(commands "$section")" ] || fail "docs/performance.md has no commands under \"$section\""
done
[ -x "$root/target/release/basalt" ] || fail "there is no target/release/basalt; run \`cargo build --release\`"

mkdir -p "$folder"
cd "$folder"
for part in benches scripts target; do
    [ -e $part ] || ln -s "$root/$part" $part
done
export PATH=$root/target/release:$PATH PYTHONUNBUFFERED=1

status=0
for section in "${sections[@]}"; do
    script="PS4='+ [\$SECONDS s] '; failed=0; trap failed=1 ERR; set -x
$(commands "$section")
exit \$failed"
    bash -c "$script" 2>&1 </dev/null | tee "$section.log" || status=1
done
exit $status
