// Mismatches that a wrong join of the inputs could explain: see doubts.h.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "interpreter/script/doubts.h"
#include "interpreter/script/summary.h"

namespace spmdrun::script {
namespace {

using cause::Relation;

constexpr const char* kImportMarks = "Marks come from `import spmdrun.torch as spmd`, and do nothing outside a check";

std::string mark_rows() {
  return fmt::format(
      "mark the batch where each rank has its own rows, as in x = spmd.input(x, \"sharded(0)\"), and likewise its "
      "labels. {}",
      kImportMarks);
}

std::string mark_weights() {
  return fmt::format(
      "mark the parameter once it is initialized: spmd.input(w, \"sharded(0)\") with the dimension that is sharded, or "
      "spmd.input(w, join=f), where f makes the whole weight from a list of the ranks' shards. {}",
      kImportMarks);
}

class MismatchDoubter {
 public:
  MismatchDoubter(const Dataflow& dataflow, const Mismatch& mismatch, SourceMap& sources)
      : dataflow_(dataflow),
        one_device_(dataflow.runs().one_device),
        mismatch_(mismatch),
        values_(mismatch.recording.values),
        sources_(sources) {}

  std::optional<Diagnostic> run() {
    std::optional<Diagnostic> doubt = fixed_world_size();
    if (doubt || mismatch_.node == kNone) return doubt;
    ancestors_ = dataflow_.ancestors(mismatch_.node, [](int) { return true; });
    std::ranges::reverse(ancestors_);
    // Copies of a weight that differ from each other are wrong wherever they came from.
    if (mismatch_.compared.role == Value::kInitial && mismatch_.compared.replicas_differ) return initial_weights();
    find_confirmed();
    for (const auto test :
         {&MismatchDoubter::input_of_another_step, &MismatchDoubter::unknown_input, &MismatchDoubter::own_input,
          &MismatchDoubter::initial_weights, &MismatchDoubter::guess, &MismatchDoubter::unjoined_rows,
          &MismatchDoubter::own_augmentation, &MismatchDoubter::fixed_batch_size, &MismatchDoubter::concatenation,
          &MismatchDoubter::equal_data_with_own_masks}) {
      if (!doubt) doubt = (this->*test)();
    }
    return doubt;
  }

 private:
  const Value& value(int node) const { return dataflow_.value(node); }
  const Relation& relation(int node) const { return values_[node].relation; }
  bool is_related(int node) const { return relation(node).kind >= Relation::kRearranged; }
  bool is_joined_as(int node, Join::Kind kind) const {
    return dataflow_.join(node) && dataflow_.join(node)->kind == kind;
  }
  int64_t elements(int node) const { return element_count(value(node).tensor.value_or(StoredTensor()).shape); }

  // The first value on the trail that relates to nothing. The trail itself may start at one that only explains it.
  int cause() const {
    if (!mismatch_.trail) return mismatch_.node;
    const auto lost =
        std::ranges::find(mismatch_.trail->path, Relation::kNone, [&](int at) { return relation(at).kind; });
    return lost == mismatch_.trail->path.end() || mismatch_.trail->kind == cause::Trail::kScaled
               ? mismatch_.trail->cause()
               : *lost;
  }
  bool is_lost() const { return mismatch_.trail && relation(cause()).kind <= Relation::kSomeBlocks; }

  template <class Test>
  std::optional<int> first_of(const std::vector<int>& nodes, const Test& test) const {
    const auto found = std::ranges::find_if(nodes, test);
    return found == nodes.end() ? std::nullopt : std::optional(*found);
  }

  Diagnostic doubt(ErrorCode code, Span span, const std::string& reason, std::string help) const {
    const Comparison& comparison = mismatch_.compared.comparison;
    return {code,
            fmt::format("{}, so it is not known why {} differs from the single-device result", reason, comparison.name),
            span, std::move(help)};
  }

  // An input was joined rightly if it matches one device's, or if real numbers that are made from it do.
  void find_confirmed() {
    std::vector<bool> leads_to_related(values_.size());
    is_confirmed_.resize(values_.size());
    for (size_t at = values_.size(); at-- > 0;) {
      const auto node = static_cast<int>(at);
      is_confirmed_[at] = is_related(node) || leads_to_related[at];
      const bool is_evidence = relation(node).kind >= Relation::kAllBlocks && relation(node).kind != Relation::kZero &&
                               !relation(node).is_constant && is_float(values_[at].dtype) && value(node).is_trained;
      if (!is_evidence && !leads_to_related[at]) continue;
      for (const int operand : values_[at].operands) leads_to_related[operand] = true;
    }
  }

