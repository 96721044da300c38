load("//tools/build:cc.bzl", "unity_library")

cc_library(
    name = "findings",
    hdrs = ["findings.h"],
    visibility = ["//tools/build/layers:verify"],
    deps = [
        "//ops/ir:elements",
        "//support:diagnostics",
    ],
)

unity_library(
    name = "evaluator",
    srcs = [
        "evaluator.cc",
        "lifetimes.cc",
        "narrowed_tensor.cc",
    ],
    hdrs = [
        "evaluator.h",
        "lifetimes.h",
        "narrowed_tensor.h",
    ],
    visibility = ["//tools/build/layers:verify"],
    deps = [
        "//ops/primitives",
    ],
)

unity_library(
    name = "verify",
    srcs = glob(
        [
            "*.cc",
            "*.h",
            "compare/*",
        ],
        exclude = [
            "evaluator.*",
            "findings.h",
            "inspect.h",
            "lifetimes.*",
            "narrowed_tensor.*",
            "verify.h",
        ],
    ),
    hdrs = [
        "compare/comparand.h",
        "compare/pattern.h",
        "compare/tolerance.h",
        "context.h",
        "cost.h",
        "dataflow.h",
        "expectation.h",
        "inspect.h",
        "slice.h",
        "verify.h",
    ],
    visibility = ["//tools/build/layers:verify"],
    deps = [
        ":evaluator",
        ":findings",
        "//interpreter/frontend/sema:checked_program",
        "//interpreter/io",
        "//interpreter/runtime:replay",
        "//interpreter/verify/cause",
        "//tools/build:fmt",
    ],
)
