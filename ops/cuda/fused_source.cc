#include "ops/cuda/fused_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <span>

#include "ops/cuda/row_order.h"
#include "ops/ir/arithmetic.h"

namespace spmdrun::cuda {
namespace {

using FusedNode = FusedComputation::Node;
using FusedTensor = FusedComputation::Tensor;

constexpr int kWidestAccess = 16;         // bytes
constexpr int kStaticSharedBytes = 1024;  // for reduce_across_row()
// A thread of a smaller kernel takes one pack, so that there are threads for the whole GPU.
constexpr int64_t kMinElementsForSeveralPacks = int64_t{1} << 18;
// Unrolling more than this many nodes, counted once for each element of a thread, takes NVRTC seconds.
constexpr int64_t kMaxUnrolledNodes = 2048;

// The registers in which a thread may keep its part of a row. A block has 65,536, and a thread at most 255.
int register_budget(int block_threads) { return std::min(65536 / block_threads, 255) - 24; }

std::string_view value_type(DType type) {
  if (!is_float(type)) return "int64_t";
  return type == DType::kF64 ? "double" : "float";
}

std::string constant(DType type) { return fmt::format("DType({})", static_cast<int>(type)); }
std::string constant(ElementwiseOp formula) { return fmt::format("ElementwiseOp({})", static_cast<int>(formula)); }

std::string identity_text(const FusedNode& node) {
  if (!is_float(node.dtype)) {
    return fmt::format("int64_t({:#x}UL)", static_cast<uint64_t>(identity_of<int64_t>(node.op, node.dtype)));
  }
  return fmt::format("{}(same_bits<float>({:#x}U))", value_type(node.dtype),
                     same_bits<uint32_t>(identity_of<float>(node.op, node.dtype)));
}

// Square roots are rounded correctly, and so are the same in every version.
bool calls_maths_library(const FusedNode& node) {
  using enum ElementwiseOp;
  if (node.kind != FusedNode::kElementwise || !is_float(node.arithmetic)) return false;
  return node.formula == kPow || (is_function(node.formula) && node.formula != kSqrt && node.formula != kRsqrt);
}

// Where a tensor has the element that is `index` in row-major order, among the dimensions of `shape`.
std::string offset_text(const FusedTensor& tensor, std::span<const int64_t> shape, std::string_view index) {
  std::string text = "Index(0)";
  int64_t inner = 1;
  for (auto d = std::ssize(shape) - 1; d >= 0;) {
    const int64_t stride = tensor.strides[d];
    int64_t size = shape[d];
    for (--d; d >= 0 && tensor.strides[d] == stride * size; --d) size *= shape[d];
    if (stride != 0) {
      text += fmt::format(" + {} / Index({}){} * Index({})", index, inner,
                          d >= 0 ? fmt::format(" % Index({})", size) : "", stride);
    }
    inner *= size;
  }
  return text;
}

// A kernel makes a pass over its elements for each round of reductions, and a last one that stores. So an output never
// overwrites an input that has yet to be read. Between passes, values stay in registers if they fit. Otherwise each
// pass computes again what it needs, from inputs that stay in shared memory as far as that goes.
class SourceWriter {
 public:
  SourceWriter(const FusedComputation& computation, bool wide, int shared_bytes)
      : computation_(computation), nodes_(computation.nodes), length_(computation.shape.back()), wide_(wide) {
    for (const FusedNode& node : nodes_) {
      int stage = 0;
      for (const int operand : node.operands) stage = operand < 0 ? stage : std::max(stage, stages_[operand]);
      stages_.push_back(stage + (node.kind == FusedNode::kReduce ? 1 : 0));
      last_pass_ = std::max(last_pass_, stages_.back());
    }
    computation.reduces_rows ? divide_rows() : divide_elements();
    if (!keeps_values_ && threads_ == source_.grid.block_threads)
      divide_shared_memory(shared_bytes - kStaticSharedBytes);
  }

