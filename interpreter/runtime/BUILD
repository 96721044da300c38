load("//tools/build:cc.bzl", "unity_library")

cc_library(
    name = "interfaces",
    hdrs = [
        "backend.h",
        "device.h",
        "transport.h",
    ],
    visibility = ["//tools/build/layers:runtime"],
    deps = [
        "//interpreter/compiler:exchange",
        "//ops/ir:elements",
        "//support:diagnostics",
        "//support:poll",
    ],
)

cc_library(
    name = "times",
    hdrs = ["times.h"],
    visibility = ["//tools/build/layers:runtime"],
)

unity_library(
    name = "runtime",
    srcs = glob(["*.cc"]),
    hdrs = [
        "execution.h",
        "rank_runner.h",
        "run.h",
        "step_timer.h",
    ],
    linkopts = ["-pthread"],
    visibility = ["//tools/build/layers:runtime"],
    deps = [
        ":interfaces",
        ":replay",
        ":times",
        "//interpreter/compiler",
        "//ops/ir",
        "//support:thread_pool",
        "//tools/build:fmt",
    ],
)

cc_library(
    name = "replay",
    hdrs = ["replay.h"],
    visibility = ["//tools/build/layers:runtime"],
    deps = ["//ops/ir"],
)
