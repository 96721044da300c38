load("//tools/build:cc.bzl", "unity_test")

[
    unity_test(
        name = name,
        size = "small",
        srcs = sources,
        deps = [
            "//tests:main",
            "//tests/common",
        ] + deps,
    )
    for name, sources, deps in [
        (
            "verdict_test",
            [
                "cause_test.cc",
                "expectation_test.cc",
                "loss_scaler_test.cc",
                "verdict_test.cc",
            ],
            [],
        ),
        (
            "evaluator_test",
            ["evaluator_test.cc"],
            [
                "//interpreter/frontend/sema",
                "//interpreter/frontend/syntax",
                "//interpreter/io",
                "//interpreter/verify:evaluator",
            ],
        ),
        (
            "faulty_machine_test",
            ["faulty_machine_test.cc"],
            ["//interpreter/backends/cpu"],
        ),
    ]
]

cc_test(
    name = "soundness_test",
    srcs = ["soundness_test.cc"],
    deps = [
        "//tests:main",
        "//tools/soundness:generator",
        "//tools/soundness:trials",
    ],
)
