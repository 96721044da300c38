load("//tests/interpreter/backends/cuda/ptx:rules.bzl", "emulated_kernels")
load("//tools/build:cc.bzl", "unity_library")
load("//tools/build/cuda:rules.bzl", "nvcc_object", "with_cuda", "without_cuda")

package(default_testonly = True)

# Its name is what tells whoever runs the tests that the targets `with_cuda` did not run.
without_cuda(
    cc_test,
    name = "stand_in_tests_left_out_for_lack_of_the_cuda_toolkit",
    srcs = ["no_toolkit_test.cc"],
    deps = [
        "//interpreter/backends/cuda",
        "//tests:main",
    ],
)

cc_test(
    name = "launches_test",
    srcs = ["launches_test.cc"],
    deps = [
        "//ops/cuda:launches",
        "//tests:main",
    ],
)

sh_test(
    name = "run_bundle_test",
    size = "small",
    srcs = ["run_bundle_test.sh"],
    data = ["run_bundle.sh"],
)

cc_library(
    name = "machines",
    hdrs = [
        "fused_examples.h",
        "machines.h",
    ],
    deps = ["//interpreter/backends/cuda:interface"],
)

with_cuda(
    cc_library,
    name = "pretend_machines",
    srcs = ["pretend_machines.cc"],
    deps = [
        ":machines",
        "//tests:main",
        "//tests/interpreter/backends/cuda/stand_in",
    ],
    alwayslink = True,
)

cc_library(
    name = "sample_declarations",
    hdrs = ["sample_kernels.h"],
)

with_cuda(
    nvcc_object,
    name = "sample_object",
    src = "sample_kernels.cu",
    ptx = "sample_kernels.ptx",
    deps = [":sample_declarations"],
)

emulated_kernels(
    name = "emulated_samples",
    nvcc_object = ":sample_object",
    ptx = ":sample_kernels.ptx",
)

with_cuda(
    cc_library,
    name = "sample_launcher",
    hdrs = ["sample_launcher.h"],
    deps = [
        ":machines",
        ":sample_declarations",
        "//interpreter/backends/cuda:logic",
    ],
)

with_cuda(
    cc_test,
    name = "planted_faults_test",
    srcs = ["planted_faults_test.cc"],
    deps = [
        ":emulated_samples",
        ":sample_launcher",
        "//tests:main",
        "//tests/interpreter/backends/cuda/stand_in",
    ],
)

with_cuda(
    unity_library,
    name = "device_cases",
    srcs = [
        "blocks_test.cc",
        "device_test.cc",
        "fused_test.cc",
        "kernel_bench.cc",
        "kernel_bench.h",
        "kernels_test.cc",
        "one_gpu.h",
        "one_rank_nccl_test.cc",
        "same_bits_test.cc",
        "transport_test.cc",
    ],
    deps = [
        ":machines",
        ":sample_launcher",
        "//interpreter/backends/cuda:logic",
        "//ops/cpu",
        "//ops/cuda:launches",
        "//tests/interpreter/runtime:transport_suite",
        "//tests/ops/cpu:random_kernels",
    ],
    alwayslink = True,
)

with_cuda(
    cc_test,
    name = "device_test",
    deps = [
        ":device_cases",
        ":emulated_samples",
        ":pretend_machines",
    ],
)

# The same cases on real GPUs, for tools/gpu_check.
with_cuda(
    cc_binary,
    name = "device_test_on_gpus",
    srcs = [
        "real_machine.cc",
        ":sample_object",
    ],
    deps = [
        ":device_cases",
        ":machines",
        "//interpreter/backends/cuda",
        "//tests:main",
    ],
)

with_cuda(
    cc_test,
    name = "strictness_test",
    srcs = ["strictness_test.cc"],
    deps = [
        "//tests:main",
        "//tests/interpreter/backends/cuda/stand_in",
    ],
)

with_cuda(
    cc_test,
    name = "libraries_test",
    srcs = [
        "kernel_cache_test.cc",
        "libraries_test.cc",
    ],
    env_inherit = [
        "CUDA_HOME",
        "LD_LIBRARY_PATH",
        "SPMDRUN_CUBLAS",
        "SPMDRUN_NCCL",
        "SPMDRUN_NVRTC",
    ],
    deps = [
        ":machines",
        "//interpreter/backends/cuda",
        "//interpreter/backends/cuda:logic",
        "//tests:main",
    ],
)

with_cuda(
    cc_test,
    name = "backend_test",
    srcs = ["backend_test.cc"],
    deps = [
        ":machines",
        "//tests:main",
        "//tests/interpreter/backends/cuda/stand_in",
    ],
)

with_cuda(
    cc_binary,
    name = "spmdrun_stand_in",
    srcs = ["stand_in_main.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//interpreter/cli:commands",
        "//tests/interpreter/backends/cuda/stand_in",
    ],
)

with_cuda(
    sh_test,
    name = "command_test",
    srcs = ["command_test.sh"],
    args = ["$(rootpath :spmdrun_stand_in)"],
    data = [":spmdrun_stand_in"],
)
