// Right programs on machines whose attention is wrong, or as coarse as ops/ir/kernels.h allows.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <numbers>
#include <string>
#include <utility>
#include <vector>

#include "interpreter/backends/cpu/cpu_backend.h"
#include "ops/ir/element.h"
#include "tests/common/programs.h"

namespace spmdrun::testing {
namespace {

// Runs in place of an attention kernel. `launch` runs the CPU's own to its end.
using Launch = std::function<void(const AttentionKernel&)>;
using Attend = std::function<void(AttentionKernel kernel, bool is_gradient, const Launch& launch)>;

class AttendingDevice : public Device {
 public:
  AttendingDevice(Device& inner, Attend attend) : inner_(inner), attend_(std::move(attend)) {}

  std::byte* allocate(size_t bytes) override { return inner_.allocate(bytes); }
  void release(std::byte* memory) noexcept override { inner_.release(memory); }
  void upload(std::byte* to, const std::byte* host, size_t bytes, Deadline deadline) override {
    inner_.upload(to, host, bytes, deadline);
  }
  void download(std::byte* host, const std::byte* from, size_t bytes, Deadline deadline) override {
    inner_.download(host, from, bytes, deadline);
  }
  void prepare(const FusedKernel& kernel, int64_t executions) override { inner_.prepare(kernel, executions); }
  void flush() override { inner_.flush(); }
  std::optional<FaultAt> synchronize(Deadline deadline) override { return inner_.synchronize(deadline); }
  void stamp(int slot) override { inner_.stamp(slot); }
  double stamped_seconds(int slot) override { return inner_.stamped_seconds(slot); }

  void launch(const Kernel& kernel, int instruction) override {
    const AttentionKernel* gradient = std::get_if<AttentionGradKernel>(&kernel);
    const AttentionKernel* attention = gradient != nullptr ? gradient : std::get_if<AttentionKernel>(&kernel);
    if (attention == nullptr) return inner_.launch(kernel, instruction);
    inner_.flush();
    attend_(*attention, gradient != nullptr, [&](const AttentionKernel& changed) {
      inner_.launch(gradient != nullptr ? Kernel(AttentionGradKernel{changed}) : Kernel(changed), instruction);
      inner_.flush();
    });
  }

 private:
  Device& inner_;
  Attend attend_;
};

class AttendingBackend : public Backend {
 public:
  AttendingBackend(const Mesh& mesh, const Attend& attend) : inner_(open_cpu_backend(mesh)) {
    for (int rank = 0; rank < mesh.ranks(); ++rank)
      devices_.push_back(std::make_unique<AttendingDevice>(inner_->device(rank), attend));
  }

  std::string name() const override { return inner_->name(); }
  std::string description() const override { return inner_->description(); }
  int workers() const override { return inner_->workers(); }
  bool uses_host_memory() const override { return true; }
  bool is_deterministic() const override { return true; }
  void prepare(std::span<const AxisSet> groups, int64_t largest, Deadline deadline) override {
    inner_->prepare(groups, largest, deadline);
  }
  Device& device(int rank) override { return *devices_[rank]; }
  Transport& transport() override { return inner_->transport(); }

 private:
  std::unique_ptr<Backend> inner_;
  std::vector<std::unique_ptr<Device>> devices_;
};

// One matrix of q, in the manner of FlashAttention: a running softmax over small tiles, exp2, weights that are rounded
// before each product, and a backward pass from the log-sum-exp.
template <class T>
class CoarseAttention {
 public:
  CoarseAttention(const AttentionKernel& kernel, int64_t head, int64_t member)
      : kernel_(kernel), problem_(*kernel.problem), head_(head), member_(member) {}

  // The result's row, and the row's log-sum-exp.
  T attend(int64_t i, std::vector<T>& out) const {
    constexpr int64_t kTile = 16;
    T top = -INFINITY;
    T total = 0;
    out.assign(problem_.value_depth, 0);
    for (int64_t first = 0; first < problem_.keys; first += kTile) {
      const int64_t end = std::min(first + kTile, problem_.keys);
      const T before = top;
      for (int64_t j = first; j < end; ++j) top = std::max(top, score(i, j));
      if (top == -INFINITY) continue;
      total *= exp_of(before - top);
      for (T& sum : out) sum *= exp_of(before - top);
      for (int64_t j = first; j < end; ++j) {
        const T weight = exp_of(score(i, j) - top);
        total += weight;
        for (int64_t e = 0; e < problem_.value_depth; ++e) out[e] += stored(weight) * at(kValue, j, e);
      }
    }
    for (T& sum : out) sum *= total > 0 ? 1 / total : 0;
    return top + std::log(total);
  }

