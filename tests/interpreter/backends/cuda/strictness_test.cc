// The stand-in is worth only what it refuses. Each case does one thing right, then the same thing wrong.
#include <cublas_v2.h>
#include <doctest/doctest.h>
#include <nccl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <functional>
#include <set>
#include <string>

#include "ops/cuda/launches.h"
#include "tests/interpreter/backends/cuda/stand_in/stand_in.h"

namespace spmdrun {
namespace {

constexpr size_t kBytes = 1024;

bool drain(int gpu, cudaStream_t stream) {
  cudaSetDevice(gpu);
  cudaStreamQuery(stream);
  return cudaStreamQuery(stream) == cudaSuccess;
}

// Two pretend GPUs, each with a stream, a buffer, a cuBLAS handle and its end of a communicator.
struct Pair {
  std::array<cudaStream_t, 2> streams{};
  std::array<float*, 2> buffers{};
  std::array<ncclComm_t, 2> comms{};
  cublasHandle_t blas = nullptr;

  Pair() {
    stand_in::reset({.devices = 2});
    ncclUniqueId id;
    ncclGetUniqueId(&id);
    ncclGroupStart();
    for (const int gpu : {1, 0}) {
      cudaSetDevice(gpu);
      cudaStreamCreateWithFlags(&streams[gpu], cudaStreamNonBlocking);
      cudaMalloc(&buffers[gpu], kBytes);
      ncclCommInitRank(&comms[gpu], 2, id, gpu);
    }
    ncclGroupEnd();
    cublasCreate(&blas);
    cublasSetStream(blas, streams[0]);
    cublasSetWorkspace(blas, buffers[0], kBytes);
  }
  Pair(const Pair&) = delete;
  Pair& operator=(const Pair&) = delete;
  ~Pair() {
    for (ncclComm_t comm : comms) ncclCommAbort(comm);
    cudaSetDevice(0);
    cublasDestroy(blas);
  }

  // A count of 0 makes no call.
  void all_reduce(size_t first_count, size_t second_count, int result_offset = 0) const {
    ncclGroupStart();
    for (const int gpu : {0, 1}) {
      const size_t count = gpu == 0 ? first_count : second_count;
      if (count == 0) continue;
      ncclAllReduce(buffers[gpu], buffers[gpu] + result_offset, count, ncclFloat32, ncclSum, comms[gpu], streams[gpu]);
    }
    ncclGroupEnd();
  }