  FusedSource write() && {
    write_position();
    for (int pass = 0; pass <= last_pass_; ++pass) {
      write_row_values(pass);
      write_pass(pass);
    }
    write_row_stores();
    std::vector<std::string> parameters;
    for (const FusedTensor& input : computation_.inputs) {
      parameters.push_back(fmt::format("const void* in{}", source_.input_alignments.size()));
      source_.input_alignments.push_back(alignment_of(input));
    }
    for (const FusedTensor& output : computation_.outputs) {
      parameters.push_back(fmt::format("void* out{}", source_.output_alignments.size()));
      source_.output_alignments.push_back(alignment_of(output));
    }
    for (size_t i = 0; i < source_.numbers.size(); ++i) {
      parameters.push_back(fmt::format("{} number{}", value_type(source_.numbers[i].arithmetic), i));
    }
    source_.uses_maths_library = std::ranges::any_of(nodes_, calls_maths_library);
    source_.text = fmt::format(
        "#include \"ops/cuda/nvrtc_prelude.cuh\"\n#include \"ops/cuda/packs.cuh\"\n#include "
        "\"ops/cuda/row_reduce.cuh\"\n"
        "using namespace spmdrun;\nusing namespace spmdrun::cuda;\nusing Index = {};\n"
        "extern \"C\" __global__ void __launch_bounds__({}) {}({}) {{\n{}}}\n",
        fits_32_bits() ? "uint32_t" : "int64_t", source_.grid.block_threads, kGeneratedKernelName,
        fmt::join(parameters, ", "), body_);
    return std::move(source_);
  }

 private:
  int node_count() const { return static_cast<int>(nodes_.size()); }
  bool is_full(int at) const { return at >= 0 && !nodes_[at].is_per_row && nodes_[at].kind != FusedNode::kNumber; }
  int64_t last_stride(const FusedTensor& tensor) const { return tensor.strides[computation_.shape.size() - 1]; }

  template <class Predicate>
  bool all_tensors(const Predicate& holds) const {
    return std::ranges::all_of(computation_.inputs, holds) && std::ranges::all_of(computation_.outputs, holds);
  }

  void divide_elements() {
    const auto divides_rows = [&](int pack) { return computation_.shape.size() == 1 || length_ % pack == 0; };
    const bool is_narrow = all_tensors([](const FusedTensor& tensor) { return byte_size(tensor.dtype) <= 2; });
    pack_ = is_narrow && divides_rows(8) ? 8 : divides_rows(4) ? 4 : 1;
    packs_ = computation_.elements() < kMinElementsForSeveralPacks ? 1 : pack_ == 1 ? 4 : 2;
    threads_ = kBlockThreads;
    source_.grid = {ceil_div(computation_.elements(), int64_t{threads_} * packs_ * pack_), threads_};
  }

  void divide_rows() {
    const RowThreads threads = row_threads(length_);
    pack_ = kRowPack;
    threads_ = threads.in_row;
    source_.grid = {threads.for_rows(computation_.elements() / length_) / threads.in_block, threads.in_block};
    packs_ = static_cast<int>(ceil_div(length_, int64_t{threads_} * pack_));
    const int64_t elements = int64_t{packs_} * pack_;
    if (elements * kept_bytes() / 4 > register_budget(threads.in_block) ||
        elements * node_count() > kMaxUnrolledNodes) {
      rounds_ = static_cast<int>(ceil_div(packs_, kRowPacksPerThread));
      packs_ = std::min(packs_, kRowPacksPerThread);
      keeps_values_ = false;
    }
  }

  void divide_shared_memory(int room) {
    std::vector<int> passes(nodes_.size());
    for (int pass = 0; pass <= last_pass_; ++pass) {
      const std::vector<bool> needed = needed_in(pass, kept_);
      for (int at = 0; at < node_count(); ++at) passes[at] += needed[at] && nodes_[at].kind == FusedNode::kLoad ? 1 : 0;
    }
    int for_round = 0;
    for (int at = 0; at < node_count(); ++at) {
      if (passes[at] < 2) continue;
      shared_loads_[at] = {for_round};
      for_round += threads_ * packs_ * pack_ * byte_size(nodes_[at].dtype);
    }
    shared_rounds_ = for_round == 0 ? 0 : std::clamp(room / for_round, 0, rounds_);
    source_.grid.shared_bytes = shared_rounds_ * for_round;
    if (shared_rounds_ == 0) shared_loads_.clear();
  }

  bool reduces_in(int at, int pass) const { return nodes_[at].kind == FusedNode::kReduce && stages_[at] == pass + 1; }

  // The nodes with a value for each element that a pass reads, given those that earlier passes have left.
  std::vector<bool> needed_in(int pass, const std::vector<bool>& kept) const {
    std::vector<bool> needed(nodes_.size());
    for (int at = node_count() - 1; at >= 0; --at) {
      if (pass == last_pass_ && is_full(at) && nodes_[at].output >= 0) needed[at] = true;
      if (!reduces_in(at, pass) && (!needed[at] || kept[at])) continue;
      for (const int operand : nodes_[at].operands) {
        if (is_full(operand)) needed[operand] = true;
      }
    }
    return needed;
  }

