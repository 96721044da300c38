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

# Clicks through pages in Debian's Chromium, which tools/test installs.
sh_test(
    name = "browser_test",
    size = "medium",
    timeout = "long",
    srcs = ["browser_test.py"],
    data = [
        "browser.py",
        "//:spmdrun",
        "//programs",
    ],
    tags = ["browser"],
)
