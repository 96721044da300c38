load("//tools/build:cc.bzl", "unity_library")
load("//tools/build:embed.bzl", "embedded_text")

# What the page shows, gathered from a program and its run.
unity_library(
    name = "page_model",
    srcs = [
        "capture.cc",
        "curves.cc",
        "curves.h",
        "frame_builder.cc",
        "frame_templates.cc",
        "frame_templates.h",
        "pictures.cc",
        "pictures.h",
        "timeline.cc",
    ],
    hdrs = [
        "capture.h",
        "frame_builder.h",
        "page_model.h",
        "timeline.h",
    ],
    visibility = ["//tools/build/layers:report"],
    deps = [
        "//interpreter/compiler",
        "//interpreter/io",
        "//interpreter/report",
        "//interpreter/runtime:times",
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
    header = "interpreter/report/html/template.h",
)

unity_library(
    name = "html",
    srcs = [
        "excerpts.cc",
        "excerpts.h",
        "html.cc",
        "template.cc",
        "template.h",
    ],
    hdrs = ["html.h"],
    # The JSON library takes long to optimise, and a page's size is bounded.
    copts = ["-O0"],
    visibility = ["//tools/build/layers:report"],
    deps = [
        ":page_model",
        "//interpreter/perf:prediction",
    ],
)
