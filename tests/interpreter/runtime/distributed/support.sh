# shellcheck shell=bash
# What the tests of launched jobs share. They work in the test's own folder, on these programs.

# shellcheck source=tools/cluster/one_host.sh
source tools/cluster/one_host.sh
# MPI's libraries never free some of their memory.
export ASAN_OPTIONS=detect_leaks=0
export HOME=$TEST_TMPDIR
# shellcheck disable=SC2034
on_one_gpu=$PWD/tools/cluster/on_one_gpu
cp tests/interpreter/runtime/distributed/*.yaml "$TEST_TMPDIR"
cd "$TEST_TMPDIR" || exit 1

failures=0
complain() {
  printf 'FAILED: %s\n\n' "$1"
  failures=$((failures + 1))
}

# expect STATUS PATTERN COMMAND... leaves what was printed in `output`.
expect() {
  local status
  output=$(timeout --kill-after=5 120 "${@:3}" 2>&1 </dev/null)
  status=$?
  if ((status != $1)) || [[ ! $output =~ $2 ]] || { ((status != 0)) && [[ $output =~ (^|$'\n')verified ]]; }; then
    complain "${*:3}: wanted exit $1 and /$2/, but got exit $status and:"$'\n'"$output"
  fi
}

# Goes before spmdrun, and leaves each rank's process id in pid.RANK and its exit status in status.RANK.
cat >recorded <<'SCRIPT'
#!/bin/bash
rank=${OMPI_COMM_WORLD_RANK:-$RANK}
trap '' TERM
"$@" &
echo $! >"pid.$rank"
wait $! 2>/dev/null
status=$?
echo $status >"status.$rank"
exit $status
SCRIPT
chmod +x recorded

# await SECONDS COMMAND...
await() {
  local end=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < end)) || return 1
    sleep 0.1
  done
}

# expect_statuses STATUS RANK...
expect_statuses() {
  local rank
  for rank in "${@:2}"; do
    await 15 test -s "status.$rank"
    [[ $(cat "status.$rank") == "$1" ]] || complain "rank $rank exited with '$(cat "status.$rank")', not $1"
  done
}

# endless.yaml is under way once a rank has written to a socket or a file this often: starting takes a few dozen.
is_under_way() {
  [[ -s pid.$1 ]] && awk '$1 == "syscw:" { exit $2 < 100 }' "/proc/$(<"pid.$1")/io" 2>/dev/null
}
