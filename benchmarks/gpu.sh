#!/usr/bin/env bash
# The GPU tests, then every figure of speed in docs/performance.md, from a checkout and with nothing to download.
# Usage: benchmarks/gpu.sh [FOLDER FOR THE RESULTS] [further flags for recap bench, such as --attention sage]
# The nodes are timed in the ComfyUI at COMFYUI_PATH. DEVICE=cpu is a rehearsal with toy models.
results=$(realpath -m "${1:-.}")
mkdir -p "$results" && cd "$(dirname "$0")/.." || exit
older=$(mktemp -d)
trap 'rm -rf "$older"' EXIT

if [ "${DEVICE:=cuda}" = cpu ]; then
    bench=(--quick --size 64x64 --layers 1 --decoder-width 4) nodes=(--cpu --seconds 1.3) decoder=(--size 32x32 --rounds 1)
    longlive2=(--toy)
else
    bench=(--size 832x480 --blocks 20)
fi

failed=()
step() {
    echo "== $1"
    "${@:2}" 2>&1 | tee "$results/$1.txt"
    [ "${PIPESTATUS[0]}" = 0 ] || failed+=("$1")
}
decoder_on_the_cpu() {  # against the commit that was measured on a GPU
    git archive 31fcdfb recap_core | tar -x -C "$older" && python -m benchmarks.decoder --against "$older" "${decoder[@]}"
}

step tests python -m pytest -q -m gpu $(grep -rl --include='test_*.py' 'mark\.gpu' tests)
step bench python -m recap_core bench --device "$DEVICE" "${bench[@]}" --overwrite --json "$results/bench.json" "${@:2}"
step nodes python -m benchmarks.nodes "${nodes[@]}" --json "$results/nodes.json"
step longlive2 python -m benchmarks.longlive2 --time "$DEVICE" "${longlive2[@]}"
step decoder decoder_on_the_cpu
[ ${#failed[@]} = 0 ] || { echo "These steps failed: ${failed[*]}"; exit 1; }
