#!/usr/bin/env bash
# Trains the pretrained model further on a GPU, and replaces bcn/pretrained. See docs/pretraining.md.
#
#   make_pretrained.sh RAW_DIRECTORY PHOTOS_DIRECTORY BVH_DIRECTORY FOOTAGE_DIRECTORY
set -euo pipefail
raw=$(realpath "$1") photos=$(realpath "$2") motion=$(realpath "$3") footage=$(realpath "$4")
cd "$(dirname "$0")/.."
data=runs/pretraining/data output=runs/pretraining/output

run_on_jax() {
    KERAS_BACKEND=jax XLA_PYTHON_CLIENT_PREALLOCATE=false OPENBLAS_NUM_THREADS=1 \
        XLA_FLAGS=--xla_gpu_enable_triton_gemm=false python -m "release.$1" "${@:2}"
}

python -m release.pack_photos "$raw" "$photos" $data
run_on_jax initialize "$motion" $data
run_on_jax render_people $data 99 1 --images 1024 --validation
render_pids=()
for seed in 1 2 3 4 5; do
    run_on_jax render_people $data $seed 10 &
    render_pids+=($!)
done
for pid in "${render_pids[@]}"; do wait "$pid"; done
run_on_jax pretrain $data $output --seconds 420 1500
python -m release.ship $output/student $data "$footage"
