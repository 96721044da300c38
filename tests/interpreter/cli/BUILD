load("//tools/build:cc.bzl", "unity_test")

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

unity_test(
    name = "pipeline_test",
    size = "small",
    srcs = [
        "invocation_test.cc",
        "pipeline_test.cc",
        "samples.h",
        "steps_test.cc",
    ],
    deps = [
        "//interpreter/cli:invocation",
        "//tests:main",
        "//tests/common",
    ],
)

cc_test(
    name = "suite_test",
    size = "small",
    srcs = [
        "samples.h",
        "suite_test.cc",
    ],
    tags = ["threads"],
    deps = [
        "//interpreter/cli:suite",
        "//tests:main",
        "//tests/common:scratch",
    ],
)

# The real executable, with pipes, a terminal and signals.
unity_test(
    name = "command_test",
    size = "small",
    srcs = [
        "command_test.cc",
        "process.cc",
        "process.h",
        "samples.h",
    ],
    data = ["//:spmdrun"],
    deps = [
        "//tests:main",
        "//tests/common:scratch",
    ],
)
