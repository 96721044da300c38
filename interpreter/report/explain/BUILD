load("//tools/build:cc.bzl", "unity_library")
load("//tools/build:embed.bzl", "embedded_text")

embedded_text(
    name = "errors_page",
    src = "//docs:errors.md",
    function = "errors_page",
    header = "interpreter/report/explain/explanations.h",
)

unity_library(
    name = "explain",
    srcs = [
        "errors_page.cc",
        "explanations.cc",
    ],
    hdrs = [
        "explanations.h",
    ],
    visibility = ["//tools/build/layers:report"],
    deps = [
        "//support:diagnostics",
        "//tools/build:fmt",
    ],
)
