load("//tools/build:cc.bzl", "unity_library")

exports_files(
    ["main.cc"],
    visibility = ["//:__pkg__"],
)

cc_library(
    name = "words",
    srcs = ["words.cc"],
    hdrs = ["words.h"],
    # CLI11 takes long to optimise, and runs once.
    copts = ["-O0"],
    deps = ["//support:diagnostics"],
)

unity_library(
    name = "invocation",
    srcs = [
        "destinations.cc",
        "invocation.cc",
    ],
    hdrs = [
        "destinations.h",
        "invocation.h",
    ],
    visibility = ["//tools/build/layers:cli"],
    deps = [
        ":words",
        "//interpreter/api:pipeline",
        "//support:output_file",
    ],
)

unity_library(
    name = "suite",
    srcs = [
        "test_plan.cc",
        "test_runner.cc",
    ],
    hdrs = [
        "test_plan.h",
        "test_runner.h",
    ],
    visibility = ["//tools/build/layers:cli"],
    deps = [
        ":invocation",
        "//interpreter/report:text",
    ],
)

cc_library(
    name = "cli",
    hdrs = ["command_line.h"],
    visibility = ["//tools/build/layers:cli"],
    deps = [
        ":commands",
        "//interpreter/backends/cuda",
    ],
)

# The CUDA back end is left open, so that tests can link its stand-in.
unity_library(
    name = "commands",
    srcs = [
        "backends.cc",
        "backends.h",
        "calibration.cc",
        "calibration.h",
        "command_line.cc",
        "console.cc",
        "console.h",
        "launch.cc",
        "launch.h",
        "plan_command.cc",
        "plan_command.h",
        "version.cc",
        "version.h",
    ],
    hdrs = ["command_line.h"],
    visibility = ["//tools/build/layers:cli"],
    deps = [
        ":suite",
        "//interpreter/backends/cuda:interface",
        "//interpreter/backends/mpi",
        "//interpreter/cli/examples",
        "//interpreter/report:csv",
        "//interpreter/report:json",
        "//interpreter/report/explain",
        "//interpreter/report/html",
        "//ops/cpu",
        "//tools/build:openblas",
    ],
)
