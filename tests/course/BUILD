config_setting(
    name = "optimised",
    values = {"compilation_mode": "opt"},
)

[
    sh_test(
        name = name,
        srcs = [name + ".py"],
        data = [
            "//:spmdrun",
            "//exercises",
            "//programs",
        ],
        # The sanitizers' builds are many times slower, and get a shorter sweep.
        env = select({
            ":optimised": {"FULL_SWEEP": "1"},
            "//conditions:default": {},
        }),
    )
    for name in [
        "examples_test",
        "exercises_test",
        "grade_test",
        "lessons_test",
        "width_test",
    ]
]

sh_test(
    name = "explain_test",
    srcs = ["explain_test.py"],
    data = [
        "//:spmdrun",
        "//docs",
    ],
)

sh_test(
    name = "manual_test",
    srcs = ["manual_test.py"],
    data = [
        "//:README.md",
        "//:spmdrun",
        "//docs",
        "//programs",
    ],
)

sh_test(
    name = "models_test",
    srcs = ["models_test.py"],
    data = [
        "//:spmdrun",
        "//programs",
        "//tests/programs",
    ],
)
