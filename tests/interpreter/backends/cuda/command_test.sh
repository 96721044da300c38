#!/usr/bin/env bash
# The whole command on the stand-in: a fault of the machine is exit 3, with the step and the rank, and no verdict.
set -uo pipefail
spmdrun=$1
program=$TEST_TMPDIR/program.yaml
export XDG_CACHE_HOME=$TEST_TMPDIR/cache
rm -rf "$XDG_CACHE_HOME"
cat >"$program" <<'PROGRAM'
mesh: 4
params: {n: 6}
inputs:
  x: {shape: [8, n], placement: sharded(0)}
steps:
  - a: exp(x)
  - b: sin(a)
  - total: all_reduce(sum(b, dim=0))
  - whole: all_gather(b)
outputs: [total, whole]
PROGRAM

failures=0
command=("$program")
# expect STATUS PATTERN 'SETTING=VALUE ...' [OPTION...]
expect() {
  local settings output status
  read -ra settings <<<"$3"
  output=$(env "${settings[@]/#/SPMDRUN_STAND_IN_}" timeout 60 "$spmdrun" "${command[@]}" "${@:4}" 2>&1)
  status=$?
  if ((status != $1)) || [[ ! $output =~ $2 ]] || { ((status != 0)) && [[ $output =~ (^|$'\n')verified ]]; }; then
    printf 'With %s, wanted exit %s and /%s/, but got exit %s and:\n%s\n\n' "$3 ${*:4}" "$1" "$2" "$status" "$output"
    failures=$((failures + 1))
  fi
}

expect 0 'verified.*4 ranks on 2 x test stand-in, not a GPU' 'DEVICES=2'
expect 0 'verified.*7 ranks on 4 x test stand-in, not a GPU' 'DEVICES=4' --ranks 7 --repeat 2
expect 0 'verified.*cpu' 'DEVICES=0'
expect 3 'backend-unavailable.*shows no GPU' 'DEVICES=0' --backend cuda
expect 3 'backend-unavailable.*GPU 0 has no space' 'DEVICES=1 MEMORY_MIB=20' --backend cuda
expect 3 'out-of-memory.*on rank [0-3], GPU 0 has no space.*program.yaml:[0-9]' 'DEVICES=1 MEMORY_MIB=176' --set n=1000000
expect 3 'device-error.*on rank 0, GPU 0 failed.*program.yaml:8:' 'DEVICES=1 FAULTY_KERNEL=3'
expect 3 'device-error.*on rank 1, GPU 0 failed.*program.yaml:7:' 'DEVICES=1 FAULTY_KERNEL=5'
expect 3 'device-error.*on rank [0-3], NCCL failed.*program.yaml:8:' 'DEVICES=2 FAILED_COLLECTIVE=1'
expect 3 'timeout.*rank [0-3].*program.yaml:9:' 'DEVICES=4 HUNG_COLLECTIVE=2' --timeout 3
SPMDRUN_GPU_OFF=fusion,grafs expect 2 'command-line.*SPMDRUN_GPU_OFF lists .grafs' 'DEVICES=1'

# --timeout ends the process, with its reports, wherever NCCL hangs.
for hang in 'HUNG_COLLECTIVE=2 ABORT_HANGS=1' BLOCKED_GROUP=3; do
  expect 3 'timeout.*program.yaml:9:.*"verdict":"failed"' "DEVICES=2 $hang" --timeout 1 --json /dev/stderr
done
expect 3 'timeout.*program.yaml:9:' 'DEVICES=2 HUNG_COLLECTIVE=4' --timeout 1  # in the replay
expect 3 'timeout.*NCCL was still connecting the GPUs' 'DEVICES=2 BLOCKED_GROUP=1' --timeout 1

