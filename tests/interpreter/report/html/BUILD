cc_test(
    name = "page_model_test",
    size = "small",
    srcs = ["page_model_test.cc"],
    deps = [
        "//interpreter/report/html",
        "//tests:main",
        "//tests/common",
    ],
)

# These read a page's data.
[sh_test(
    name = name,
    size = "medium",
    srcs = [name + ".py"],
    data = [
        "page_data.py",
        "//:spmdrun",
        "//programs",
    ],
) for name in [
    "curves_test",
    "pipeline_diagram_test",
    "refusal_test",
]]

# These click through pages in Debian's Chromium, which tools/test installs.
[sh_test(
    name = name,
    size = "medium",
    timeout = "long",
    srcs = [name + ".py"],
    data = [
        "browser.py",
        "page_data.py",
        "//:spmdrun",
        "//programs",
    ],
    tags = ["browser"],
) for name in [
    "browser_test",
    "layout_test",
]]
