#!/usr/bin/env bash
# Checks spmdrun on this host's GPUs, one row of a table after another, the most informative first.
#
#     run [--log FILE] [--seconds N] [ROW...]
#     run --bench [--log FILE]      times spmdrun beside the PyTorch of `python3`, and checks nothing
#     run --list                    names the rows
#
# It stops after 450 seconds, or N. Each row has a shorter limit too, unless rows are named. The details are added to
# gpu_check.log or gpu_bench.log. It exits 0 if every row that this host can run passed, 1 if one failed, 4 if none failed
# but some were not finished, and 3 if there is no GPU to use.
set -uo pipefail
# The rows look for whole lines, so spmdrun must not wrap them.
export COLUMNS=10000

# Each row's name, and its own limit in seconds.
ROWS=(first:60 kernels:150 exchanges:90 cases:90 programs:120 gpt2:30 sanitizer:90 processes-2:120 processes-3:120 reports:300)
# A command that checked nothing has not passed.
ALL_PASSED='[1-9][0-9]* passed[ ,|]+0 failed'

usage() {
  sed -n '2,/^set /s/^# \?//p' "$0" >&2
  echo "The rows are: ${ROWS[*]%:*}" >&2
  exit 2
}

task=check log='' total_seconds=450 named=()
while (($# > 0)); do
  case $1 in
    --list) printf '%s\n' "${ROWS[@]%:*}" && exit ;;
    --bench) task=bench ;;
    --log) log=${2:-} && shift ;;
    --seconds) total_seconds=${2:-} && shift ;;
    *) if [[ $1 != *' '* && " ${ROWS[*]%:*} " == *" $1 "* ]]; then named+=("$1:"); else usage; fi ;;
  esac
  shift || usage
