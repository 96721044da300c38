#!/usr/bin/env bash
# A profiler that listens to NVTX gets a range for each of a rank's kernels and posts, named by its line.
set -euo pipefail
SPMDRUN_STAND_IN_DEVICES=2 NVTX_INJECTION64_PATH=$(readlink -f "$2") "$1" --backend cuda - >"$TEST_TMPDIR/out" <<'PROGRAM'
mesh: 2
inputs:
  x: {shape: [4], placement: partial}
steps:
  - y: all_reduce(-x)
outputs: [y]
PROGRAM
diff <(grep -E '^(open|close)' "$TEST_TMPDIR/out" | paste -d ' ' - - | LC_ALL=C sort) - <<'RANGES'
open rank 0, 5: -x close
open rank 0, 5: all_reduce(-x) close
open rank 1, 5: -x close
open rank 1, 5: all_reduce(-x) close
RANGES
