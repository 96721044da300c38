load("//tools/build:cc.bzl", "unity_library")
load("//tools/build:embed.bzl", "embedded_text")

cc_library(
    name = "checked_program",
    hdrs = [
        "checked_program.h",
        "overrides.h",
    ],
    visibility = ["//tools/build/layers:frontend"],
    deps = ["//ops/ir"],
)

embedded_text(
    name = "library",
    src = "//programs:library/optimizers.yaml",
    function = "library_text",
    header = "interpreter/frontend/sema/library.h",
)

unity_library(
    name = "sema",
    srcs = ["library.cc"] + glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "check.h",
            "checked_program.h",
            "overrides.h",
        ],
    ),
    hdrs = ["check.h"],
    visibility = ["//tools/build/layers:frontend"],
    deps = [
        ":checked_program",
        "//interpreter/frontend/syntax",
        "//interpreter/io",
        "//ops/autograd",
        "//ops/library",
        "//ops/primitives",
        "//support:coroutine",
    ],
)