done
[[ $total_seconds =~ ^[1-9][0-9]*$ ]] || usage
if ((${#named[@]} > 0)); then ROWS=("${named[@]/%/$total_seconds}"); fi

bundle=$(dirname "$(readlink -f "$0")")
log=${log:-gpu_$task.log}
: >>"$log" || exit 2
log=$(readlink -f -- "$log")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tar -C "$work" -xzf "$bundle/files.tar.gz" && cd "$work" || exit 2

say() { printf '%s\n' "$@" | tee -a "$log"; }

declare -A tally=([ok]=0 [FAILED]=0 ['not finished']=0 ['not run']=0)
unfinished=()
# print_row RESULT TITLE SECONDS REMARK
print_row() {
  tally[$1]=$((tally[$1] + 1))
  if [[ $1 == 'not finished' && " ${unfinished[*]} " != *" $row "* ]]; then unfinished+=("$row"); fi
  say "$(printf '%-12s  %-11s  %-42s %5s  %s' "$1" "$row" "$2" "$3" "$4")"
}
not_run() { print_row 'not run' "$1" '' "$2"; }

# doctest calls the signal that ends it at the time limit a crash.
shows_a_failure() { grep -Eq '^FAIL|ERROR:|^========= Invalid' < <(grep -v 'CRASHED: SIGTERM' "$1"); }
has_nccl() { [[ $devices != *'NCCL: none that can be used'* ]]; }
NO_NCCL='there is no NCCL that can be used; see SPMDRUN_NCCL in docs/gpu.md'

# check TITLE PATTERN COMMAND... passes if the command exits 0 and prints the pattern.
check() {
  local title=$1 pattern=$2 start=$SECONDS status remark
  shift 2
  ((row_ends > start)) || { print_row 'not finished' "$title" '' 'no time was left to start it' && return; }
  # In the background, so that Ctrl-C reaches the trap below while the command runs.
  timeout --kill-after=5 $((row_ends - start)) "$@" >output 2>&1 </dev/null &
  running=$!
  wait "$running" 2>/dev/null
  status=$? running=''
  printf '\n=== %s\n%s\n\n' "$title" "$(<output)" >>"$log"
  remark=$(grep -Eo '[0-9]+ passed[ ,|]+[0-9]+ failed|^verified' output | head -1 | tr -s ' |' ' ')
  if ((status == 0)) && grep -Eq "$pattern" output; then
    print_row ok "$title" "$((SECONDS - start)) s" "$remark"
  elif ((status != 0 && SECONDS >= row_ends)) && ! shows_a_failure output; then
    print_row 'not finished' "$title" "$((SECONDS - start)) s" 'it ran out of time'
  else
    print_row FAILED "$title" "$((SECONDS - start)) s" "${remark:+$remark, }exit status $status"
    tail -n 12 output | cut -c1-240 | sed 's/^/    /'
  fi
}
running=''
trap '[[ -z $running ]] || kill "$running"; exit 130' INT TERM

check_suite() { check "$1" "$ALL_PASSED" ./spmdrun test "${@:2}" --backend cuda --timeout 60; }
check_device() { check "$1" "$ALL_PASSED" ./device_tests "--test-case=$2"; }

row_first() { check 'spmdrun first.yaml' '^verified.*cuda back end' ./spmdrun programs/first.yaml --timeout 30; }

row_kernels() {
  check_device "every kernel, against the CPU's" 'kernel:*'
  if [[ $devices == *'NVRTC: none that can be used'* ]]; then
    not_run 'generated kernels' 'there is no NVRTC that can be used; see SPMDRUN_NVRTC in docs/gpu.md'
  else
    check_device 'generated kernels, against plain ones' 'generated:*'
  fi
  check_device "the emulator's reading of PTX" 'ptx:*'
  check_device 'faults, queues and timers' 'device:*'
}

row_exchanges() {
  if has_nccl; then check_device "NCCL's calls, with one rank" 'nccl:*'; else not_run "NCCL's calls" "$NO_NCCL"; fi
  check_device "every exchange, on $gpus GPU(s)" 'transport:*'
  ((gpus > 1)) || not_run 'NCCL between GPUs' 'there is one GPU'
}

row_cases() {
  [[ -d cases ]] || { not_run "the conformance cases' verdicts" 'the bundle was made without them' && return; }
  check_suite "the conformance cases' verdicts" cases
}

row_programs() {
  check_suite programs/ programs
  check_suite "tests/programs/, against PyTorch's values" tests/programs
}

row_gpt2() {
  [[ -d gpt2 ]] || { not_run "GPT-2's MLP" 'the bundle was made without its weights' && return; }
  check_suite "GPT-2's MLP" gpt2/mlp.yaml --ranks 2,3
}

row_sanitizer() {
  local sanitizer memcheck
  sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer)
  memcheck=("$sanitizer" --tool memcheck --report-api-errors no --error-exitcode 1)
  [[ $(<kind) == real ]] || { not_run compute-sanitizer 'it needs a GPU' && return; }
  [[ -n $sanitizer ]] || { not_run compute-sanitizer 'it is not installed' && return; }
  if grep -qi 'not supported' <<<"$(timeout 20 "${memcheck[@]}" ./device_tests '--test-case=ptx: atomics*' 2>&1)"; then
    not_run compute-sanitizer 'it does not support this device'
    return
  fi
  check 'seven kernel tests under compute-sanitizer' "$ALL_PASSED" "${memcheck[@]}" ./device_tests \
    '--test-case=kernel: every cast,kernel: strides*,kernel: running sums,kernel: take*,kernel: transposes*,kernel: topk of*,kernel: attention*'
  check 'first.yaml under compute-sanitizer' '^verified' "${memcheck[@]}" ./spmdrun programs/first.yaml --backend cuda
}

# Real NCCL calls between ranks, for which one GPU is enough.
row_processes() {
  local ranks=$1 fitting
  has_nccl || { not_run "$ranks NCCL processes" "$NO_NCCL" && return; }
  check "every exchange, as $ranks NCCL processes" "$ALL_PASSED" \
    ./on_one_gpu "$ranks" ./process_suite --no-skip '--test-case=processes: the suite over NCCL'
  [[ -d cases ]] || { not_run "cases, as $ranks NCCL processes" 'the bundle was made without them' && return; }
  mapfile -t fitting < <(grep -rlE "^mesh: $ranks\b|^#= ranks .*\b$ranks\b" cases | sort)
  check "cases, as $ranks NCCL processes" "$ALL_PASSED" ./on_one_gpu "$ranks" \
    ./spmdrun test "${fitting[@]}" --ranks "$ranks" --backend cuda --rendezvous "cases-$ranks" --timeout 60
}

# This starts CUDA again for each run of each case, and so comes last.
row_reports() {
  local title="the conformance cases' whole reports"
  [[ -d cases ]] || { not_run "$title" 'the bundle was made without them' && return; }
  command -v python3 >/dev/null || { not_run "$title" 'there is no python3' && return; }
  check "$title" "$ALL_PASSED" python3 -u check_cases './spmdrun --backend cuda' cases
}

# spmdrun looks for PyTorch's wheels beside the PATH's folders, but `python3` may be a script that leads elsewhere.
use_wheel() {
  local file
  [[ -z ${!1:-} && $devices == *"$2: none that can be used"* ]] || return 0
  file=$(python3 -c "import glob, sys
print(next(file for folder in sys.path for file in glob.glob(folder + '/nvidia/*/lib/$3')))" 2>/dev/null) || return 0
  export "$1=$file"
  find_devices
}
find_devices() { devices=$(timeout 60 ./spmdrun devices 2>&1); }

find_devices
use_wheel SPMDRUN_CUBLAS cuBLAS 'libcublas.so.*'
use_wheel SPMDRUN_NCCL NCCL 'libnccl.so.2'
say "spmdrun at commit $(<commit), $(date -u +%F)" "$devices" ''
grep -Eq '^auto: +cuda' <<<"$devices" || { say 'There is no GPU here that spmdrun can use, so nothing ran.' && exit 3; }
gpus=$(grep -c 'compute capability' <<<"$devices")

if [[ $task == bench ]]; then
  python3 benchmark/on_gpu.py ./spmdrun "$gpus" "$(<kind)" 2>&1 | tee -a "$log"
  exit
fi

for entry in "${ROWS[@]}"; do
  row=${entry%:*}
  row_ends=$((SECONDS + ${entry#*:} < total_seconds ? SECONDS + ${entry#*:} : total_seconds))
  "row_${row%-*}" "${row#*-}"
done

say ''
[[ $(<kind) == real ]] || say 'This was a rehearsal on the stand-in. Nothing ran on a GPU.'
say "${tally[ok]} passed, ${tally[FAILED]} failed, ${tally[not finished]} not finished, ${tally[not run]} not run, in $SECONDS s. The log is $log"
((${#unfinished[@]} == 0)) || say "To give the rest more time: $bundle/run ${unfinished[*]}"
((tally[FAILED] == 0)) || exit 1
((${#unfinished[@]} == 0)) || exit 4
