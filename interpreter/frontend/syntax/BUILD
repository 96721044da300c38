load("//tools/build:cc.bzl", "unity_library")

cc_library(
    name = "tree",
    hdrs = ["tree.h"],
    deps = ["//ops/ir"],
)

unity_library(
    name = "syntax",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "number.h",
            "parse.h",
            "python_habits.h",
            "text.h",
            "tree.h",
            "yaml.h",
        ],
    ),
    hdrs = [
        "number.h",
        "parse.h",
        "python_habits.h",
        "text.h",
        "yaml.h",
    ],
    # Static, so that the command runs on a host that has no yaml-cpp.
    linkopts = ["-l:libyaml-cpp.a"],
    linkstatic = True,
    visibility = ["//tools/build/layers:frontend"],
    deps = [
        ":tree",
        "//support:unicode",
        "//tools/build:fmt",
    ],
)
