cc_test(
    name = "docs",
    srcs = ["docs_test.cc"],
    data = [
        "//:README.md",
        "//docs",
    ],
    deps = [
        "//interpreter/report/explain",
        "//tests:main",
        "//tests/common",
        "//tools/docs:operations_page",
    ],
)