  std::optional<Diagnostic> fixed_world_size() const {
    const auto& fixed = one_device_.fixed_world_size;
    if (!fixed) return std::nullopt;
    return doubt(ErrorCode::kRunsDiffer, sources_.span(one_device_, fixed->site),
                 fmt::format("the script assumes a world size of {} even on one device", fixed->size),
                 "take the number of ranks from dist.get_world_size() or from the variable WORLD_SIZE");
  }

  // This goes by no dataflow, since random offsets into the data pass through Python.
  std::optional<Diagnostic> input_of_another_step() const {
    std::map<std::string_view, int> steps;
    for (const ProcessRecording& rank : dataflow_.runs().ranks) {
      for (const Value& each : rank.values) {
        if (each.origin != Value::kComputed) steps.try_emplace(each.key, each.step);
      }
    }
    for (const Value& own : one_device_.values) {
      if (!own.join || own.join->initializes || own.step > value(mismatch_.node).step) continue;
      const auto theirs = steps.find(own.key);
      if (theirs == steps.end() || theirs->second == own.step) continue;
      return doubt(ErrorCode::kRunsDiffer, sources_.span(one_device_, own.site),
                   "in each step, the single-device run reaches this line a different number of times than a rank does",
                   "the single-device run gets the ranks' tensors joined into one. For the check, keep the number of "
                   "micro-batches the same at every world size. In a pipeline, turn dropout off");
    }
    return std::nullopt;
  }

  std::vector<int> one_device_ancestors() const {
    std::vector<int> found;
    const int last = mismatch_.compared.on_one_device;
    std::vector<bool> is_reached(last + 1);
    for (int at = last; at >= 0; --at) {
      if (at != last && !is_reached[at]) continue;
      for (const int operand : one_device_.values[at].operands) is_reached[operand] = true;
      if (one_device_.values[at].origin != Value::kComputed) found.push_back(at);
    }
    return found;
  }

  // The two runs may get the same data on different lines.
  bool have_same_values(int node, int on_one_device) const {
    if (value(node).origin == Value::kComputed || one_device_.values[on_one_device].origin == Value::kComputed)
      return false;
    const LocalTensor whole = one_device_.load(on_one_device);
    if (!whole.cells || whole.cells->empty()) return false;
    const std::vector<LocalTensor> parts = dataflow_.load(node);
    return std::ranges::any_of(parts, [&](const LocalTensor& part) { return cause::are_close(part, whole); }) ||
           cause::relate(dataflow_.mesh(), parts, whole, cause::Extremes::kNotTaken).kind >= Relation::kRearranged;
  }

  Diagnostic unknown_data(Span span, const std::string& reason, bool is_weight) const {
    return doubt(ErrorCode::kUnknownData, span, reason, is_weight ? mark_weights() : mark_rows());
  }

  std::optional<Diagnostic> unknown_input() const {
    const std::vector<int> wholes = one_device_ancestors();
    const std::optional<int> node = first_of(ancestors_, [&](int at) {
      if (value(at).origin == Value::kComputed) return false;
      if (value(at).origin == Value::kBatch ? relation(at).kind >= Relation::kInterleaved : is_confirmed_[at])
        return false;
      if (dataflow_.join(at) != nullptr && !is_joined_as(at, Join::kOwn) && !is_joined_as(at, Join::kCollated))
        return false;
      // A single number is most often a count or a loss that went through Python.
      if (value(at).origin == Value::kExternal && elements(at) <= 1) return false;
      return dataflow_.nodes()[at].on_one_device != kNone ||
             std::ranges::none_of(wholes, [&](int whole) { return have_same_values(at, whole); });
    });
    if (!node) return std::nullopt;
    const Value::Origin origin = value(*node).origin;
    const char* reason = origin == Value::kExternal
                             ? "this data comes from outside PyTorch, and nothing says how to join the ranks' tensors "
                               "into one for the single-device run"
                             : "the single-device run has no tensor here that corresponds to the ranks' tensors";
    return unknown_data(values_[*node].span, reason, mismatch_.compared.role == Value::kInitial);
  }

