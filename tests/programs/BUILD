load("//tools/build/cuda:rules.bzl", "with_cuda")

# Programs whose `expect` holds what PyTorch gave: see docs/gradients.md.
filegroup(
    name = "programs",
    srcs = glob(["*/*"]),
    visibility = ["//tests:__subpackages__"],
)

sh_test(
    name = "on_cpu_ranks",
    size = "small",
    srcs = ["programs_test.sh"],
    args = [
        "$(rootpath //:spmdrun)",
        "cpu",
    ],
    data = [
        ":programs",
        "//:spmdrun",
    ],
)

[
    with_cuda(
        sh_test,
        name = "on_%d_emulated_gpus" % devices,
        srcs = ["programs_test.sh"],
        args = [
            "$(rootpath //tests/interpreter/backends/cuda:spmdrun_stand_in)",
            "cuda",
            "programs",
        ],
        data = [
            ":programs",
            "//programs",
            "//tests/interpreter/backends/cuda:spmdrun_stand_in",
        ],
        env = {"SPMDRUN_STAND_IN_DEVICES": str(devices)},
    )
    for devices in [
        1,
        2,
    ]
]
