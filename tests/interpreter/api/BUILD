load("//tools/build:cc.bzl", "unity_test")

unity_test(
    name = "program_test",
    size = "small",
    srcs = [
        "pipeline_test.cc",
        "program_test.cc",
        "steps_test.cc",
    ],
    deps = [
        "//interpreter/api",
        "//tests:main",
        "//tests/common",
        "//tests/common:samples",
        "//tests/common:scratch",
    ],
)

genrule(
    name = "example_source",
    srcs = ["//docs:library.md"],
    outs = ["example.cc"],
    cmd = "sed -n '/^```cpp$$/,/^```$$/p' $< | grep -v '^```' > $@",
)

# The example in docs/library.md. It returns 0 only if every run is verified.
cc_test(
    name = "example_test",
    size = "small",
    srcs = ["example.cc"],
    deps = ["//interpreter/api"],
)
