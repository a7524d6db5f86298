#!/usr/bin/env bash
# Times jacobi.mlir and jacobi.c in turn, on one thread. `pleat` must be on the PATH.
set -euo pipefail
cd "$(dirname "$0")"

program=$(mktemp)
trap 'rm -f "$program"' EXIT
clang-22 -O3 -march=native jacobi.c -o "$program"
for _ in 1 2 3; do
  pleat bench jacobi.mlir --threads 1
  "$program"
done
