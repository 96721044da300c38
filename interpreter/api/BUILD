load("//tools/build:cc.bzl", "unity_library")

# The library. Its one public header is spmdrun.h.
cc_library(
    name = "api",
    hdrs = ["spmdrun.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":executors",
        "//interpreter/backends/cuda",
    ],
)

# The CUDA back end is left open, so that tests can link its stand-in.
unity_library(
    name = "executors",
    srcs = [
        "check_script.cc",
        "distributed_executor.cc",
        "local_executor.cc",
        "spmdrun.cc",
    ],
    hdrs = [
        "distributed_executor.h",
        "local_executor.h",
    ],
    visibility = ["//tools/build/layers:api"],
    deps = [
        ":program",
        "//interpreter/backends/cuda:interface",
        "//interpreter/backends/mpi",
        "//interpreter/report:formats",
        "//interpreter/runtime/distributed",
        "//interpreter/script",
    ],
)

# `Program`, with CPU ranks only.
unity_library(
    name = "program",
    srcs = [
        "accepted_steps.cc",
        "accepted_steps.h",
        "assemble_report.cc",
        "bind_inputs.cc",
        "check_fixes.cc",
        "edit_file.cc",
        "fix_program.cc",
        "grade.cc",
        "profile.cc",
        "program.cc",
        "proven_fix.cc",
        "redraw_inputs.cc",
        "redraw_inputs.h",
        "resource_check.cc",
        "search_plans.cc",
        "trials.cc",
    ],
    hdrs = [
        "check_fixes.h",
        "edit_file.h",
        "executor.h",
        "grade.h",
        "spmdrun.h",
        "stages.h",
        "trials.h",
    ],
    visibility = ["//tools/build/layers:api"],
    deps = [
        ":free_memory",
        "//interpreter/backends/cpu",
        "//interpreter/backends/cuda/nvtx",
        "//interpreter/compiler",
        "//interpreter/fix",
        "//interpreter/frontend/sema",
        "//interpreter/frontend/syntax",
        "//interpreter/io",
        "//interpreter/perf:aggregate",
        "//interpreter/perf:predict",
        "//interpreter/report",
        "//interpreter/report:formats",
        "//interpreter/report/html:page_model",
        "//interpreter/runtime",
        "//interpreter/verify",
        "//ops/ir:print",
        "//support:output_file",
        "//support:unicode",
    ],
)

cc_library(
    name = "free_memory",
    srcs = ["free_memory.cc"],
    hdrs = ["free_memory.h"],
    visibility = ["//tools/build/layers:api"],
)
