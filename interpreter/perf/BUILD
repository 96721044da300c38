load("//tools/build:cc.bzl", "unity_library")
load("//tools/build:embed.bzl", "embedded_files")

embedded_files(
    name = "presets",
    srcs = glob(["hardware/*.yaml"]),
    folder = "interpreter/perf/hardware",
    function = "hardware_presets",
    header = "interpreter/perf/hardware.h",
)

unity_library(
    name = "traffic",
    srcs = [
        "rank_load.cc",
        "traffic.cc",
    ],
    hdrs = [
        "rank_load.h",
        "traffic.h",
    ],
    visibility = ["//tools/build/layers:perf"],
    deps = [
        "//interpreter/compiler",
        "//tools/build:fmt",
    ],
)

unity_library(
    name = "predict",
    srcs = ["presets.cc"] + [
        "calibrate.cc",
        "exchange_costs.cc",
        "gradient_flow.cc",
        "hardware.cc",
        "kernel_costs.cc",
        "memory.cc",
        "overlap.cc",
        "pipeline.cc",
        "pipeline_simulation.cc",
        "plan_schedule.cc",
        "predict.cc",
        "simulator.cc",
    ],
    hdrs = [
        "costs.h",
        "gradient_flow.h",
        "hardware.h",
        "memory.h",
        "overlap.h",
        "pipeline.h",
        "pipeline_simulation.h",
        "plan_schedule.h",
        "predict.h",
        "simulator.h",
    ],
    visibility = ["//tools/build/layers:perf"],
    deps = [
        ":traffic",
        "//interpreter/compiler",
        "//interpreter/frontend/syntax",
        "//interpreter/runtime:times",
        "//tools/build:fmt",
    ],
)

unity_library(
    name = "aggregate",
    srcs = [
        "accounts.cc",
        "codec_accounts.cc",
        "pipeline_diagram.cc",
        "pipeline_passes.cc",
        "pipeline_passes.h",
        "timeline.cc",
    ],
    hdrs = [
        "accounts.h",
        "pipeline_diagram.h",
        "timeline.h",
    ],
    visibility = ["//tools/build/layers:perf"],
    deps = [
        ":predict",
        ":traffic",
        "//interpreter/runtime:replay",
        "//interpreter/runtime:times",
    ],
)