# Where a library is missing, auto does without it and says why, and cuda fails.
SPMDRUN_CUBLAS=/missing expect 0 'note: the back end is the CPU, because .*libcublas.*verified.*cpu back end' DEVICES=1
SPMDRUN_CUBLAS=/missing expect 0 '"backend_note":"the back end is the CPU' DEVICES=1 --json -
SPMDRUN_CUBLAS=/missing expect 3 'backend-unavailable.*libcublas' DEVICES=1 --backend cuda
expect 0 'is the CPU, because cuBLAS failed while starting.*verified.*cpu back end' 'DEVICES=1 CUBLAS_FAILS=1'
expect 3 'backend-unavailable.*cuBLAS failed while starting' 'DEVICES=1 CUBLAS_FAILS=1' --backend cuda
expect 0 'is the CPU, because GPU 0 has no space.*verified' 'DEVICES=1 MEMORY_MIB=20'
SPMDRUN_NCCL=/missing expect 0 'share one of the 2 GPUs, because .*libnccl.*verified.*4 ranks on 1 x' DEVICES=2
SPMDRUN_NCCL=/missing expect 3 'backend-unavailable.*libnccl' DEVICES=2 --backend cuda
expect 0 'needs NCCL 2.22.0 or later, and the one that loaded is 2.21.5.*4 ranks on 1 x' 'DEVICES=2 NCCL_VERSION=22105'
expect 3 'backend-unavailable.*the one that loaded is 2.7.8' 'DEVICES=2 NCCL_VERSION=2708' --backend cuda
expect 0 '4 ranks on 2 x' 'DEVICES=2 NCCL_VERSION=22200'
command=(devices)
SPMDRUN_CUBLAS=/missing expect 0 'auto: +cpu.*libcublas' DEVICES=1

# A suite sets its GPUs up once, and again after a failure. It has a result for each test whatever hangs.
command=(test "$program" --ranks '2,3,4')
expect 0 '3 passed.* 2 x cublasCreate.* 2 x ncclCommDestroy.* 2 x ncclCommInitRank' 'DEVICES=2 TALLY=1'
expect 3 '2 passed, 1 failed.* 2 x ncclCommAbort.* 4 x ncclCommInitRank' 'DEVICES=2 TALLY=1 HUNG_COLLECTIVE=1' --timeout 2
for hang in 'HUNG_COLLECTIVE=1 ABORT_HANGS=1' BLOCKED_GROUP=2; do
  expect 3 'timeout.*NCCL has hung in an earlier program.*0 passed, 3 failed' "DEVICES=2 $hang" --timeout 1
done
command=("$program")

# One task of srun's runs all the ranks.
export SLURM_NTASKS=1 SLURM_PROCID=0 SLURM_STEP_ID=0
expect 0 'verified.*4 ranks on 1 x' DEVICES=1
expect 0 'verified.*1 rank on 1 x' DEVICES=1 --ranks 1 --rendezvous "$TEST_TMPDIR/job"
unset SLURM_NTASKS SLURM_PROCID SLURM_STEP_ID

cat >"$program" <<'PROGRAM'
mesh: 2
inputs:
  x: {data: [[1.0, -4.0, 9.0], [-9.0, 16.0, 4.0]], placement: sharded(0)}
steps:
  - greatest: all_reduce(max(sqrt(x), 0), op=max)
  - least: all_reduce(min(sqrt(x), 0), op=min)
  - y: where(greatest == greatest, greatest, -1) * where(least == least, least, 7)
expect:
  y: {data: [-7, -7, 6]}
PROGRAM
for dtype in f64 f32 bf16 f16; do expect 0 'verified.* on 2 x' DEVICES=2 --dtype $dtype; done

# Whole programs save the same bytes whatever is switched off, and with the probes of --watch.
cat >"$program" <<'PROGRAM'
mesh: 3
inputs:
  x: {shape: [48, 16], placement: sharded(0)}
  w: {shape: [16, 128], std: 0.1, placement: replicated}
steps:
  - m: zeros_like(w)
  - repeat: 12
    as: i
    steps:
      - h: gelu(x @ w) * 0.9 ** i + 1
      - g: all_reduce(grad(mean(softmax(h) ** 2), w))
      - x: x * 0.99 + sum(tanh(x @ w), dim=1, keepdim=true) / 100
      - m: 0.9 * m + 0.1 * g
      - w: w - m / (1 - 0.9 ** (i + 1))
outputs: [w, x]
PROGRAM
expect 0 'verified.* [1-9][0-9]+ launched, [1-9][0-9]* nodes changed' 'DEVICES=1 TALLY=1' --ranks 1
for dtype in f32 bf16; do
  SPMDRUN_GPU_OFF=all expect 0 verified 'DEVICES=2' --dtype $dtype --save "$TEST_TMPDIR/plain.safetensors"
  for watch in "" --watch=h; do
    expect 0 verified 'DEVICES=2' --dtype $dtype --repeat 2 $watch --save "$TEST_TMPDIR/fast.safetensors"
    cmp "$TEST_TMPDIR/plain.safetensors" "$TEST_TMPDIR/fast.safetensors" || failures=$((failures + 1))
  done
