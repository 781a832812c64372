#!/usr/bin/env bash
# Installs osabench outside the checkout, from a built wheel or a git URL, and uses it as a new
# user would. Usage: scripts/try-install.sh wheel|git
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

source="git+file://$checkout"
if [ "$1" = wheel ]; then
  "$checkout/.venv/bin/python" -m build --outdir dist "$checkout" >build.log 2>&1 || { cat build.log; exit 1; }
  source=$(echo dist/*.whl)
fi
"$checkout/.venv/bin/python" -m venv venv
export PATH="$scratch/venv/bin:$PATH" OSABENCH_CACHE="$scratch/cache"
pip install --quiet --constraint "$checkout/requirements.lock" "$source"

osabench new mine
osabench check mine.py
osabench run --plugin mine.py --models mine,osa,baseline --budget 2 --set data.size=64 \
  --set 'data.phantom={train: 2, val: 1, test: 2}' --set stress.long_frames=20 \
  --set network.pretrained=false --set frozen.steps=2

osabench new packaged --package
pip install --quiet ./osabench-packaged
osabench models | grep osabench_packaged
