load("//tools/build:cc.bzl", "unity_test")

unity_test(
    name = "report_test",
    size = "small",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    deps = [
        "//interpreter/report:formats",
        "//tests:main",
    ],
)
