#!/usr/bin/env bash
# The transport suite over Open MPI and over MPICH.
set -uo pipefail
suite=("$PWD/$1" --no-colors --no-skip '--test-case=processes: the suite over MPI')
# shellcheck source=tests/interpreter/runtime/distributed/support.sh
source tests/interpreter/runtime/distributed/support.sh

for ranks in 2 3 4 6 7; do expect 0 '1 passed \| 0 failed' mpirun.openmpi -n $ranks "${suite[@]}"; done
expect 0 '1 passed \| 0 failed' mpirun.mpich -n 3 "${suite[@]}"
((failures == 0))
