cc_test(
    name = "library_calls_test",
    size = "small",
    srcs = ["library_calls_test.cc"],
    deps = [
        "//interpreter/backends:library_calls",
        "//tests:main",
    ],
)