  void differentiate(int64_t i, std::vector<T>& dq, std::vector<T>& dk, std::vector<T>& dv) const {
    std::vector<T> out;
    const T log_total = attend(i, out);
    T mean = 0;
    for (int64_t e = 0; e < problem_.value_depth; ++e) mean += out[e] * at(kOutputGradient, i, e);
    dq.assign(problem_.depth, 0);
    for (int64_t j = 0; j < problem_.keys; ++j) {
      if (score(i, j) == -INFINITY) continue;
      const T weight = exp_of(score(i, j) - log_total);
      T of_weight = 0;
      for (int64_t e = 0; e < problem_.value_depth; ++e) {
        of_weight += at(kOutputGradient, i, e) * at(kValue, j, e);
        dv[j * problem_.value_depth + e] += stored(weight) * at(kOutputGradient, i, e);
      }
      const T of_product = stored(weight * (of_weight - mean) * static_cast<T>(problem_.options.scale));
      for (int64_t d = 0; d < problem_.depth; ++d) {
        dq[d] += of_product * at(kKey, j, d);
        dk[j * problem_.depth + d] += of_product * at(kQuery, i, d);
      }
    }
  }

  void store(int output, int64_t first_row, int64_t width, const std::vector<T>& rows) const {
    const AttentionProblem::Tensor& tensor = problem_.outputs[output];
    for (int64_t n = 0; n < std::ssize(rows); ++n) {
      const int64_t place = problem_.offset(tensor, head_, member_) + (first_row + n / width) * tensor.row_stride;
      store_element(problem_.dtype, kernel_.outputs[output], place + n % width, rows[n]);
    }
  }

 private:
  using enum AttentionProblem::Input;

  static T exp_of(T x) { return std::exp2(x * std::numbers::log2e_v<T>); }
  T stored(T x) const { return as_stored(problem_.dtype, x); }
  T at(AttentionProblem::Input input, int64_t row, int64_t column) const {
    const AttentionProblem::Tensor& tensor = problem_.inputs[input];
    return load_element<T>(input == kMask ? problem_.mask_dtype : problem_.dtype, kernel_.inputs[input],
                           problem_.offset(tensor, head_, member_) + row * tensor.row_stride +
                               column * (input == kMask ? problem_.mask_column_stride : 1));
  }
  T score(int64_t i, int64_t j) const {
    const bool has_bools = problem_.has_mask && problem_.mask_dtype == DType::kBool;
    if ((problem_.options.is_causal && j > i) || (has_bools && at(kMask, i, j) == 0)) return -INFINITY;
    T product = 0;
    for (int64_t d = problem_.depth; d-- > 0;) product += at(kQuery, i, d) * at(kKey, j, d);
    return product * static_cast<T>(problem_.options.scale) + (problem_.has_mask && !has_bools ? at(kMask, i, j) : 0);
  }

