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
                "attention_test.cc",
                "cases.h",
                "cause_test.cc",
                "chaos_test.cc",
                "claim_test.cc",
                "conditions_test.cc",
                "empty_comparison_test.cc",
                "expectation_test.cc",
                "gradient_test.cc",
                "integer_test.cc",
                "large_run_test.cc",
                "loss_scaler_test.cc",
                "message_test.cc",
                "near_tie_test.cc",
                "non_finite_test.cc",
                "precision_loss_test.cc",
                "replay_test.cc",
                "rounding_test.cc",
            ],
            [
                "//interpreter/perf:aggregate",
                "//interpreter/runtime:replay",
            ],
        ),
        (
            "evaluator_test",
            [
                "evaluator_test.cc",
                "memory_test.cc",
                "slice_test.cc",
            ],
            [
                "//interpreter/backends/cpu",
                "//interpreter/compiler",
                "//interpreter/frontend/sema",
                "//interpreter/frontend/syntax",
                "//interpreter/io",
                "//interpreter/runtime",
                "//interpreter/verify",
                "//interpreter/verify:evaluator",
            ],
        ),
        (
            "faulty_machine_test",
            [
                "faulty_attention_test.cc",
                "faulty_machine_test.cc",
            ],
            ["//interpreter/backends/cpu"],
        ),
    ]
]

unity_test(
    name = "trail_test",
    size = "small",
    srcs = [
        "relation_test.cc",
        "trail_test.cc",
    ],
    data = glob(["wrong_programs/*.yaml"]),
    deps = [
        "//interpreter/verify/cause",
        "//tests:main",
        "//tests/common",
    ],
)

cc_test(
    name = "soundness_test",
    srcs = ["soundness_test.cc"],
    deps = [
        "//tests:main",
        "//tools/soundness:generator",
        "//tools/soundness:trials",
    ],
)

cc_test(
    name = "mutant_causes_test",
    srcs = ["mutant_causes_test.cc"],
    deps = [
        "//tests:main",
        "//tools/soundness:causes",
        "//tools/soundness:generator",
    ],
)
