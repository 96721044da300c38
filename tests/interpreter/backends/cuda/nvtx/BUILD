load("//tools/build/cuda:rules.bzl", "with_cuda")

package(default_testonly = True)

with_cuda(
    cc_binary,
    name = "listener.so",
    srcs = ["listener.cc"],
    linkshared = True,
    deps = ["@cuda//:nvtx"],
)

with_cuda(
    sh_test,
    name = "ranges_test",
    size = "small",
    srcs = ["ranges_test.sh"],
    args = [
        "$(rootpath //tests/interpreter/backends/cuda:spmdrun_stand_in)",
        "$(rootpath :listener.so)",
    ],
    data = [
        ":listener.so",
        "//tests/interpreter/backends/cuda:spmdrun_stand_in",
    ],
)
