#!/usr/bin/env bash
# Shows that a run which exceeds time=00:02:00 on a real one-node Slurm is requeued, and ends with
# the weights and scores of an uninterrupted run. It has the requirements of one-node-slurm.sh.
# Usage: scripts/try-requeue.sh DIR [STEPS]. The steps must take more than 90 seconds.
set -euo pipefail
scripts=$(cd "$(dirname "$0")" && pwd)
dir=$(realpath -m "${1:?a new directory}")
eval "$("$scripts/one-node-slurm.sh" start "$dir/cluster")"
trap '"$scripts/one-node-slurm.sh" stop "$dir/cluster"' EXIT

# No periodic checkpoint is due, so only the one that the warning signal requests can be resumed.
export OSABENCH_CHECKPOINT_SECONDS=100000 OMP_NUM_THREADS=1
run() {
  python -m osabench run --models osa --budget "$steps" --device cpu --json \
    --set data.size=64 --set 'data.phantom={train: 4, val: 1, test: 2}' \
    --set network.backbone=test_resnet --set network.pretrained=false \
    --set train.encoder=joint --set train.batch=2 --set train.window=6 \
    --set stress.long_frames=20 "$@"
}
steps=${2:-1500}
run --out "$dir/requeued" --slurm time=00:02:00,cpus-per-task=1 >"$dir/requeued.json"
grep -h -E 'Starting with|Caught signal|Requeued job' "$dir"/requeued/slurm/*.out
grep -q 'Requeued job' "$dir"/requeued/slurm/*.out
run --out "$dir/uninterrupted" >"$dir/uninterrupted.json"

cmp "$dir"/{requeued,uninterrupted}/*/osa-*/weights.safetensors
python - "$dir"/{requeued,uninterrupted}.json <<'PYTHON'
import json
import sys

[requeued], [uninterrupted] = (json.load(open(name)) for name in sys.argv[1:])
print("Scores:", requeued["score"], uninterrupted["score"])
sys.exit(requeued["patients"] != uninterrupted["patients"])
PYTHON