done

# A replay need not add in the run's order.
for dtype in f64 f32 bf16; do expect 0 verified 'DEVICES=3 PRODUCTS_VARY=1' --dtype $dtype; done

# A softmax is one generated kernel, which reads and writes each element once. It is compiled once for all runs.
cat >"$program" <<'PROGRAM'
mesh: 1
dtype: bf16
inputs:
  x: {shape: [10, 100], placement: replicated}
steps:
  - y: softmax(x)
outputs: [y]
PROGRAM
expect 0 ' 0 of them generated' 'TALLY=1' --no-verify
SPMDRUN_NVRTC=/missing expect 0 ' 0 of them generated' 'TALLY=1' --no-verify --repeat 400
expect 0 ' 0 of them generated' 'TALLY=1 NVRTC_IS_NEWER=1' --no-verify --repeat 400
expect 0 ' 401 of them generated.* 1 x nvrtcCompileProgram' 'TALLY=1' --no-verify --repeat 400
SPMDRUN_GPU_GENERATE=yes expect 2 'SPMDRUN_GPU_GENERATE is .yes' DEVICES=1
export SPMDRUN_GPU_GENERATE=always
expect 0 '1 kernels ran, 1 of them generated, .* 4000 bytes.*cublasCreate$' 'TALLY=1' --no-verify
truncate --size=-9 "$XDG_CACHE_HOME"/spmdrun/kernels/*
expect 0 'verified.* 1 x nvrtcCompileProgram' 'TALLY=1'
SPMDRUN_NVRTC=/missing expect 3 'backend-unavailable.*libnvrtc' DEVICES=1 --backend cuda

# The audit replays unfused, so generated kernels verify only if they give the plain ones' bits.
cat >"$program" <<'PROGRAM'
mesh: 2
inputs:
  x: {shape: [6, 600], placement: sharded(0)}
  w: {shape: [600, 8], std: 0.1, placement: replicated}
steps:
  - loss: all_reduce(sum(softmax(layer_norm(x) @ w) ** 2))
  - dx: grad(loss, x)
outputs: [loss, dx]
PROGRAM
expect 0 'verified.* [1-9][0-9]* of them generated' 'DEVICES=2 TALLY=1' --dtype bf16
unset SPMDRUN_GPU_GENERATE

# NCCL may add in another order too.
cat >"$program" <<'PROGRAM'
mesh: 3
dtype: f16
inputs:
  terms: {shape: [60, 200], placement: partial}
steps:
  - rounded: round(9 * tanh(rms_norm(sigmoid(all_reduce(terms)))))
  - order: argmax(all_reduce(terms), 1)
outputs: [rounded, order]
PROGRAM
for seed in 1 2 3; do expect 0 verified DEVICES=3 --seed $seed; done
cat >"$program" <<'PROGRAM'
mesh: 3
dtype: f16
inputs:
  terms: {shape: [4000], placement: partial}
steps:
  - subnormal: all_reduce(terms) / 1000 / 1000
outputs: [subnormal]
PROGRAM
expect 0 verified DEVICES=3
cat >"$program" <<'PROGRAM'
mesh: 3
dtype: f16
inputs:
  terms: {data: [40000.0, 40000.0, -40000.0], placement: sharded(0)}
steps:
  - total: all_reduce(sum(terms))
outputs: [total]
PROGRAM
expect 1 'one order may overflow' DEVICES=3
# The roundings of equal terms do not cancel.
cat >"$program" <<'PROGRAM'
mesh: 1
inputs:
  small: {shape: [16, 1], init: uniform, placement: replicated}
steps:
  - terms: where(arange(20000) == 0, 16384, small)
  - y: terms @ ones([20000, 1])
outputs: [y]
PROGRAM
expect 0 verified 'DEVICES=1 PRODUCTS_VARY=1'
# Two sums of the same terms need not be equal.
cat >"$program" <<'PROGRAM'
mesh: 3
inputs:
  terms: {shape: [60], placement: partial}
steps:
  - gap: all_reduce(terms) - all_gather(reduce_scatter(terms))
  - worst: max(abs(gap))
outputs: [gap, worst]
PROGRAM
for dtype in f32 bf16; do expect 0 verified DEVICES=3 --dtype $dtype; done
((failures == 0))