  std::optional<Diagnostic> own_input() const {
    std::vector<int> node_of(one_device_.values.size(), kNone);
    for (const int node : ancestors_) {
      if (const int at = dataflow_.nodes()[node].on_one_device; at != kNone) node_of[at] = node;
    }
    for (const int at : one_device_ancestors()) {
      const Value& own = one_device_.values[at];
      if (!own.join || own.join->kind != Join::kOwn || node_of[at] != kNone) continue;
      if (std::ranges::any_of(ancestors_, [&](int node) { return have_same_values(node, at); })) continue;
      if (own.join->initializes && mismatch_.compared.role != Value::kInitial) continue;
      return unknown_data(sources_.span(one_device_, own.site),
                          "the single-device run gets a tensor here that no rank has", own.join->initializes);
    }
    return std::nullopt;
  }

  std::optional<Diagnostic> initial_weights() const {
    if (mismatch_.compared.role != Value::kInitial) return std::nullopt;
    if (mismatch_.compared.replicas_differ && dataflow_.exchanges_activations()) {
      return doubt(ErrorCode::kRunsDiffer, values_[ancestors_[0]].span,
                   "each rank has weights of its own here, as a pipeline's stage or an expert does, and the "
                   "single-device run has only one rank's weights",
                   "give the model the same layers at every world size, or give a reference. If the ranks should start "
                   "from the same weights, broadcast them");
    }
    const std::optional<int> node = first_of(ancestors_, [&](int at) {
      return is_joined_as(at, Join::kConcatenated) || is_joined_as(at, Join::kGuessed) ||
             (is_joined_as(at, Join::kFirst) && !mismatch_.compared.replicas_differ);
    });
    if (!node || (mismatch_.compared.replicas_differ && !is_joined_as(*node, Join::kGuessed))) return std::nullopt;
    return joined_wrongly(*node, mark_weights());
  }

  Diagnostic joined_wrongly(int node, std::string help) const {
    const Join* join = dataflow_.join(node);
    Diagnostic error = doubt(ErrorCode::kGuessedJoin, values_[node].span,
                             "spmdrun had to guess how to join the ranks' tensors here", std::move(help));
    if (join != nullptr) error.why = "the single-device run got " + join_text(*join, dataflow_.mesh().ranks());
    if (cause() != mismatch_.node) error.causes.push_back({values_[cause()].span, "the two runs first differ here"});
    return error;
  }

  // The dimension is confirmed as that of the rows if it gets as far as the loss, the backward pass or a collective.
  std::optional<Diagnostic> guess() const {
    const std::optional<int> node = first_of(ancestors_, [&](int at) { return is_joined_as(at, Join::kGuessed); });
    if (!node) return std::nullopt;
    const auto is_cut_wrongly = [&](int at) {
      return value(at).role == Value::kData && !is_related(at) && relation(at).kind != Relation::kUnknown &&
             !is_meant_to_be_local(at) && depends_on(at, Join::kGuessed);
    };
    if (!mismatch_.compared.shapes_differ && value(cause()).is_trained && !may_mix_rows(cause()) &&
        !first_of(ancestors_, is_cut_wrongly))
      return std::nullopt;
    return joined_wrongly(
        *node, fmt::format("say how to join the ranks' tensors for the single-device run, as in x = spmd.input(x, "
                           "\"sharded(1)\") or \"partial\", at the line where the batch is sliced from them. {}",
                           kImportMarks));
  }

  // As an operation along time does, if dimension 0 is not the batch. Of a matrix, no other dimension can be.
  bool may_mix_rows(int node) const {
    const Value& own = value(node);
    const auto has_other_dims = [&](int at) { return values_[at].ndim > 2; };
    if (!is_lost() || dataflow_.follows_backward_pass(node) || dataflow_.call(node) != nullptr) return false;
    if (values_[node].ndim == 0 || own.name.find("batch_norm") != std::string::npos) return false;
    const auto is_sharded = [&](int at) { return relation(at).parts != 0; };
    // Under no join can each rank use its own data with its own shard of a weight.
    const auto is_sharded_weight = [&](int at) { return is_sharded(at) && !depends_on(at, Join::kGuessed); };
    if (std::ranges::count_if(values_[node].operands, is_sharded) > 1 &&
        std::ranges::any_of(values_[node].operands, is_sharded_weight))
      return false;
    return std::ranges::any_of(values_[node].operands, [&](int at) {
      return is_sharded(at) && (own.reads_part || has_other_dims(node) || has_other_dims(at));
    });
  }

