load("//tools/build:cc.bzl", "unity_library")

# From a program to its report, with no CUDA back end and no printing.
unity_library(
    name = "pipeline",
    srcs = [
        "budget.cc",
        "budget.h",
        "launched_run.cc",
        "pipeline.cc",
        "profiler.cc",
        "profiler.h",
        "resource_check.cc",
        "resource_check.h",
    ],
    hdrs = [
        "launched_run.h",
        "pipeline.h",
    ],
    visibility = ["//tools/build/layers:api"],
    deps = [
        ":free_memory",
        "//interpreter/backends/cpu",
        "//interpreter/backends/cuda/nvtx",
        "//interpreter/compiler",
        "//interpreter/frontend/sema",
        "//interpreter/frontend/syntax",
        "//interpreter/io",
        "//interpreter/perf:aggregate",
        "//interpreter/perf:predict",
        "//interpreter/report",
        "//interpreter/report:trace",
        "//interpreter/report/html:page_model",
        "//interpreter/runtime",
        "//interpreter/runtime/distributed",
        "//interpreter/verify",
        "//ops/ir:print",
        "//support:output_file",
    ],
)

cc_library(
    name = "free_memory",
    srcs = ["free_memory.cc"],
    hdrs = ["free_memory.h"],
    visibility = ["//tools/build/layers:api"],
    deps = [
        "//support:diagnostics",
        "//tools/build:fmt",
    ],
)
