load("//tools/build:cc.bzl", "unity_test")

unity_test(
    name = "operations",
    srcs = [
        "derivatives_test.cc",
        "edge_cases_test.cc",
        "every_placement_test.cc",
        "examples.cc",
        "examples.h",
    ],
    data = ["//tools/pytorch:cases.yaml"],
    deps = [
        "//ops/library",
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