  bool depends_on(int node, Join::Kind kind) const {
    return std::ranges::any_of(dataflow_.ancestors(node, [](int) { return true; }),
                               [&](int at) { return is_joined_as(at, kind); });
  }

  // A local index is data too, but the operation that reads it has sharded weights.
  bool is_meant_to_be_local(int data) const {
    if (is_confirmed_[data] && !is_related(data)) return true;
    const std::optional<int> user =
        first_of(ancestors_, [&](int at) { return std::ranges::binary_search(values_[at].operands, data); });
    return !user || std::ranges::any_of(values_[*user].operands, [&](int operand) {
      return value(operand).role != Value::kData && (dataflow_.unequal_axes(operand) & relation(data).unequal) != 0 &&
             !value(operand).is_plumbing && !is_on_one_rank(operand);
    });
  }

  bool is_on_one_rank(int node) const {
    return std::ranges::count(dataflow_.nodes()[node].on_ranks, kNone) == dataflow_.mesh().ranks() - 1;
  }

  // Each rank has as many rows as one device, and other ones: `data[rank * 4 : rank * 4 + 4]`, or `x + rank`.
  std::optional<Diagnostic> unjoined_rows() const {
    const auto is_own_batch = [&](int at) {
      return !is_related(at) && relation(at).unequal != 0 && dataflow_.has_whole_shape(at);
    };
    std::optional<int> node = first_of(ancestors_, [&](int at) {
      return value(at).role == Value::kData && is_own_batch(at) && !is_meant_to_be_local(at) &&
             !depends_on(at, Join::kMarked);
    });
    const auto differs = [&](int operand) { return relation(operand).unequal != 0; };
    const Value& own = value(cause());
    if (!node && is_lost() && !own.is_trained && !own.reads_part && own.origin != Value::kMark &&
        is_own_batch(cause()) && is_float(values_[cause()].dtype) && dataflow_.call(cause()) == nullptr &&
        std::ranges::none_of(values_[cause()].operands, differs))
      node = cause();
    if (!node) return std::nullopt;
    return unknown_data(values_[*node].span,
                        "each rank has data of its own here, and the single-device run has only one rank's data",
                        /*is_weight=*/false);
  }

  std::optional<int> unrelated_data() const {
    return first_of(ancestors_, [&](int at) {
      return value(at).role == Value::kData && relation(at).kind != Relation::kUnknown && !is_related(at) &&
             !is_meant_to_be_local(at);
    });
  }

  // Each rank changes its rows by a random number from Python, or as such a number decides.
  std::optional<Diagnostic> own_augmentation() const {
    const auto is_unplaced = [&](int at) { return relation(at).kind < Relation::kInterleaved; };
    const std::optional<int> data = first_of(ancestors_, [&](int at) {
      return value(at).role == Value::kData && is_unplaced(at) && !is_meant_to_be_local(at) &&
             relation(at).unequal != 0;
    });
    if (!data || depends_on(*data, Join::kMarked)) return std::nullopt;
    const std::optional<int> node = first_of(dataflow_.ancestors(*data, is_unplaced), [&](int at) {
      const std::vector<int>& on_ranks = dataflow_.nodes()[at].on_ranks;
      for (size_t rank = 0; rank < on_ranks.size(); ++rank) {
        if (on_ranks[rank] == kNone || dataflow_.runs().ranks[rank].values[on_ranks[rank]].factor != value(at).factor)
          return value(at).origin == Value::kComputed && dataflow_.call(at) == nullptr;
      }
      return false;
    });
    if (!node) return std::nullopt;
    return unknown_data(values_[*node].span, "each rank changes its data in a different way here",
                        /*is_weight=*/false);
  }

