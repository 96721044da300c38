load("//tools/build:cc.bzl", "unity_test")

unity_test(
    name = "sema_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    deps = [
        "//tests:main",
        "//tests/common",
        "//tests/common:samples",
    ],
)
