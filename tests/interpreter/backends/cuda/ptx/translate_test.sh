#!/usr/bin/env bash
# What the translator does not know stops the build of the tests, with its line.
# shellcheck disable=SC2016
set -uo pipefail
translate=$PWD/tests/interpreter/backends/cuda/ptx/translate.py
cd "$TEST_TMPDIR" || exit 1

failures=0
# expect STATEMENT ERROR puts the statement on line 7 of a kernel. With no error, it must translate.
expect() {
  local output status
  printf '.version 9.0\n.entry kernel()\n{\n.reg .b32 %%r<3>;\n// a comment\n\n%s;\nret;\n}\n' "$1" >kernel.ptx
  rm -f kernel.c
  output=$(python3 -B "$translate" kernel.ptx kernel.c 2>&1)
  status=$?
  if [[ -z $2 && $status == 0 && -s kernel.c ]]; then return; fi
  if [[ -n $2 && $status == 1 && ! -e kernel.c && $output == "kernel.ptx, line 7: $2"* ]]; then return; fi
  printf 'For "%s", wanted "%s", but got exit %s and:\n%s\n' "$1" "$2" "$status" "$output"
  failures=$((failures + 1))
}

expect 'add.s32 %r0, %r1, %r2' ''
expect 'dp4a.s32.s32 %r0, %r1, %r2, 0' 'unknown instruction `dp4a.s32.s32 %r0, %r1, %r2, 0`'
expect 'add.sat.s32 %r0, %r1, %r2' 'unknown instruction'
expect 'add.rn.f32 %r0, %r1, %r2' ''
expect 'add.rn.ftz.f32 %r0, %r1, %r2' 'unknown instruction'
expect 'add.f32 %r0, %r1, %r2' 'unknown instruction'
expect 'bar.sync 0' ''
expect 'bar.sync 1' 'unknown instruction'
expect 'bar.sync 0, 64' 'unknown instruction'
expect 'membar.gl' 'unknown instruction'
expect 'mov.u32 %r0, %clock' 'unknown operand `%clock`'
expect 'mov.u32 %r3, 1' 'unknown operand `%r3`'
expect '.tex .u64 image' 'unknown directive'
((failures == 0))
