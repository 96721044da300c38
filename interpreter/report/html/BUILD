load("//tools/build:cc.bzl", "unity_library")
load("//tools/build:embed.bzl", "embedded_text")

# What the page shows, gathered from a program and its run.
unity_library(
    name = "page_model",
    srcs = [
        "capture.cc",
        "chart.cc",
        "curve_log.cc",
        "curve_log.h",
        "frame_builder.cc",
        "frame_templates.cc",
        "pictures.cc",
        "pictures.h",
        "refusal.cc",
    ],
    hdrs = ["page_model.h"],
    visibility = ["//tools/build/layers:report"],
    deps = [
        "//interpreter/compiler",
        "//interpreter/io",
        "//interpreter/report",
        "//interpreter/verify",
        "//interpreter/verify:evaluator",
    ],
)

genrule(
    name = "bundle",
    srcs = glob(["web/*"]),
    outs = ["template.html"],
    cmd = "bash $(location web/bundle) > $@",
)

embedded_text(
    name = "template",
    src = "template.html",
    function = "page::page_template",
    header = "interpreter/report/html/html.h",
)

unity_library(
    name = "html",
    srcs = [
        "html.cc",
        "template.cc",
    ],
    hdrs = ["html.h"],
    visibility = ["//tools/build/layers:report"],
    deps = [
        ":page_model",
    ],
)
