load("//tools/build:cc.bzl", "unity_library")

PUBLIC_HEADERS = [
    "fix.h",
    "subject.h",
]

unity_library(
    name = "fix",
    srcs = glob(
        [
            "*.cc",
            "*.h",
            "edits/*",
        ],
        exclude = PUBLIC_HEADERS,
    ),
    hdrs = PUBLIC_HEADERS,
    visibility = ["//tools/build/layers:fix"],
    deps = [
        "//interpreter/frontend/sema",
        "//interpreter/frontend/syntax",
        "//interpreter/perf:traffic",
        "//interpreter/report",
        "//interpreter/verify",
        "//ops/library",
        "//tools/build:fmt",
    ],
)
