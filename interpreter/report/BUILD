load("//tools/build:cc.bzl", "unity_library")

# The report value, and what builds its parts.
unity_library(
    name = "report",
    srcs = [
        "diff.cc",
        "log_commands.cc",
        "plain_text.cc",
        "report.cc",
        "step_table.cc",
        "table_layout.cc",
        "tensor_text.cc",
        "watch_log.cc",
        "wrapping.cc",
    ],
    hdrs = [
        "diff.h",
        "downsampler.h",
        "json_writer.h",
        "log_commands.h",
        "plain_text.h",
        "plan_comparison.h",
        "report.h",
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
        "diagnostic_text.cc",
        "junit.cc",
        "plan_text.cc",
        "script_text.cc",
        "suite.cc",
        "tables_text.cc",
        "text.cc",
    ],
    hdrs = [
        "junit.h",
        "suite.h",
        "text.h",
    ],
    visibility = ["//tools/build/layers:report"],
    deps = [":report"],
)

unity_library(
    name = "formats",
    srcs = [
        "csv.cc",
        "grades.cc",
        "json.cc",
        "trace.cc",
    ],
    hdrs = [
        "formats.h",
        "grades.h",
    ],
    visibility = ["//tools/build/layers:report"],
    deps = [":text"],
)
