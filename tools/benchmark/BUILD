cc_binary(
    name = "limits",
    srcs = ["limits.cc"],
    deps = [
        "//interpreter/cli:blas_environment",
        "//ops/cpu",
        "//tools/build:fmt",
    ],
)

# Linked with Open MPI, so only tools/bench builds it.
cc_binary(
    name = "in_mpi",
    srcs = ["in_mpi.cc"],
    linkopts = ["-l:libmpi.so.40"],
    tags = ["manual"],
)
