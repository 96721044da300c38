load("//tools/build:cc.bzl", "unity_library")

genrule(
    name = "presets",
    srcs = glob(["hardware/*.yaml"]),
    outs = ["presets.cc"],
    cmd = """{
        echo '#include "interpreter/perf/presets.h"'
        echo 'std::vector<spmdrun::Preset> spmdrun::hardware_presets() { return {'
        for file in $(SRCS); do
            printf '{"%s", R"yaml(' "$$(basename "$$file" .yaml)"
            cat "$$file"
            echo ')yaml"},'
        done
        echo '}; }'
    } > $@""",
)

cc_library(
    name = "prediction",
    hdrs = ["prediction.h"],
    visibility = ["//tools/build/layers:perf"],
)

unity_library(
    name = "predict",
    srcs = ["presets.cc"] + [
        "calibrate.cc",
        "costs.cc",
        "hardware.cc",
        "predict.cc",
        "schedule.cc",
    ],
    hdrs = [
        "calibrate.h",
        "costs.h",
        "hardware.h",
        "predict.h",
        "presets.h",
        "schedule.h",
    ],
    visibility = ["//tools/build/layers:perf"],
    deps = [
        ":prediction",
        "//interpreter/compiler",
        "//interpreter/frontend/syntax",
        "//interpreter/runtime:times",
        "//tools/build:fmt",
    ],
)

cc_library(
    name = "accounts",
    hdrs = [
        "accounts.h",
        "timeline.h",
    ],
    visibility = ["//tools/build/layers:perf"],
    deps = ["//support:diagnostics"],
)

unity_library(
    name = "aggregate",
    srcs = [
        "aggregate.cc",
        "codec_accounts.cc",
        "make_timeline.cc",
    ],
    hdrs = [
        "aggregate.h",
        "codec_accounts.h",
        "make_timeline.h",
    ],
    visibility = ["//tools/build/layers:perf"],
    deps = [
        ":accounts",
        "//interpreter/compiler",
        "//interpreter/runtime:replay",
        "//interpreter/runtime:times",
        "//interpreter/verify:evaluator",
    ],
)
