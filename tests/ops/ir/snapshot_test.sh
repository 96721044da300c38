#!/usr/bin/env bash
# snapshot_test.sh SPMDRUN [--update]
# From the top of the repository: `check --ir` of each program in snapshots/ must print the .ir file beside it.
# --update rewrites those files, for a change that is meant; read their diff before you commit it.
set -euo pipefail

status=0
for program in tests/ops/ir/snapshots/*.yaml; do
  listing=$("$1" check --ir "$program")
  if [[ ${2:-} == --update ]]; then echo "$listing" >"${program%.yaml}.ir"; fi
  diff --unified "${program%.yaml}.ir" - <<<"$listing" || status=1
done
exit $status
