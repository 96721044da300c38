#!/usr/bin/env bash
# The command under mpirun: it reports what one process would, and refuses a wrong launch.
set -uo pipefail
spmdrun=$PWD/$1
# shellcheck source=tests/interpreter/runtime/distributed/support.sh
source tests/interpreter/runtime/distributed/support.sh
export CUDA_VISIBLE_DEVICES=
mpirun=(mpirun.openmpi --quiet)

# Without times and the list of processes, and with errors only as far as two orders of summing agree. The two
# streams arrive in any order.
comparable() { sed -E '/^$|^(time|where):|^ +rank [0-9] on /d; s/ back end,.*//; s/ *[0-9.]+e[-+][0-9]+//g' | sort; }
# same_report STATUS RANKS OPTION...
same_report() {
  local alone
  expect "$1" '' "$spmdrun" "${@:3}"
  alone=$(comparable <<<"$output")
  rm -f status.*
  expect "$1" '' "${mpirun[@]}" -n "$2" "$spmdrun" "${@:3}"
  diff <(echo "$alone") <(comparable <<<"$output") || complain "mpirun changes the report of ${*:3}"
}
same_report 0 4 training.yaml --show --watch loss --dtype bf16
same_report 1 4 training.yaml --set scale=2
same_report 2 3 bad_index.yaml --repeat 2
same_report 2 2 training.yaml --set typo=1

expect 0 '"processes":\[(\{"host":"[^"]+","device":"cpu, [0-9]+ threads?"\},?){4}\]' \
  "${mpirun[@]}" -n 4 "$spmdrun" training.yaml --json - --save together.safetensors --trace trace.json --repeat 2
"$spmdrun" training.yaml --save alone.safetensors >/dev/null
cmp alone.safetensors together.safetensors || complain "mpirun changes what is saved"
grep -q 'rank 3' trace.json || complain "the trace lacks rank 3"
expect 0 'verified.*4 processes on 1 host, over MPI' mpirun.mpich -n 4 "$spmdrun" training.yaml
expect 0 'verified' "${mpirun[@]}" -n 1 "$spmdrun" training.yaml --mesh dp=1,tp=1
expect 0 '2 passed, 0 failed' "${mpirun[@]}" -n 3 "$spmdrun" test bad_index.yaml training.yaml --mesh dp=3,tp=1
# mpirun is not shown the statuses, or it would kill the slower ranks before theirs were recorded.
expect 0 'mismatch' "${mpirun[@]}" -n 4 sh -c './recorded "$@"; true' sh "$spmdrun" training.yaml --set scale=2
expect_statuses 1 0 1 2 3
rm -f status.*
expect 0 'inconclusive' "${mpirun[@]}" -n 2 sh -c './recorded "$@"; true' sh "$spmdrun" imprecise.yaml
expect_statuses 4 0 1

# Wrong launches.
expect 2 'wrong-launch.*started 2 processes.*mesh has 4 ranks.*separate job' "${mpirun[@]}" -n 2 "$spmdrun" training.yaml
expect 1 'wrong-launch.*0 passed, 1 failed' "${mpirun[@]}" -n 2 "$spmdrun" test bad_index.yaml
expect 2 'wrong-launch.*started 2 processes.*MPICH.*rank 0 of 1' \
  env SPMDRUN_MPI=libmpich.so.12 "${mpirun[@]}" -n 2 "$spmdrun" from_file.yaml
expect 3 'backend-unavailable.*need MPI' env SPMDRUN_MPI=/missing.so "${mpirun[@]}" -n 2 "$spmdrun" from_file.yaml
expect 2 'wrong-launch.*CPU ranks in several processes need MPI' env RANK=0 WORLD_SIZE=4 "$spmdrun" training.yaml --backend cpu
expect 2 'wrong-launch.*no launcher' "$spmdrun" training.yaml --rendezvous job
expect 2 'processes-differ.*no --seed.*rank 3.*--seed 1' \
  "${mpirun[@]}" -n 3 "$spmdrun" training.yaml : -n 1 "$spmdrun" training.yaml --seed 1
expect 2 'processes-differ.*in the program' "${mpirun[@]}" -n 3 "$spmdrun" training.yaml : -n 1 "$spmdrun" endless.yaml
printf '\4\0\0\0\10\0\0\0\3\0\0\0GNU\0another!' >note
objcopy --update-section .note.gnu.build-id=note "$spmdrun" other_build 2>/dev/null
expect 2 'processes-differ.*in their version' "${mpirun[@]}" -n 3 "$spmdrun" training.yaml : -n 1 ./other_build training.yaml

# Each rank has a folder of its own, as if on a host of its own.
write_npy() { printf '\x93NUMPY\1\0\x36\0%-53s\n%s' "{'descr':'|u1','fortran_order':False,'shape':(${#2},)}" "$2" >"$1/x.npy"; }
mkdir here there
cp from_file.yaml here
cp from_file.yaml there
apart=("${mpirun[@]}" -n 1 --wdir here "$spmdrun" from_file.yaml : -n 1 --wdir there "$spmdrun" from_file.yaml)
write_npy here abcd
expect 2 'on rank 1 \(on .*x.npy.*from_file.yaml:3' "${apart[@]}"
write_npy there abcde
expect 2 'processes-differ.*has \[4\] of u8.*has \[5\] of u8' "${apart[@]}"
write_npy there abcD
expect 2 "processes-differ.*rank 1's part of .*x.npy" "${apart[@]}"
write_npy there ABcd
expect 0 'verified' "${apart[@]}"

# The same with a file for each rank, and an imported library.
for host in here there; do
  sed -i 's/x.npy/"{rank}\/x.npy"/; 1i import: [lib.yaml]' $host/from_file.yaml
  mkdir $host/0 $host/1
  write_npy $host/0 abc
  write_npy $host/1 d
done
echo 'functions: {f(x): [return: x]}' >here/lib.yaml
expect 2 'processes-differ.*number of imported files' "${apart[@]}"
echo 'functions: {f(x): [return: -x]}' >there/lib.yaml
expect 2 'processes-differ.*imported file lib.yaml' "${apart[@]}"
cp here/lib.yaml there
expect 0 'verified' "${apart[@]}"
expect 2 'processes-differ.*--input' "${apart[@]}" --input x=x.npy
write_npy there/1 D
expect 2 "processes-differ.*rank 1's part of 1/x.npy" "${apart[@]}"
write_npy there/0 ab
expect 2 "processes-differ.*ranks' files of x" "${apart[@]}"

expect 3 'timeout.*time ran out with rank [0-3].*endless.yaml:[68]' "${mpirun[@]}" -n 4 "$spmdrun" endless.yaml --timeout 1
expect 3 'timeout.*during verification.*--no-verify' "${mpirun[@]}" -n 2 "$spmdrun" endless_reference.yaml --timeout 3
expect 3 'timeout.*during verification.*1 passed, 1 failed' \
  "${mpirun[@]}" -n 2 "$spmdrun" test endless_reference.yaml training.yaml --mesh dp=2,tp=1 --timeout 3
LD_DEBUG=files "$spmdrun" training.yaml 2>&1 | grep libmpi && complain "MPI is loaded with no launcher"
((failures == 0))