  // `loss.sum() / batch_size` is a mean on a rank, and not on the longer batch that one device was given.
  std::optional<Diagnostic> fixed_batch_size() const {
    const std::optional<int> batch = first_of(ancestors_, [&](int at) {
      const Join* join = dataflow_.join(at);
      return join != nullptr && join->is_resized && values_[at].ndim > 0;
    });
    if (!batch || !mismatch_.compared.comparison.ratio || dataflow_.mesh().ranks() == 1) return std::nullopt;
    const auto rows = static_cast<double>(value(*batch).tensor.value_or(StoredTensor()).shape.at(0));
    for (const Value& own : one_device_.values) {
      const bool is_of_loss =
          own.is_trained && !own.is_backward && !own.is_plumbing && own.tensor && own.tensor->shape.empty();
      if (!is_of_loss || rows == 1 || std::fabs(own.factor * rows - 1) > 1e-12) continue;
      return doubt(
          ErrorCode::kGuessedJoin, sources_.span(one_device_, own.site),
          fmt::format(
              "the single-device run divides by one rank's {:g} rows here, although it was given the rows of all ranks",
              rows),
          "if this number is the batch size, take it from the tensor, as in len(x)");
    }
    return std::nullopt;
  }

  // A fused weight is not its shards end to end, and a dropout mask has to follow the order of its rows.
  std::optional<Diagnostic> concatenation() const {
    if (!mismatch_.trail || dataflow_.follows_backward_pass(cause())) return std::nullopt;
    // One device's micro-batches have other rows than the ranks', if they are cut from a batch that was joined.
    const std::optional<int> data = unrelated_data();
    const bool is_regrouped = data && value(*data).reads_part;
    const std::optional<int> mask = first_of(ancestors_, [&](int at) {
      return is_joined_as(at, Join::kConcatenated) && value(at).is_trained && !dataflow_.join(at)->initializes;
    });
    if (is_regrouped && mask)
      return joined_wrongly(*mask, "turn dropout off for the check, or take each micro-batch from the DataLoader");
    const std::vector<int> before = dataflow_.ancestors(cause(), [](int) { return true; });
    const std::optional<int> node = first_of(
        before, [&](int at) { return is_joined_as(at, Join::kConcatenated) && value(at).origin == Value::kDraw; });
    if (!node) return std::nullopt;
    const auto is_sharded = [&](int at) { return relation(at).parts != 0; };
    const auto is_reordered = [&](int at) { return is_sharded(at) && relation(at).kind < Relation::kPlaced; };
    const std::vector<int>& operands = values_[cause()].operands;
    const bool splits_shards = is_lost() && value(cause()).reads_part && std::ranges::any_of(operands, is_sharded);
    const bool is_weight = dataflow_.join(*node)->initializes;
    if (is_weight ? !splits_shards : !splits_shards && std::ranges::none_of(operands, is_reordered))
      return std::nullopt;
    return joined_wrongly(*node, is_weight ? mark_weights()
                                           : "give each rank one slice of consecutive rows, or turn dropout off for "
                                             "the check. If this is data, mark it with spmd.input(x, join=f)");
  }

  // With the same rows everywhere, only dropout tells the ranks apart, and one device has just one rank's masks.
  std::optional<Diagnostic> equal_data_with_own_masks() const {
    const std::optional<int> mask = first_of(ancestors_, [&](int at) {
      return is_joined_as(at, Join::kFirst) && !dataflow_.join(at)->initializes && !is_confirmed_[at];
    });
    const auto is_divided = [&](int at) {
      return value(at).is_trained && value(at).computes && !value(at).is_backward && !value(at).is_plumbing &&
             !value(at).writes_parameter && relation(at).kind != Relation::kUnknown && !dataflow_.has_whole_shape(at);
    };
    if (!mask || first_of(ancestors_, is_divided)) return std::nullopt;
    return equal_data(dataflow_, relation(*mask).unequal, sources_);
  }

  const Dataflow& dataflow_;
  const ProcessRecording& one_device_;
  const Mismatch& mismatch_;
  const std::vector<cause::RecordedValue>& values_;
  SourceMap& sources_;
  std::vector<int> ancestors_;  // of the wrong value, earliest first
  std::vector<bool> is_confirmed_;
};

}  // namespace

std::optional<Diagnostic> doubt_about_mismatch(const Dataflow& dataflow, const Mismatch& mismatch, SourceMap& sources) {
  return MismatchDoubter(dataflow, mismatch, sources).run();
}

}  // namespace spmdrun::script