  void multiply(int64_t a_leading) const {
    const float one = 1;
    const float zero = 0;
    cublasGemmEx_64(blas, CUBLAS_OP_N, CUBLAS_OP_N, 4, 2, 3, &one, buffers[0], CUDA_R_32F, a_leading, buffers[0] + 32,
                    CUDA_R_32F, 3, &zero, buffers[0] + 64, CUDA_R_32F, 4, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  }

  template <class Body>
  void launch(Body body, int64_t threads, unsigned block = 32) const {
    std::array<void*, 2> arguments = {&body, &threads};
    cudaLaunchKernel(cuda::entry_for(cuda::Body(body).index()), dim3(1), dim3(block), arguments.data(), 0, streams[0]);
  }

  void iota(void* out, int64_t count) const {
    launch(cuda::SimpleBody<IotaKernel>{{count, static_cast<int64_t*>(out)}}, count);
  }

  void run_iota(void* out, int64_t count) const {
    iota(out, count);
    drain(0, streams[0]);
  }

  void fill(int64_t stride) const {
    launch(cuda::ElementwiseBody<float>{{.ndim = 1, .shape = {2}, .out = buffers[0], .out_strides = {stride}}}, 2);
    drain(0, streams[0]);
  }

  void sum_widely(const float* in) const {
    launch(cuda::WideReduceBody{{.lines = {1, 2, 4}, .in = in, .out = buffers[0] + 64}}, 1);
    drain(0, streams[0]);
  }

  // Captures `work`, and gives the graph to `use`.
  void with_graph(const std::function<void()>& work, const std::function<void(cudaGraphExec_t)>& use = {}) const {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeThreadLocal);
    work();
    cudaStreamEndCapture(streams[0], &graph);
    if (cudaGraphInstantiate(&executable, graph, 0) == cudaSuccess) {
      if (use) use(executable);
      drain(0, streams[0]);
      cudaGraphExecDestroy(executable);
    }
    cudaGraphDestroy(graph);
  }
};

struct Misuse {
  std::string complaint;
  std::function<void(Pair&, bool wrong)> act;
};

const std::vector<Misuse> kMisuses = {
    {"unequal counts", [](Pair& pair, bool wrong) { pair.all_reduce(4, wrong ? 5 : 4); }},
    {"some rank did not call", [](Pair& pair, bool wrong) { pair.all_reduce(4, wrong ? 0 : 4); }},
    {"not within one allocation", [](Pair& pair, bool wrong) { pair.all_reduce(256, 256, wrong ? 1 : 0); }},
    {"in-place form", [](Pair& pair, bool wrong) { pair.all_reduce(4, 4, wrong ? 3 : 4); }},
    {"unmatched send",
     [](Pair& pair, bool wrong) {
       ncclGroupStart();
       ncclSend(pair.buffers[0], 4, ncclFloat32, 1, pair.comms[0], pair.streams[0]);
       if (!wrong) ncclRecv(pair.buffers[1], 4, ncclFloat32, 0, pair.comms[1], pair.streams[1]);
       ncclGroupEnd();
     }},
    {"its root",
     [](Pair& pair, bool wrong) {
       ncclGroupStart();
       for (const int gpu : {0, 1}) {
         ncclBroadcast(pair.buffers[gpu], pair.buffers[gpu], 4, ncclUint8, wrong ? gpu : 0, pair.comms[gpu],
                       pair.streams[gpu]);
       }
       ncclGroupEnd();
     }},
    {"unmatched send",
     [](Pair& pair, bool wrong) {
       ncclGroupStart();
       ncclSend(pair.buffers[0], 4, ncclFloat32, 0, pair.comms[0], pair.streams[0]);
       if (!wrong) ncclRecv(pair.buffers[0] + 4, 4, ncclFloat32, 0, pair.comms[0], pair.streams[0]);
       ncclGroupEnd();
     }},
    {"first launch",
     [](Pair& pair, bool wrong) {
       if (!wrong) pair.iota(pair.buffers[0], 1);
       pair.all_reduce(4, 4);
       pair.iota(pair.buffers[0], 1);
     }},
    {"may load a kernel",
     [](Pair& pair, bool wrong) {
       pair.all_reduce(4, 4);
       if (!wrong) drain(0, pair.streams[0]);
       pair.multiply(4);
     }},
    {"while a collective is in flight",
     [](Pair& pair, bool wrong) {
       pair.all_reduce(4, 4);
       if (!wrong) drain(0, pair.streams[0]);
       void* memory = nullptr;
       cudaMalloc(&memory, 1);
     }},
    {"bad leading dimension", [](Pair& pair, bool wrong) { pair.multiply(wrong ? 3 : 4); }},
    {"no workspace",
     [](Pair& pair, bool wrong) {
       if (wrong) cublasSetStream(pair.blas, pair.streams[0]);
       pair.multiply(4);
     }},
    {"out-of-bounds 8-byte write", [](Pair& pair, bool wrong) { pair.run_iota(pair.buffers[wrong ? 1 : 0], 1); }},
    {"out-of-bounds 8-byte write", [](Pair& pair, bool wrong) { pair.run_iota(pair.buffers[0], wrong ? 129 : 128); }},
    {"out-of-bounds 16-byte read",
     [](Pair& pair, bool wrong) { pair.sum_widely(pair.buffers[0] + (wrong ? 252 : 248)); }},
    {"misaligned 8-byte write", [](Pair& pair, bool wrong) { pair.run_iota(pair.buffers[0] + (wrong ? 1 : 2), 1); }},
    {"misaligned 16-byte read", [](Pair& pair, bool wrong) { pair.sum_widely(pair.buffers[0] + (wrong ? 2 : 4)); }},
    {"a race", [](Pair& pair, bool wrong) { pair.fill(wrong ? 0 : 1); }},
    {"a bad grid",
     [](Pair& pair, bool wrong) {
       pair.launch(cuda::SimpleBody<IotaKernel>{}, 0, cuda::kBlockThreads + (wrong ? 1 : 0));
     }},
    {"during a capture",
     [](Pair& pair, bool wrong) {
       pair.with_graph([&] { wrong ? cudaStreamQuery(pair.streams[0]) : cudaSetDevice(0); });
     }},
    {"during a capture",
     [](Pair& pair, bool wrong) {
       if (!wrong) pair.multiply(4);
       pair.with_graph([&] { pair.multiply(4); });
     }},
    {"instantiating a graph",
     [](Pair& pair, bool wrong) {
       pair.all_reduce(4, 4);
       if (!wrong) drain(0, pair.streams[0]);
       pair.with_graph([] {});
     }},
    {"may have been freed",
     [](Pair& pair, bool wrong) {
       pair.with_graph([] {},
                       [&](cudaGraphExec_t graph) {
                         if (wrong) cudaFree(pair.buffers[0]);
                         cudaGraphLaunch(graph, pair.streams[0]);
                       });
     }},
    {"a stream of another GPU",
     [](Pair& pair, bool wrong) { cudaMemsetAsync(pair.buffers[0], 0, 4, pair.streams[wrong ? 1 : 0]); }},
    {"no deadline",
     [](Pair& pair, bool wrong) {
       pair.iota(pair.buffers[0], 1);
       if (!wrong) drain(0, pair.streams[0]);
       cudaFree(pair.buffers[0]);
     }},
    {"would block",
     [](Pair& pair, bool wrong) {
       for (int i = 0; i < (wrong ? 1001 : 1000); ++i) pair.iota(pair.buffers[0], 1);
     }},
};

TEST_CASE("each misuse is refused, and its right form is not") {
  for (const Misuse& misuse : kMisuses) {
    for (const bool wrong : {false, true}) {
      INFO(misuse.complaint, ", wrong: ", wrong);
      Pair pair;
      misuse.act(pair, wrong);
      const std::vector<std::string> violations = stand_in::take_violations();
      REQUIRE(violations.size() == (wrong ? 1 : 0));
      if (wrong) CHECK_MESSAGE(violations[0].find(misuse.complaint) != std::string::npos, violations[0]);
    }
  }
}

TEST_CASE("work waits in its stream, and new memory holds rubbish") {
  const Pair pair;
  int32_t seen = 5;
  REQUIRE(cudaMemcpyAsync(&seen, pair.buffers[0], sizeof seen, cudaMemcpyDeviceToHost, pair.streams[0]) == cudaSuccess);
  CHECK(cudaStreamQuery(pair.streams[0]) == cudaErrorNotReady);
  CHECK(drain(1, pair.streams[1]));
  CHECK(seen == 5);
  CHECK(drain(0, pair.streams[0]));
  CHECK(seen == -1);
}

TEST_CASE("two streams of a GPU keep no order but that of events") {
  for (const bool waits : {false, true}) {
    const Pair pair;
    cudaStream_t second = nullptr;
    cudaEvent_t event = nullptr;
    cudaStreamCreateWithPriority(&second, cudaStreamNonBlocking, -1);
    cudaEventCreate(&event);
    cudaMemsetAsync(pair.buffers[0], 1, 4, pair.streams[0]);
    cudaEventRecord(event, pair.streams[0]);
    cudaMemsetAsync(pair.buffers[0], 2, 4, pair.streams[0]);
    if (waits) cudaStreamWaitEvent(second, event);
    cudaEventRecord(event, pair.streams[0]);  // the wait is for the earlier record
    cudaMemcpyAsync(pair.buffers[0] + 1, pair.buffers[0], 4, cudaMemcpyDeviceToDevice, second);
    REQUIRE(drain(0, second));
    uint8_t seen = 0;
    cudaMemcpyAsync(&seen, pair.buffers[0] + 1, 1, cudaMemcpyDeviceToHost, second);
    REQUIRE(drain(0, second));
    CHECK(seen == (waits ? 1 : 0xff));
    drain(0, pair.streams[0]);
    cudaEventDestroy(event);
    CHECK(stand_in::take_violations().empty());
  }
}

TEST_CASE("a product's order of summation depends on its operands' alignment") {
  const Pair pair;
  const std::array<float, 6> operands = {0x1p24F, 1, 1, 1, 1, 1};
  const float one = 1;
  const float zero = 0;
  std::set<float> sums;
  for (const int offset : {0, 4, 8}) {
    float* a = pair.buffers[0];
    float* sum = pair.buffers[0] + 64 + offset;
    float got = 0;
    cudaMemcpyAsync(a, operands.data(), sizeof operands, cudaMemcpyHostToDevice, pair.streams[0]);
    cublasGemmEx_64(pair.blas, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 3, &one, a, CUDA_R_32F, 1, a + 3, CUDA_R_32F, 3, &zero,
                    sum, CUDA_R_32F, 1, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    REQUIRE(drain(0, pair.streams[0]));
    cudaMemcpyAsync(&got, sum, sizeof got, cudaMemcpyDeviceToHost, pair.streams[0]);
    REQUIRE(drain(0, pair.streams[0]));
    sums.insert(got);
  }
  CHECK(sums == std::set<float>{0x1p24F, 0x1p24F + 2});
}

TEST_CASE("the host cannot read a device pointer") {
  const Pair pair;
  pair.iota(pair.buffers[0], 1);
  REQUIRE(drain(0, pair.streams[0]));
  // Linux reports that it cannot read the address, where reading it here would end the test.
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  CHECK(syscall(SYS_write, ends[1], ends.data(), 1) == 1);
  CHECK(syscall(SYS_write, ends[1], pair.buffers[0], 1) == -1);
  CHECK(errno == EFAULT);
  for (const int end : ends) close(end);
}

}  // namespace
}  // namespace spmdrun
