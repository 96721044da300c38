load("//tools/build:cc.bzl", "unity_test")

unity_test(
    name = "fix_test",
    srcs = [
        "coincidences_test.cc",
        "edits_test.cc",
        "fixes.h",
        "limits_test.cc",
        "pitfalls_test.cc",
        "report_test.cc",
        "yaml_test.cc",
    ],
    data = ["//programs"],
    deps = [
        "//tests:main",
        "//tests/common",
    ],
)
