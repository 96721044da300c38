"""Finds the CUDA Toolkit and NCCL's header on this machine."""

_OLDEST_MAJOR = 12

def _first_existing(ctx, paths):
    for path in paths:
        if ctx.path(path).exists:
            return ctx.path(path)
    return None

def _find_nvcc(ctx):
    for variable in ["CUDA_HOME", "CUDA_PATH"]:
        if ctx.os.environ.get(variable):
            return _first_existing(ctx, [ctx.os.environ[variable] + "/bin/nvcc"])
    return ctx.which("nvcc") or _first_existing(ctx, ["/usr/local/cuda/bin/nvcc"])

def _link_toolkit(ctx):
    """Returns nvcc's path and version, and the reason if the toolkit cannot be used."""
    if ctx.os.environ.get("SPMDRUN_CUDA") == "off":
        return "", "", "SPMDRUN_CUDA is off"
    nvcc = _find_nvcc(ctx)
    if not nvcc:
        return "", "", "nvcc was not found (set CUDA_HOME to the CUDA Toolkit's folder)"
    nvcc = nvcc.realpath
    version = ctx.execute([nvcc, "--version"]).stdout.partition(", V")[2].partition("\n")[0]
    major = version.partition(".")[0]
    if not major.isdigit() or int(major) < _OLDEST_MAJOR:
        return "", "", "%s is not CUDA %d or newer" % (nvcc, _OLDEST_MAJOR)

    root = str(nvcc.dirname.dirname)
    targets = [root + "/targets/x86_64-linux", root + "/targets/sbsa-linux", root]
    cublas = _first_existing(ctx, [target + "/include/cublas_api.h" for target in targets])
    runtime = _first_existing(ctx, [target + lib + "/libcudart_static.a" for target in targets for lib in ["/lib", "/lib64"]])
    if not cublas or not runtime or not cublas.dirname.get_child("nvrtc.h").exists:
        return "", "", "%s lacks cublas_api.h, nvrtc.h or libcudart_static.a" % root
    nccl_homes = [ctx.os.environ.get("NCCL_HOME") or root] + targets + ["/usr/local", "/usr"]
    nccl = _first_existing(ctx, [home + "/include/nccl.h" for home in nccl_homes])
    if not nccl:
        return "", "", "nccl.h was not found (install libnccl-dev, or set NCCL_HOME)"

    ctx.symlink(cublas.dirname, "include")
    ctx.symlink(runtime, "libcudart_static.a")
    ctx.symlink(nccl, "nccl/nccl.h")
    return str(nvcc), version, ""

def _find_cuda(ctx):
    build_file = ctx.read(ctx.attr._build_file)
    nvcc, version, why_not = _link_toolkit(ctx)
    if why_not:
        # buildifier: disable=print
        print("Building the CPU back end alone, and leaving out the CUDA tests: %s." % why_not)
    ctx.file("BUILD", "" if why_not else build_file)
    ctx.file("found.bzl", "NVCC = %r\nNVCC_VERSION = %r\n" % (nvcc, version))

find_cuda = repository_rule(
    implementation = _find_cuda,
    attrs = {"_build_file": attr.label(default = "//tools/build/cuda:toolkit.BUILD")},
    environ = ["CUDA_HOME", "CUDA_PATH", "NCCL_HOME", "PATH", "SPMDRUN_CUDA"],
    local = True,
)
