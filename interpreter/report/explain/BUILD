load("//tools/build:cc.bzl", "unity_library")
load("//tools/build:embed.bzl", "embedded_text")

embedded_text(
    name = "errors_page",
    src = "//docs:errors.md",
    function = "errors_page",
    header = "interpreter/report/explain/explanations.h",
)

embedded_text(
    name = "glossary_page",
    src = "//docs:glossary.md",
    function = "glossary_page",
    header = "interpreter/report/explain/glossary.h",
)

unity_library(
    name = "explain",
    srcs = [
        "errors_page.cc",
        "explanations.cc",
        "glossary.cc",
        "glossary.h",
        "glossary_page.cc",
        "markdown.cc",
        "markdown.h",
        "operation_text.cc",
        "operation_text.h",
    ],
    hdrs = [
        "explanations.h",
    ],
    visibility = ["//tools/build/layers:report"],
    deps = [
        "//interpreter/report",
        "//ops/library",
        "//support:diagnostics",
        "//tools/build:fmt",
    ],
)
