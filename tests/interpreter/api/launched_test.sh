#!/usr/bin/env bash
# Inputs from memory with a process for each rank: they reach the run, and every process must give the same ones.
set -euo pipefail
# shellcheck source=tools/cluster/one_host.sh
source tools/cluster/one_host.sh
# MPI's libraries never free some of their memory.
export ASAN_OPTIONS=detect_leaks=0 HOME=$TEST_TMPDIR

same=$(mpirun.openmpi --quiet -n 2 "$1" 4)
echo "$same"
[[ $same == *"verified: 1 output"*"2 processes"*"y = 10" ]]

status=0
different=$(mpirun.openmpi --quiet -n 1 "$1" 4 : -n 1 "$1" 5) || status=$?
echo "$different"
[[ $status == 2 && $different == *"processes-differ"*"differ in the input x"* ]]

# mpirun kills every rank once one has refused the command line, and the JSON report must be there by then.
for try in 1 2 3 4 5; do
  mpirun.openmpi --quiet -n 4 "$2" --nonsense --json "$TEST_TMPDIR/$try.json" 2>/dev/null || true
  grep -q '"verdict":"refused"' "$TEST_TMPDIR/$try.json"
done
