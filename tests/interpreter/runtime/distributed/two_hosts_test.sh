#!/usr/bin/env bash
# Four ranks on two hosts, over TCP: a job verifies, and then one loses a rank in each of three ways.
# The hosts are network namespaces, made here with no privileges, and gone when the test ends.
set -uo pipefail
PATH=$PATH:/usr/sbin:/sbin
if [[ ${2:-} != inside ]]; then exec unshare --user --map-root-user --net --uts "$0" "$1" inside; fi
spmdrun=$PWD/$1
# shellcheck source=tests/interpreter/runtime/distributed/support.sh
source tests/interpreter/runtime/distributed/support.sh

TIMEOUT=8
# For the launcher to start and to clear up, on a busy machine.
SLACK=20

hostname near
unshare --net --uts sleep 900 &
far=$!
clear_up() {
  local file
  for file in pid.*; do
    if [[ -s $file && ! -s status.${file#pid.} ]]; then kill -KILL "$(<"$file")" 2>/dev/null; fi
  done
  rm -f pid.* status.*
}
# The far host's daemon outlives a cut link.
trap 'clear_up; kill -KILL $far $(<daemon) 2>/dev/null' EXIT
is_apart() { [[ $(readlink "/proc/$far/ns/net") != "$(readlink /proc/$$/ns/net)" && $(<"/proc/$far/comm") == sleep ]]; }
await 10 is_apart
on_far=(nsenter --target "$far" --net --uts)
set -e
ip link add near0 type veth peer name far0 netns "$far"
ip address add 10.77.0.1/24 dev near0
ip link set lo up
ip link set near0 up
"${on_far[@]}" sh -ec 'hostname far; ip address add 10.77.0.2/24 dev far0; ip link set lo up; ip link set far0 up'
set +e
printf '#!/bin/sh\nshift\necho $$ >%s/daemon\nexec %s sh -c "exec $*"\n' "$PWD" "${on_far[*]}" >remote_shell
chmod +x remote_shell

export OMPI_MCA_plm=rsh OMPI_MCA_plm_rsh_agent=$PWD/remote_shell OMPI_MCA_btl=self,tcp
export OMPI_MCA_oob_tcp_if_include=10.77.0.0/24 OMPI_MCA_btl_tcp_if_include=10.77.0.0/24 OMPI_MCA_odls_base_sigkill_timeout=1
# With no timeout of its own, mpirun would wait for a host that is cut off until TCP gave up, long after the ranks.
mpirun=(mpirun.openmpi --quiet --timeout $((TIMEOUT + 12)) --host "10.77.0.1:2,10.77.0.2:2" -n 4 ./recorded "$spmdrun" --backend cpu)

expect 0 'on near.*on far.*verified.*4 processes on 2 hosts' "${mpirun[@]}" training.yaml
expect_statuses 0 0 1 2 3

packets() { awk '$1 == "near0:" { print $3 }' /proc/self/net/dev; }
has_sent() { (($(packets) >= $1)); }
has_ended() { [[ ! -e /proc/$(<"pid.$1")/exe ]]; }
# lose PATTERN COMMAND...: the job must end in time after COMMAND, and say PATTERN.
lose() {
  local job status start
  clear_up
  timeout --kill-after=5 100 "${mpirun[@]}" endless.yaml --timeout $TIMEOUT >log 2>&1 </dev/null &
  job=$!
  # Starting takes a few hundred packets at most.
  await 40 has_sent $(($(packets) + 1000)) || complain "the job did not start"
  start=$SECONDS
  "${@:2}"
  await $((TIMEOUT + 5)) has_ended 0 || complain "rank 0 outlasted ${*:2}"
  wait $job
  status=$?
  echo "${*:2}: exit $status after $((SECONDS - start)) s"
  if ((status == 0 || SECONDS - start > TIMEOUT + SLACK)) || [[ ! $(<log) =~ $1 ]] || grep -Eq '^(verified|mismatch)' log; then
    complain "after ${*:2}, wanted /$1/ and no verdict, but got:"$'\n'"$(<log)"
  fi
}
signal() { kill "-$1" "$(<"pid.$2")"; }

lose '' signal KILL 3
lose 'lost-rank.*rank 2 \(on far\) stopped responding during the run.*endless.yaml:[68]' signal STOP 2
expect_statuses 3 0
lose 'lost-rank.*rank 2 \(on far\) and rank 3 \(on far\) stopped responding.*endless.yaml:[68]' ip link set near0 down
expect_statuses 3 0 2 3
((failures == 0))
