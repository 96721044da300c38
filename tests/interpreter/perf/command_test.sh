#!/usr/bin/env bash
# The options and commands for accounts, traces and plans, as a user types them.
set -uo pipefail
spmdrun=$(readlink -f "$1")
cd "$TEST_TMPDIR" || exit 1
mkdir -p suite
cat >suite/p.yaml <<'PROGRAM'
mesh: {dp: 2}
budget: {bytes: 1000}
inputs:
  g: {shape: [8], placement: partial}
steps:
  - repeat: 3
    steps:
      - total: all_reduce(-g, codec=fp16)  # a "quoted" \ comment
outputs: [total]
PROGRAM
cat >suite/wrong.yaml <<'PROGRAM'
mesh: 2
expect_verdict: mismatch
inputs:
  x: {shape: [2], placement: replicated}
steps:
  - per_rank:
      - y: all_reduce(x)
outputs: [y]
PROGRAM
printf 'like: a100\nmemory_bytes: 8 GB\n' >bad.hardware
printf 'like: a100\ndescription: mine\n' >my.hardware

failures=0
# expect STATUS PATTERN ARGUMENT...
expect() {
  local output status
  output=$("$spmdrun" "${@:3}" 2>&1)
  status=$?
  if ((status != $1)) || [[ ! $output =~ $2 ]]; then
    printf 'With %s, wanted exit %s and /%s/, but got exit %s and:\n%s\n\n' "${*:3}" "$1" "$2" "$status" "$output"
    failures=$((failures + 1))
  fi
}

expect 0 'bus bandwidth.*iteration.*compute.*encoded tensor.* 2\.00 ' suite/p.yaml --accounts
expect 0 '^mesh,level,line.*,call,8,.*,"'"'"'-g",2,,,1,32,[0-9].*,memory,' suite/p.yaml --csv -
expect 0 '"codecs":\[\{"line":8,"backward":false,"tensor":"-g","calls":3,"plain_bytes":96,"encoded_bytes":48' \
  suite/p.yaml --json -
expect 0 '^\{"display.*"rank 1".*"line":8,"source":"[^"]*a \\"quoted\\" \\\\ comment".*"ph":"s".*"ph":"f".*\]\}$' \
  suite/p.yaml --trace -
expect 2 'both write' suite/p.yaml --csv out --trace out
expect 2 'overwrite the program' suite/p.yaml --csv suite/p.yaml
expect 2 'an option of run' plan suite/p.yaml --trace out

expect 0 'predicted .*bound by.*on h100.*checked' plan suite/p.yaml
expect 0 'on h200' plan suite/p.yaml --hardware h200
expect 0 'on my.hardware \(mine\)' plan suite/p.yaml --hardware my.hardware
expect 0 'predicted_seconds.*"prediction":\{"hardware":"a100"' plan suite/p.yaml --hardware a100 --json -
expect 0 'predicted time.*dp=2 .*dp=4 ' plan suite/p.yaml --mesh dp=2 dp=4
expect 0 '"verdict":"checked","plans":.*"ranks":2.*"ranks":4' plan - --ranks 2,4 --json - <suite/p.yaml
expect 0 'predicted_seconds.*"dp=2",total.*"dp=4",total' plan suite/p.yaml --ranks 2,4 --csv -
expect 1 'dp=64 .*over budget' plan suite/p.yaml --ranks 2,64
expect 2 'on the mesh tp=2.*tp=2 +refused' plan suite/p.yaml --mesh dp=2 --mesh tp=2
expect 2 'bad-hardware.*neither a hardware preset nor a file' plan suite/p.yaml --hardware h1000
expect 2 'bad-hardware.*bad.hardware:2:' plan suite/p.yaml --hardware bad.hardware
expect 2 'overwrite the hardware' plan suite/p.yaml --hardware my.hardware --csv my.hardware

expect 0 'only a run can tell.*2 passed' test suite --plan
expect 1 'over-budget.*1 passed, 1 failed' test suite --plan --ranks 64
expect 2 'add --plan' test suite --hardware a100

expect 2 'not a hardware file' calibrate suite/p.yaml
expect 2 'no link to measure' calibrate --ranks 1
((failures == 0))
