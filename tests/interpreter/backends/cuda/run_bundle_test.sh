#!/usr/bin/env bash
# The bundle's script, on a bundle whose programs only say what they are told to.
set -uo pipefail
mkdir "$TEST_TMPDIR/files" && cp tests/interpreter/backends/cuda/run_bundle.sh "$TEST_TMPDIR/run" && cd "$TEST_TMPDIR" || exit 1
echo stand-in | tee files/kind >files/commit
cat >files/spmdrun <<'SCRIPT'
#!/bin/bash
if [[ $1 == devices ]]; then printf 'NCCL: %s\nauto:  %s\n' "${NCCL:-2.28.3}" "${AUTO:-cuda}" && exit; fi
mkdir "$TEST_TMPDIR/busy" || exit 9
sleep 0.1
rmdir "$TEST_TMPDIR/busy"
eval "${ACT:-echo 'verified; cuda back end: 3 passed, 0 failed'}"
SCRIPT
chmod +x files/spmdrun
for name in device_tests on_one_gpu; do ln -s spmdrun "files/$name"; done
tar -C files -czf files.tar.gz .

failures=0
# expect STATUS PATTERN [ARGUMENT...]
expect() {
  local output status
  output=$(bash run "${@:3}" 2>&1)
  status=$?
  if ((status == $1)) && [[ $output =~ $2 ]]; then return; fi
  printf 'With "%s", wanted exit %s and /%s/, but got exit %s and:\n%s\n\n' "${*:3}" "$1" "$2" "$status" "$output"
  failures=$((failures + 1))
}

# Two at once would exit 9.
expect 0 'ok +first .*ok +kernels .*not run +cases .*not run +sanitizer .*ok +processes-3 .* 0 failed, 0 not finished'
expect 0 'ok +processes-2 .*ok +first .*2 passed' processes-2 first --log named.log
grep -q '=== spmdrun first.yaml' named.log || failures=$((failures + 1))
expect 2 'The rows are: first kernels' kernel
AUTO=cpu expect 3 'nothing ran'
ACT='echo 0 passed, 0 failed' expect 1 'FAILED +programs' programs
ACT='echo verified: on the cpu back end' expect 1 'FAILED +first' first
ACT='echo 3 passed, 0 failed; exit 70' expect 1 'FAILED +programs.*exit status 70' programs
ACT='sleep 60' expect 4 'not finished +first .*ran out of time.*not finished +kernels .*no time.*run first kernels' \
  first kernels --seconds 5
ACT='echo FAIL a.yaml; sleep 60' expect 1 'FAILED +programs' programs --seconds 5
ACT='echo FATAL ERROR: test case CRASHED: SIGTERM; sleep 60' expect 4 'not finished +kernels' kernels --seconds 3
NCCL='none that can be used' expect 0 'not run +exchanges.*ok +exchanges.*not run +processes-2' exchanges processes-2
((failures == 0))
