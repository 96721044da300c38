load("//tools/build:cc.bzl", "unity_test")

unity_test(
    name = "syntax_test",
    size = "small",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    deps = [
        "//interpreter/frontend/syntax",
        "//tests:main",
    ],
)