  // The most that has to be kept of an element, from one pass for a later one.
  int kept_bytes() const {
    std::vector<bool> kept(nodes_.size());
    std::vector<int> made_in(nodes_.size());
    std::vector<int> bytes_after(last_pass_ + 1);
    for (int pass = 0; pass <= last_pass_; ++pass) {
      const std::vector<bool> needed = needed_in(pass, kept);
      for (int at = 0; at < node_count(); ++at) {
        if (!needed[at]) continue;
        const DType type = nodes_[at].dtype;
        const bool is_as_stored = nodes_[at].kind == FusedNode::kLoad || !is_half(type);
        for (int earlier = made_in[at]; kept[at] && earlier < pass; ++earlier) {
          bytes_after[earlier] += is_as_stored ? std::max(byte_size(type), 2) : 4;
        }
        kept[at] = true;
        made_in[at] = pass;
      }
    }
    return std::ranges::max(bytes_after);
  }

  bool fits_32_bits() const {
    const auto fits = [&](const FusedTensor& tensor) {
      int64_t extent = 1;
      for (size_t d = 0; d < computation_.shape.size(); ++d) {
        if (tensor.strides[d] < 0) return false;
        extent += (computation_.shape[d] - 1) * tensor.strides[d];
      }
      return extent <= INT32_MAX;
    };
    return computation_.elements() <= INT32_MAX && all_tensors(fits);
  }

  bool is_wide(const FusedTensor& tensor) const {
    const std::span outer = std::span(tensor.strides).first(computation_.shape.size() - 1);
    return wide_ && pack_ > 1 && last_stride(tensor) == 1 &&
           std::ranges::all_of(outer, [&](int64_t stride) { return stride % pack_ == 0; });
  }

  int alignment_of(const FusedTensor& tensor) const {
    return is_wide(tensor) ? std::min(pack_ * byte_size(tensor.dtype), kWidestAccess) : 1;
  }

  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    fmt::format_to(std::back_inserter(body_), format, std::forward<Arguments>(arguments)...);
    body_ += '\n';
  }

  std::string row_offset(const FusedTensor& tensor) const {
    return offset_text(tensor, std::span(computation_.shape).first(computation_.shape.size() - 1), "row");
  }

  // The call of load_pack() or store_pack() for the current pack, up to its last common argument.
  std::string access_text(const FusedTensor& tensor, std::string_view name, int index) const {
    const std::string offset = computation_.reduces_rows
                                   ? fmt::format("{} + first * Index({})", row_offset(tensor), last_stride(tensor))
                                   : offset_text(tensor, computation_.shape, "first");
    return fmt::format("<{}, {}, {}>({}{}, {}, Index({}), valid", constant(tensor.dtype), pack_, is_wide(tensor), name,
                       index, offset, last_stride(tensor));
  }

  // Likewise, for a load's copy in shared memory.
  std::string shared_text(int at) const {
    return fmt::format("<{0}, {1}, true>(shared + {2}, first, Index(1), {1}", constant(nodes_[at].dtype), pack_,
                       shared_loads_.at(at).offset * shared_rounds_);
  }

  // A node's value for the current element, in `arithmetic`.
  std::string value_text(int at, DType arithmetic) {
    const FusedNode& node = nodes_[at];
    const std::string_view type = value_type(arithmetic);
    if (node.kind == FusedNode::kNumber) {
      std::vector<FusedSource::Number>& numbers = source_.numbers;
      const auto is_it = [&](const auto& one) { return one.argument == node.argument && one.arithmetic == arithmetic; };
      const auto index = std::ranges::find_if(numbers, is_it) - numbers.begin();
      if (index == std::ssize(numbers)) numbers.push_back({node.argument, arithmetic});
      return fmt::format("number{}", index);
    }
    if (is_full(at) && node.kind == FusedNode::kLoad) {
      return fmt::format("load_as<{}, {}>(v{}[p].at, i)", type, constant(node.dtype), at);
    }
    return fmt::format("convert<{}>(v{}{})", type, at, is_full(at) ? "[p][i]" : "");
  }

  static std::string rounded_text(DType type, const std::string& value) {
    return fmt::format("rounded_to<{}, {}>({})", value_type(type), constant(type), value);
  }

  std::string formula_text(const FusedNode& node) {
    std::string call = fmt::format("apply<{}>({}", value_type(node.arithmetic), constant(node.formula));
    for (int i = 0; i < operand_count(node.formula); ++i) call += ", " + value_text(node.operands[i], node.arithmetic);
    return rounded_text(node.dtype, call + ")");
  }

