load("//tools/build:cc.bzl", "unity_library")

exports_files(
    ["main.cc"],
    visibility = ["//:__pkg__"],
)

cc_library(
    name = "cli",
    hdrs = ["command_line.h"],
    visibility = ["//tools/build/layers:cli"],
    deps = [
        ":commands",
        "//interpreter/api",
    ],
)

# The CUDA back end is left open, so that tests can link its stand-in.
unity_library(
    name = "commands",
    srcs = [
        "command_line.cc",
        "comparison.cc",
        "comparison.h",
        "console.cc",
        "console.h",
        "destinations.cc",
        "grade.cc",
        "grade.h",
        "launch.cc",
        "launch.h",
        "version.cc",
        "version.h",
    ],
    hdrs = ["command_line.h"],
    visibility = ["//tools/build/layers:cli"],
    deps = [
        ":blas_environment",
        ":fix",
        ":limited_process",
        ":nccl_log",
        ":suite",
        "//interpreter/api:executors",
        "//interpreter/cli/examples",
        "//interpreter/report:formats",
        "//interpreter/report/explain",
        "//interpreter/report/html",
        "//ops/cpu",
        "//tools/build:openblas",
    ],
)

cc_library(
    name = "fix",
    srcs = ["fix.cc"],
    hdrs = ["fix.h"],
    visibility = ["//tools/build/layers:cli"],
    deps = [
        ":invocation",
        "//interpreter/report:text",
        "//support:output_file",
    ],
)

cc_library(
    name = "limited_process",
    srcs = ["limited_process.cc"],
    hdrs = ["limited_process.h"],
    visibility = ["//tools/build/layers:cli"],
    deps = [
        "//support:output_file",
        "//support:poll",
    ],
)

unity_library(
    name = "suite",
    srcs = [
        "folder.cc",
        "suite.cc",
    ],
    hdrs = [
        "folder.h",
        "suite.h",
    ],
    visibility = ["//tools/build/layers:cli"],
    deps = [
        ":invocation",
        "//interpreter/report:text",
    ],
)

unity_library(
    name = "invocation",
    srcs = [
        "invocation.cc",
        "option_values.cc",
        "option_values.h",
    ],
    hdrs = ["invocation.h"],
    visibility = ["//tools/build/layers:cli"],
    deps = ["//interpreter/api:program"],
)

cc_library(
    name = "blas_environment",
    srcs = ["blas_environment.cc"],
    visibility = ["//tools/build/layers:cli"],
    deps = ["//ops/cpu"],
    alwayslink = True,
)

cc_library(
    name = "nccl_log",
    srcs = ["nccl_log.cc"],
    hdrs = ["nccl_log.h"],
    visibility = ["//tools/build/layers:cli"],
)
