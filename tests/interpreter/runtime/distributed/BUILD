load("//tools/build/cuda:rules.bzl", "with_cuda")

package(default_testonly = True)

cc_test(
    name = "distributed_test",
    size = "small",
    srcs = ["distributed_test.cc"],
    tags = ["threads"],
    deps = [
        "//interpreter/runtime/distributed",
        "//tests:main",
        "//tests/common:scratch",
    ],
)

cc_test(
    name = "lost_rank_test",
    size = "small",
    srcs = ["lost_rank_test.cc"],
    deps = [
        "//interpreter/runtime/distributed:process_group",
        "//tests:main",
    ],
)

cc_library(
    name = "process_suite",
    srcs = ["process_suite.cc"],
    deps = [
        "//interpreter/backends/cuda:interface",
        "//interpreter/backends/mpi",
        "//interpreter/runtime/distributed:process_group",
        "//tests/interpreter/runtime:transport_suite",
    ],
    alwayslink = True,
)

cc_binary(
    name = "suite",
    deps = [
        ":process_suite",
        "//interpreter/backends/cuda",
        "//tests:main",
    ],
)

with_cuda(
    cc_binary,
    name = "suite_on_stand_in",
    deps = [
        ":process_suite",
        "//tests:main",
        "//tests/interpreter/backends/cuda/stand_in",
    ],
)

filegroup(
    name = "support",
    srcs = glob(["*.yaml"]) + [
        "support.sh",
        "//tools/cluster:on_one_gpu",
        "//tools/cluster:one_host.sh",
    ],
)

[
    sh_test(
        name = name,
        srcs = [name + ".sh"],
        args = ["$(rootpath %s)" % binary],
        data = [
            binary,
            ":support",
        ],
        tags = ["cpu:2"],
    )
    for name, binary in [
        ("mpi_transport_test", ":suite"),
        ("mpirun_test", "//:spmdrun"),
        ("two_hosts_test", "//:spmdrun"),
    ]
]

with_cuda(
    sh_test,
    name = "nccl_test",
    srcs = ["nccl_test.sh"],
    args = [
        "$(rootpath //tests/interpreter/backends/cuda:spmdrun_stand_in)",
        "$(rootpath :suite_on_stand_in)",
    ],
    data = [
        ":suite_on_stand_in",
        ":support",
        "//tests/interpreter/backends/cuda:spmdrun_stand_in",
    ],
    tags = ["cpu:2"],
)
