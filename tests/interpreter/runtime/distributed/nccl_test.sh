#!/usr/bin/env bash
# NCCL between processes, on the CUDA stand-in: with a rendezvous file and with MPI, and with ranks that are lost.
set -uo pipefail
spmdrun=$PWD/$1
suite=("$PWD/$2" --no-colors --no-skip '--test-case=processes: the suite over NCCL')
# shellcheck source=tests/interpreter/runtime/distributed/support.sh
source tests/interpreter/runtime/distributed/support.sh
alone=("$spmdrun" --backend cuda --rendezvous job)

for ranks in 3 6; do expect 0 '1 passed \| 0 failed' "$on_one_gpu" $ranks "${suite[@]}"; done
expect 0 'verified.*cuda back end, 4 processes on 1 host, over NCCL' "$on_one_gpu" 4 "${alone[@]}" training.yaml --watch loss
expect 1 'mismatch' "$on_one_gpu" 4 ./recorded "${alone[@]}" training.yaml --set scale=2
expect_statuses 1 0 1 2 3
expect 2 'index-out-of-range.*on rank 2, index 9' "$on_one_gpu" 3 "${alone[@]}" bad_index.yaml
expect 0 'rank 3 on .*GPU 3, .*verified' env SPMDRUN_STAND_IN_DEVICES=4 mpirun.openmpi -n 4 "$spmdrun" training.yaml
expect 2 'wrong-launch.*ranks 0 and 2 have the same GPU' env SPMDRUN_STAND_IN_DEVICES=2 mpirun.openmpi -n 4 "$spmdrun" training.yaml
expect 2 'wrong-launch.*--rendezvous FILE' env RANK=0 WORLD_SIZE=4 "$spmdrun" training.yaml
expect 2 'wrong-launch.*CPU ranks in several processes need MPI' "$on_one_gpu" 4 "$spmdrun" training.yaml --rendezvous job --backend cpu

# on_rank RANK SETTING COMMAND...
# shellcheck disable=SC2016
on_rank=(bash -c 'if ((RANK == $0)); then export "SPMDRUN_STAND_IN_$1"; fi; exec "${@:2}"')
expect 2 'processes-differ.*has cuda.*rank 1.*has cpu' "$on_one_gpu" 4 "${on_rank[@]}" 1 DEVICES=0 "$spmdrun" training.yaml --rendezvous job
expect 3 'backend-unavailable.*on rank 2 .*has no space' "$on_one_gpu" 4 "${on_rank[@]}" 2 MEMORY_MIB=20 "${alone[@]}" training.yaml
expect 0 'note: the back end is the CPU, because .*libnccl' \
  env SPMDRUN_STAND_IN_DEVICES=4 SPMDRUN_NCCL=/missing mpirun.openmpi -n 4 "$spmdrun" training.yaml
expect 3 'timeout.*rank [0-3].*training.yaml:[0-9]' \
  "$on_one_gpu" 4 "${on_rank[@]}" 2 HUNG_COLLECTIVE=2 env SPMDRUN_STAND_IN_ABORT_HANGS=1 "${alone[@]}" training.yaml --timeout 4
# Rank 0 is blocked in NCCL when rank 3 fails, and must not wait out the hour of the default --timeout.
expect 3 'device-error.*on rank 3 ' \
  "$on_one_gpu" 4 "${on_rank[@]}" 0 BLOCKED_GROUP=4 "${on_rank[@]}" 3 FAULTY_KERNEL=1 "${alone[@]}" training.yaml
# Rank 0 is waiting for its GPU when rank 1 fails, and the failure is not rank 0's.
expect 3 'error\[device-error\]: on rank 1 ' \
  "$on_one_gpu" 2 "${on_rank[@]}" 1 FAULTY_KERNEL=2 "${alone[@]}" training.yaml --mesh dp=1
expect 3 'timeout.*training.yaml:[0-9]' "$on_one_gpu" 4 "${on_rank[@]}" 1 BLOCKED_GROUP=4 "${alone[@]}" training.yaml --timeout 3

# A suite keeps its communicators, unless a program is stopped in the middle.
suite=(env SPMDRUN_STAND_IN_TALLY=1 "$spmdrun" test --backend cuda --rendezvous job --ranks 3)
printf 'mesh: 3\ninputs: {x: {shape: [3], placement: sharded(0)}}\nsteps: [y: gather(x)]\noutputs: [y]\n' | tee a.yaml >z.yaml
expect 0 '4 passed.* 1 x ncclCommDestroy.* 1 x ncclCommInitRank' "$on_one_gpu" 3 "${suite[@]}" a.yaml z.yaml --dtype f32,f64
expect 0 '3 passed.* 1 x ncclCommAbort.* 2 x ncclCommInitRank' "$on_one_gpu" 3 "${suite[@]}" a.yaml bad_index.yaml z.yaml
expect 3 'timeout.*NCCL has hung in an earlier program.*0 passed, 2 failed' \
  "$on_one_gpu" 3 "${on_rank[@]}" 0 BLOCKED_GROUP=2 "${suite[@]}" a.yaml z.yaml --timeout 2
rm status.*
expect 3 'device-error.*on rank 3 .*GPU 0 failed.*training.yaml:[0-9]' \
  "$on_one_gpu" 4 ./recorded "${on_rank[@]}" 3 FAULTY_KERNEL=9 "${alone[@]}" training.yaml
expect_statuses 3 0 1 2 3

# No launcher ends the survivors here, so they must do that themselves. The writes that translate a generated kernel
# would be taken for those of a run that is under way.
export SPMDRUN_GPU_OFF=fusion
for victim in 2 0; do
  rm -f pid.* status.*
  { await 30 is_under_way $victim && kill -KILL "$(<"pid.$victim")"; } &
  expect 137 "rank 1 \(on [^)]*\), at endless.yaml:[68]: error\[lost-rank\]: rank $victim \(on" \
    "$on_one_gpu" 4 ./recorded "${alone[@]}" endless.yaml --timeout 8
  expect_statuses 3 1 3 $((2 - victim))
done
((failures == 0))