  const AttentionKernel& kernel_;
  const AttentionProblem& problem_;
  int64_t head_;
  int64_t member_;
};

template <class T>
void attend_coarsely(const AttentionKernel& kernel, bool is_gradient) {
  const AttentionProblem& problem = *kernel.problem;
  for (int64_t head = 0; head < problem.heads(); ++head) {
    std::vector<T> row;
    std::vector<T> dk(problem.keys * problem.depth);
    std::vector<T> dv(problem.keys * problem.value_depth);
    for (int64_t member = 0; member < problem.group(); ++member) {
      const CoarseAttention<T> matrix(kernel, head, member);
      for (int64_t i = 0; i < problem.queries; ++i) {
        if (is_gradient) {
          matrix.differentiate(i, row, dk, dv);
        } else {
          matrix.attend(i, row);
        }
        matrix.store(0, i, std::ssize(row), row);
      }
      if (!is_gradient) continue;
      matrix.store(AttentionProblem::kKey, 0, problem.depth, dk);
      matrix.store(AttentionProblem::kValue, 0, problem.value_depth, dv);
    }
  }
}

constexpr int kLineOfAttention = 10;

Report run_attention(const std::string& dtype, const std::string& call, const Attend& attend, int length = 72) {
  RunOptions options;
  options.open_backend = [&](const Mesh& mesh) { return std::make_unique<AttendingBackend>(mesh, attend); };
  return run_text("mesh: 2\ndtype: " + dtype + "\nparams: {S: " + std::to_string(length) + R"(}
inputs:
  q: {shape: [4, S, 8], placement: sharded(0)}
  k: {shape: [2, S, 8], placement: sharded(0)}
  v: {shape: [2, S, 6], placement: sharded(0)}
  m: {shape: [S, S], placement: replicated}
steps:
  - y: )" + call + R"(
  - dq, dk, dv: grad(sum(sin(y)), q, k, v)
outputs: [y, dq, dk, dv]
)",
                  options);
}

TEST_CASE("attention raises no alarm on a machine that rounds wherever it may") {
  const Attend coarse = [](const AttentionKernel& kernel, bool is_gradient, const Launch& /*launch*/) {
    (kernel.problem->dtype == DType::kF64 ? attend_coarsely<double> : attend_coarsely<float>)(kernel, is_gradient);
  };
  for (const std::string dtype : {"f64", "f32", "bf16", "f16"}) {
    for (const char* call : {"attention(q, k, v, causal=true)", "attention(q, k, v + 1, mask=m > 1.5, scale=1)",
                             "attention(q, k, v, mask=where(m > -1, cast(arange(S) + 100, like=m), 0))"}) {
      const Report report = run_attention(dtype, call, coarse, 36);
      INFO(std::string(call), " in ", dtype, "\n", text_of(report));
      CHECK(verdict_of(report) == "verified");
    }
  }
}

TEST_CASE("a dropped tile, a wrong mask, a wrong scale and a wrong element of attention are each caught") {
  using Spoil = std::function<void(AttentionKernel kernel, const Launch& launch)>;
  const auto with = [](void (*change)(AttentionProblem&)) -> Spoil {
    return [change](AttentionKernel kernel, const Launch& launch) {
      // The first launch fills every output.
      launch(kernel);
      auto problem = std::make_shared<AttentionProblem>(*kernel.problem);
      change(*problem);
      kernel.problem = problem;
      launch(kernel);
    };
  };
  // It adds a quarter to the first element of a late row.
  const auto wrong_element = [](int output) -> Spoil {
    return [output](const AttentionKernel& kernel, const Launch& launch) {
      launch(kernel);
      const int last = kernel.outputs[output] != nullptr ? output : 0;
      const int64_t place = 60 * kernel.problem->outputs[last].row_stride;
      const DType dtype = kernel.problem->dtype;
      store_element(dtype, kernel.outputs[last], place,
                    load_element<double>(dtype, kernel.outputs[last], place) + 0.25);
    };
  };
  const std::map<std::string, Spoil> flaws = {
      {"the last tile of keys", with([](AttentionProblem& problem) { problem.keys = 64; })},
      {"not causal", with([](AttentionProblem& problem) { problem.options.is_causal = false; })},
      {"the mask's first row",
       with([](AttentionProblem& problem) { problem.inputs[AttentionProblem::kMask].row_stride = 0; })},
      {"the scale", with([](AttentionProblem& problem) { problem.options.scale *= 1.05; })},
      {"the first result", wrong_element(0)},
      {"the second result", wrong_element(1)},
      {"the third result", wrong_element(2)}};
  for (const std::string dtype : {"f64", "f32", "bf16", "f16"}) {
    for (const auto& flaw : flaws) {
      for (const bool in_gradient : {false, true}) {
        const Report report = run_attention(dtype, "attention(q, k, v, causal=true, mask=m > -1)",
                                            [&](const AttentionKernel& kernel, bool is_gradient, const Launch& launch) {
                                              if (is_gradient == in_gradient) return flaw.second(kernel, launch);
                                              launch(kernel);
                                            });
        INFO(flaw.first, " in ", dtype, "\n", text_of(report));
        REQUIRE(codes_of(report) == std::vector<std::string>{"miscomputed"});
        CHECK(report.sources.position(report.diagnostics[0].span).line == kLineOfAttention);
        CHECK((report.diagnostics[0].message.find("backward") != std::string::npos) == in_gradient);
      }
    }
  }
}

TEST_CASE("a NaN that attention's finite operands do not explain is the machine's fault") {
  const Report report =
      run_attention("bf16", "attention(q, k, v)", [](const AttentionKernel& kernel, bool, const Launch& launch) {
        launch(kernel);
        store_element(DType::kBF16, kernel.outputs[0], 0, double{NAN});
      });
  CHECK(codes_of(report) == std::vector<std::string>{"miscomputed"});
}

}  // namespace
}  // namespace spmdrun::testing