  void write_position() {
    if (!computation_.reduces_rows) return;
    if (shared_rounds_ > 0) line("extern __shared__ __align__(16) uint8_t shared[];");
    line("const int lane = threadIdx.x % {};", threads_);
    line("const Index row = Index(blockIdx.x) * {} + threadIdx.x / {};", source_.grid.block_threads / threads_,
         threads_);
    line("if (row >= Index({})) return;", computation_.elements() / length_);
  }

  void write_row_values(int stage) {
    for (int at = 0; at < node_count(); ++at) {
      const FusedNode& node = nodes_[at];
      if (is_full(at) || node.kind == FusedNode::kNumber || stages_[at] != stage) continue;
      std::string value;
      if (node.kind == FusedNode::kLoad) {
        value = fmt::format("load_as<{}, {}>(in{}, {})", value_type(node.dtype), constant(node.dtype), node.argument,
                            row_offset(computation_.inputs[node.argument]));
      } else if (node.kind == FusedNode::kReduce) {
        value = rounded_text(
            node.dtype, fmt::format("reduce_across_row({}, total{}, {})", constant(formula_of(node.op)), at, threads_));
      } else {
        value = formula_text(node);
      }
      line("const {} v{} = {};", value_type(node.dtype), at, value);
    }
  }

  // Opens a loop in which `first` is the number of a pack's first element, and `valid` of its elements exist.
  void open_pack_loop() {
    line("#pragma unroll\nfor (int p = 0; p < {}; ++p) {{", packs_);
    const bool has_rows = computation_.reduces_rows;
    const int64_t end = has_rows ? length_ : computation_.elements();
    line("const Index first = ((Index({}) * {} + p) * {} + {}) * {};",
         !has_rows       ? "blockIdx.x"
         : keeps_values_ ? "0"
                         : "round",
         packs_, threads_, has_rows ? "lane" : "threadIdx.x", pack_);
    if (end % (int64_t{packs_} * threads_ * pack_) == 0) {
      line("const int valid = {};", pack_);
    } else {
      const int64_t whole = end - end % pack_;
      line("const int valid = first < Index({0}) ? {1} : first == Index({0}) ? {2} : 0;", whole, pack_, end - whole);
    }
  }

  void write_pass(int pass) {
    std::vector<int> reductions;
    std::vector<int> stores;
    std::vector<int> loads;
    std::vector<int> formulas;
    const std::vector<bool> needed = needed_in(pass, kept_);
    for (int at = 0; at < node_count(); ++at) {
      if (reduces_in(at, pass)) reductions.push_back(at);
      if (pass == last_pass_ && is_full(at) && nodes_[at].output >= 0) stores.push_back(at);
      if (!needed[at] || kept_[at]) continue;
      (nodes_[at].kind == FusedNode::kLoad ? loads : formulas).push_back(at);
      kept_[at] = keeps_values_;
    }
    for (const int at : reductions)
      line("{} total{} = {};", value_type(nodes_[at].dtype), at, identity_text(nodes_[at]));
    if (!keeps_values_) line("#pragma unroll 1\nfor (int round = 0; round < {}; ++round) {{", rounds_);
    write_loads(loads);
    write_arithmetic(formulas, reductions, stores);
    if (!keeps_values_) line("}}");
  }

  // They all start before any is used. The compiler would not move one above a store, which may be to the same tensor.
  void write_loads(const std::vector<int>& loads) {
    for (const int at : loads) line("Pack<{}, {}> v{}[{}];", constant(nodes_[at].dtype), pack_, at, packs_);
    open_pack_loop();
    for (const int at : loads) {
      const int input = nodes_[at].argument;
      const std::string load =
          fmt::format("v{}[p] = load_pack{});", at, access_text(computation_.inputs[input], "in", input));
      const auto shared = shared_loads_.find(at);
      if (shared == shared_loads_.end() || !shared->second.is_there) {
        line("{}", load);
      } else {
        line("if (round < {}) v{}[p] = load_pack{}); else {}", shared_rounds_, at, shared_text(at), load);
      }
    }
    line("}}");
    // A thread reads back only what it wrote itself, so it waits for no other.
    const auto is_new = [&](int at) { return shared_loads_.contains(at) && !shared_loads_.at(at).is_there; };
    if (std::ranges::none_of(loads, is_new)) return;
    open_pack_loop();
    for (const int at : loads) {
      if (!is_new(at)) continue;
      line("if (round < {}) store_pack{}, v{}[p]);", shared_rounds_, shared_text(at), at);
      shared_loads_.at(at).is_there = true;
    }
    line("}}");
  }

