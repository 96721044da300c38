// The back end as it is shipped, with the real libraries. It passes with a GPU or without.
#include <dlfcn.h>
#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <set>
#include <string>

#include "interpreter/backends/cuda/blas.h"
#include "interpreter/backends/cuda/nccl_library.h"
#include "interpreter/backends/cuda/nvidia_library.h"
#include "interpreter/backends/cuda/nvrtc_library.h"
#include "support/diagnostic.h"
#include "tests/interpreter/backends/cuda/fused_examples.h"
#include "tests/interpreter/backends/cuda/machines.h"

namespace spmdrun {
namespace {

TEST_CASE("it opens if there is a GPU, and otherwise says why not") {
  const CudaProperties survey = query_cuda();
  CHECK(survey.gpus.empty() != survey.reason_for_none.empty());
  CHECK(std::ssize(survey.gpus) == usable_gpu_count());
  CHECK_FALSE(survey.runtime_version.empty());
  if (survey.gpus.empty()) {
    const std::string message = "the cuda back end cannot run: " + survey.reason_for_none;
    CHECK_THROWS_WITH_AS(open_cuda_backend(line_of(2)), message.c_str(), Failure);
  } else {
    CHECK(open_cuda_backend(line_of(2))->name() == "cuda");
  }
}

TEST_CASE("cuBLAS and NCCL load, and have every function that is called") {
  CHECK(std::stoi(cuda::cublas_version()) >= 12);
  CHECK(cuda::nccl_version().starts_with("2."));
}

TEST_CASE("NVRTC makes machine code for the GPUs that the plain kernels have it for, and PTX for later ones") {
  const std::string source = cuda::generate_source(*fused_chain(1000, nullptr, nullptr).computation, true, 0).text;
  cudaDeviceProp gpu{};
  for (const int major : {8, 9, 12}) {
    gpu.major = major;
    const std::string image = cuda::compile_for(gpu, source);
    CHECK(image.starts_with("\177ELF") == (major <= 9));
    CHECK((image.find(".target sm_80") != std::string::npos) == (major > 9));
  }
  CHECK_THROWS_AS(cuda::compile_for(gpu, "not C++"), Failure);
}

TEST_CASE("every body has a GPU function of its own") {
  std::set<const void*> entries;
  for (size_t body = 0; body < std::variant_size_v<cuda::Body>; ++body) entries.insert(cuda::entry_for(body));
  CHECK(entries.size() == std::variant_size_v<cuda::Body>);
}

std::string failure_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Failure& failure) {
    const Diagnostic& error = failure.diagnostics.front();
    return name_of(error.code) + ": " + error.message + "; " + error.help;
  }
  return "";
}

TEST_CASE("a library that is named is the only one tried, and what is missing is named") {
  const auto open = [] { return cuda::NvidiaLibrary("libm.so.6", "SPMDRUN_TEST_LIBRARY", "give up"); };
  CHECK(open().find<double(double)>("sqrt")(9) == 3);
  CHECK(failure_of([&] { open().find<void()>("ncclSend"); }).starts_with("backend-unavailable: the libm.so.6 that"));

  setenv("SPMDRUN_TEST_LIBRARY", "/no/such/library.so", 1);
  const std::string failure = failure_of(open);
  CHECK(failure.starts_with("backend-unavailable: the cuda back end needs libm.so.6"));
  CHECK(failure.find("/no/such/library.so") != std::string::npos);
  CHECK(failure.ends_with("set SPMDRUN_TEST_LIBRARY to the library's file, or give up"));
}

TEST_CASE("a library is found in the wheels of a Python environment") {
  const char* temporary = std::getenv("TEST_TMPDIR");
  REQUIRE(temporary != nullptr);
  const std::filesystem::path prefix = std::filesystem::path(temporary) / "venv";
  const std::filesystem::path folder = prefix / "lib/python3.12/site-packages/nvidia/pretend/lib";
  std::filesystem::create_directories(folder);
  Dl_info libm{};
  REQUIRE(dladdr(dlsym(RTLD_DEFAULT, "cbrt"), &libm) != 0);
  std::filesystem::create_symlink(libm.dli_fname, folder / "libpretend.so.1");

  const auto open = [] { return cuda::NvidiaLibrary("libpretend.so.1", "SPMDRUN_UNSET", "give up"); };
  CHECK_FALSE(failure_of(open).empty());
  setenv("VIRTUAL_ENV", prefix.c_str(), 1);
  CHECK(open().find<double(double)>("sqrt")(9) == 3);
}

}  // namespace
}  // namespace spmdrun
