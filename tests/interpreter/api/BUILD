load("//tools/build:cc.bzl", "unity_test")

unity_test(
    name = "program_test",
    size = "small",
    srcs = [
        "check_fixes_test.cc",
        "fix_program_test.cc",
        "pipeline_test.cc",
        "program_test.cc",
        "steps_test.cc",
    ],
    deps = [
        "//interpreter/api",
        "//interpreter/api:program",
        "//tests:main",
        "//tests/common",
        "//tests/common:samples",
        "//tests/common:scratch",
    ],
)

# Programs that read other files: checkpoints, ranks' dumps and libraries.
unity_test(
    name = "files_test",
    size = "small",
    srcs = [
        "checkpoints_test.cc",
        "folder.h",
        "imports_test.cc",
        "record_inputs_test.cc",
    ],
    deps = [
        "//interpreter/api:program",
        "//interpreter/report:formats",
        "//tests:main",
        "//tests/common",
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

cc_binary(
    name = "launched_client",
    testonly = True,
    srcs = ["launched_client.cc"],
    deps = [
        "//interpreter/api",
        "//interpreter/api:executors",
    ],
)

sh_test(
    name = "launched_test",
    size = "small",
    srcs = ["launched_test.sh"],
    args = [
        "$(rootpath :launched_client)",
        "$(rootpath //:spmdrun)",
    ],
    data = [
        ":launched_client",
        "//:spmdrun",
        "//tools/cluster:one_host.sh",
    ],
)
