cc_test(
    name = "system_test",
    size = "small",
    srcs = ["system_test.cc"],
    deps = [
        "//tests:main",
        "//tests/support:scratch",
        "//tools/cli:system",
    ],
)

cc_test(
    name = "pipeline_test",
    size = "small",
    srcs = [
        "invocation_test.cc",
        "pipeline_test.cc",
        "samples.h",
        "steps_test.cc",
    ],
    deps = [
        "//tests:main",
        "//tests/support",
        "//tools/cli:invocation",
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
        "//tests:main",
        "//tests/support:scratch",
        "//tools/cli:suite",
    ],
)

# The real executable, with pipes, a terminal and signals.
cc_test(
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
        "//tests/support:scratch",
    ],
)
