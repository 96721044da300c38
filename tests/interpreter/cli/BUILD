load("//tools/build:cc.bzl", "unity_test")
load("//tools/build/cuda:rules.bzl", "with_cuda")

cc_test(
    name = "system_test",
    size = "small",
    srcs = ["system_test.cc"],
    deps = [
        "//interpreter/api:free_memory",
        "//support:output_file",
        "//tests:main",
        "//tests/common:scratch",
    ],
)

cc_test(
    name = "invocation_test",
    size = "small",
    srcs = ["invocation_test.cc"],
    deps = [
        "//interpreter/cli:invocation",
        "//tests:main",
        "//tests/common:samples",
    ],
)

cc_test(
    name = "suite_test",
    size = "small",
    srcs = ["suite_test.cc"],
    tags = ["threads"],
    deps = [
        "//interpreter/cli:suite",
        "//tests:main",
        "//tests/common:samples",
        "//tests/common:scratch",
    ],
)

cc_test(
    name = "fix_test",
    size = "small",
    srcs = ["fix_test.cc"],
    deps = [
        "//interpreter/cli:fix",
        "//tests:main",
        "//tests/common:samples",
        "//tests/common:scratch",
    ],
)

# The real executable, with pipes, a terminal and signals.
unity_test(
    name = "command_test",
    size = "small",
    srcs = [
        "command_test.cc",
        "fix_command_test.cc",
        "input_command_test.cc",
        "process.cc",
        "process.h",
    ],
    data = ["//:spmdrun"],
    deps = [
        "//tests:main",
        "//tests/common:samples",
        "//tests/common:scratch",
    ],
)

with_cuda(
    cc_test,
    name = "nccl_log_test",
    srcs = ["nccl_log_test.cc"],
    env_inherit = [
        "CUDA_HOME",
        "LD_LIBRARY_PATH",
        "SPMDRUN_NCCL",
    ],
    deps = [
        "//interpreter/backends/cuda",
        "//interpreter/backends/cuda:logic",
        "//interpreter/cli:nccl_log",
        "//tests:main",
        "//tests/common:scratch",
    ],
)
