load("//tools/build:cc.bzl", "unity_test")

unity_test(
    name = "io_test",
    size = "small",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    deps = [
        "//interpreter/io",
        "//tests:main",
    ],
)
