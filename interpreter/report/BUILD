load("//tools/build:cc.bzl", "unity_library")

# The report value, and what builds its parts.
unity_library(
    name = "report",
    srcs = [
        "log_commands.cc",
        "plain_text.cc",
        "report.cc",
        "step_table.cc",
        "tensor_text.cc",
        "watch_log.cc",
    ],
    hdrs = [
        "downsampler.h",
        "json_writer.h",
        "log_commands.h",
        "plain_text.h",
        "report.h",
        "step_table.h",
        "tensor_text.h",
        "watch_log.h",
    ],
    visibility = ["//tools/build/layers:report"],
    deps = [
        "//interpreter/compiler",
        "//interpreter/perf:aggregate",
        "//interpreter/verify:findings",
        "//ops/ir",
        "//tools/build:fmt",
    ],
)

unity_library(
    name = "text",
    srcs = [
        "accounts_text.cc",
        "diagnostic_text.cc",
        "step_text.cc",
        "suite.cc",
        "text.cc",
    ],
    hdrs = [
        "suite.h",
        "text.h",
    ],
    visibility = ["//tools/build/layers:report"],
    deps = [":report"],
)

cc_library(
    name = "csv",
    srcs = ["csv.cc"],
    hdrs = ["csv.h"],
    visibility = ["//tools/build/layers:report"],
    deps = [":report"],
)

cc_library(
    name = "trace",
    srcs = ["trace.cc"],
    hdrs = ["trace.h"],
    visibility = ["//tools/build/layers:report"],
    deps = [":report"],
)

cc_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    visibility = ["//tools/build/layers:report"],
    deps = [":text"],
)