  void write_arithmetic(const std::vector<int>& formulas, const std::vector<int>& reductions,
                        const std::vector<int>& stores) {
    for (const int at : formulas) line("{} v{}[{}][{}];", value_type(nodes_[at].dtype), at, packs_, pack_);
    open_pack_loop();
    for (const int at : reductions)
      line("{} part{} = {};", value_type(nodes_[at].dtype), at, identity_text(nodes_[at]));
    for (const int at : stores) line("Pack<{}, {}> result{};", constant(nodes_[at].dtype), pack_, at);
    line("#pragma unroll\nfor (int i = 0; i < {}; ++i) {{", pack_);
    for (const int at : formulas) line("v{}[p][i] = {};", at, formula_text(nodes_[at]));
    for (const int at : reductions) {
      const FusedNode& node = nodes_[at];
      line("if (i < valid) part{0} = joined({1}, part{0}, {2});", at, constant(formula_of(node.op)),
           value_text(node.operands[0], arithmetic_type(node.dtype)));
    }
    for (const int at : stores) {
      const DType type = nodes_[at].dtype;
      line("store_rounded<{}>(result{}.at, i, {});", constant(type), at, value_text(at, arithmetic_type(type)));
    }
    line("}}");
    for (const int at : reductions) {
      line("total{0} = joined({1}, total{0}, part{0});", at, constant(formula_of(nodes_[at].op)));
    }
    for (const int at : stores) {
      const int output = nodes_[at].output;
      line("store_pack{}, result{});", access_text(computation_.outputs[output], "out", output), at);
    }
    line("}}");
  }

  void write_row_stores() {
    const auto loads_rows = [](const FusedNode& node) { return node.is_per_row && node.kind == FusedNode::kLoad; };
    const auto stores_rows = [](const FusedNode& node) { return node.is_per_row && node.output >= 0; };
    // An output may replace an input that every thread of the row reads.
    if (std::ranges::any_of(nodes_, loads_rows) && std::ranges::any_of(nodes_, stores_rows)) {
      line("synchronize_row({});", threads_);
    }
    for (int at = 0; at < node_count(); ++at) {
      const FusedNode& node = nodes_[at];
      if (!stores_rows(node)) continue;
      line("if (lane == 0) store_rounded<{}>(out{}, {}, v{});", constant(node.dtype), node.output,
           row_offset(computation_.outputs[node.output]), at);
    }
  }

  const FusedComputation& computation_;
  const std::vector<FusedNode>& nodes_;
  int64_t length_;  // of the last dimension
  bool wide_;
  std::vector<int> stages_;  // for each node, how many passes must end before it can be computed
  int last_pass_ = 0;

  int threads_ = 1;  // of a row, or else of a block
  int pack_ = 1;     // elements
  int packs_ = 1;    // that a thread holds at once
  int rounds_ = 1;   // in which a pass takes that many
  bool keeps_values_ = true;
  std::vector<bool> kept_ = std::vector<bool>(nodes_.size());

  struct SharedLoad {
    int offset = 0;  // in bytes, if shared memory held one round
    bool is_there = false;
  };
  std::map<int, SharedLoad> shared_loads_;  // by node
  int shared_rounds_ = 0;

  std::string body_;
  FusedSource source_;
};

}  // namespace

bool FusedSource::suits(const FusedKernel& kernel) const {
  const auto are_aligned = [](const std::vector<int>& alignments, const auto& pointers) {
    return std::equal(alignments.begin(), alignments.end(), pointers.begin(), [](int alignment, const void* data) {
      return reinterpret_cast<uintptr_t>(data) % alignment == 0;
    });
  };
  return are_aligned(input_alignments, kernel.inputs) && are_aligned(output_alignments, kernel.outputs);
}

GeneratedArguments FusedSource::arguments_for(const FusedKernel& kernel) const {
  GeneratedArguments arguments;
  for (size_t i = 0; i < input_alignments.size(); ++i) arguments.push_back(same_bits<uint64_t>(kernel.inputs[i]));
  for (size_t i = 0; i < output_alignments.size(); ++i) arguments.push_back(same_bits<uint64_t>(kernel.outputs[i]));
  for (const auto& [argument, arithmetic] : numbers) {
    const auto [real, integer] = kernel.numbers[argument];
    if (arithmetic == DType::kF32) {
      arguments.push_back(same_bits<uint32_t>(static_cast<float>(real)));
    } else {
      arguments.push_back(arithmetic == DType::kF64 ? same_bits<uint64_t>(real) : static_cast<uint64_t>(integer));
    }
  }
  return arguments;
}

FusedSource generate_source(const FusedComputation& computation, bool wide, int shared_bytes) {
  return SourceWriter(computation, wide, shared_bytes).write();
}

}  // namespace spmdrun::cuda
