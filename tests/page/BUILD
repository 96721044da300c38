cc_test(
    name = "story_test",
    size = "small",
    srcs = ["story_test.cc"],
    deps = [
        "//interpreter/page:html",
        "//tests:main",
        "//tests/support",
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
