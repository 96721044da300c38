sh_test(
    name = "snapshot_test",
    size = "small",
    srcs = ["snapshot_test.sh"],
    args = ["$(rootpath //:spmdrun)"],
    data = ["//:spmdrun"] + glob(["snapshots/*"]),
)

cc_test(
    name = "verifier_test",
    size = "small",
    srcs = ["verifier_test.cc"],
    deps = [
        "//ops/ir:verifier",
        "//tests:main",
        "//tests/interpreter/runtime:sketch",
    ],
)
