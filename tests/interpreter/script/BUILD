cc_test(
    name = "script_test",
    size = "small",
    srcs = ["script_test.cc"],
    deps = [
        "//interpreter/report:text",
        "//interpreter/script",
        "//tests:main",
        "//tests/common:samples",
        "//tests/common:scratch",
    ],
)
