load("//tools/build:cc.bzl", "unity_test")

unity_test(
    name = "operations",
    srcs = [
        "attention_test.cc",
        "derivatives_test.cc",
        "edge_cases_test.cc",
        "every_placement_test.cc",
        "examples.cc",
        "examples.h",
        "fusion_test.cc",
        "model_operations_test.cc",
    ],
    data = ["//tools/pytorch:cases.yaml"],
    deps = [
        "//interpreter/backends/cpu",
        "//ops/library",
        "//ops/primitives",
        "//tests:main",
        "//tests/common",
        "//tests/interpreter/runtime:sketch",
    ],
)

unity_test(
    name = "numerics_test",
    size = "small",
    srcs = [
        "float8_test.cc",
        "random_test.cc",
    ],
    deps = [
        "//tests:main",
        "//tests/common",
    ],
)

cc_test(
    name = "tables_test",
    size = "small",
    srcs = ["tables_test.cc"],
    deps = [
        "//ops/ir",
        "//tests:main",
    ],
)
