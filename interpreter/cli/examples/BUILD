load("//tools/build:cc.bzl", "unity_library")
load("//tools/build:embed.bzl", "embedded_files")

embedded_files(
    name = "programs",
    srcs = ["//programs"],
    folder = "programs",
    function = "shipped_programs",
    header = "interpreter/cli/examples/examples.h",
)

embedded_files(
    name = "exercises",
    srcs = ["//exercises"],
    folder = "exercises",
    function = "shipped_exercises",
    header = "interpreter/cli/examples/examples.h",
)

unity_library(
    name = "examples",
    srcs = [
        "examples.cc",
        "exercises.cc",
        "programs.cc",
    ],
    hdrs = ["examples.h"],
    visibility = ["//tools/build/layers:cli"],
    deps = [
        "//interpreter/frontend/syntax",
        "//interpreter/report:text",
        "//support:output_file",
    ],
)
