load("//tools/build:cc.bzl", "unity_library", "unity_test")

package(default_visibility = ["//tests:__subpackages__"])

unity_library(
    name = "sketch",
    testonly = True,
    srcs = [
        "sketch.cc",
        "watched_backend.cc",
    ],
    hdrs = [
        "sketch.h",
        "watched_backend.h",
    ],
    deps = [
        "//interpreter/compiler",
        "//interpreter/perf:traffic",
        "//interpreter/runtime",
        "//interpreter/verify:evaluator",
        "//ops/ir:verifier",
    ],
)

unity_library(
    name = "transport_suite",
    testonly = True,
    srcs = [
        "collective_checks.cc",
        "exchange_checks.cc",
    ],
    hdrs = ["transport_suite.h"],
    deps = [":sketch"],
)

unity_test(
    name = "runtime_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    tags = ["threads"],
    deps = [
        ":sketch",
        "//interpreter/backends/cpu",
        "//tests:main",
    ],
)
