#include "interpreter/script/blame.h"

#include <fmt/core.h>

#include <algorithm>

namespace spmdrun::script {
namespace {

using cause::Relation;
using cause::Trail;

// The trail states what was measured. The help only says what to look at, in PyTorch's words.
class ScriptBlamer {
 public:
  ScriptBlamer(const Dataflow& dataflow, const Mismatch& mismatch, SourceMap& sources)
      : dataflow_(dataflow),
        mismatch_(mismatch),
        compared_(mismatch.compared),
        values_(mismatch.recording.values),
        cause_(mismatch.trail ? mismatch.trail->cause() : mismatch.node),
        sources_(sources) {}

  Diagnostic run() {
    error_.code = ErrorCode::kDiffersFromOneDevice;
    error_.message = fmt::format("{} differs from the single-device result", subject_of(compared_));
    if (cause_ == kNone) {
      const ProcessRecording& one_device = dataflow_.runs().one_device;
      error_.span = sources_.span(one_device, one_device.values[compared_.on_one_device].site);
      error_.message += ": no rank has a gradient for it";
      error_.help = "look for a detach(), or for a collective that autograd does not differentiate through";
      return error_;
    }
    ancestors_ = dataflow_.ancestors(mismatch_.node, [](int) { return true; });
    if (compared_.role == Value::kInitial && compared_.replicas_differ) return unequal_start();
    stand_at(cause_);
    if (cause_ != mismatch_.node)
      error_.message += fmt::format(" (the difference starts at `{}`{})", values_[cause_].name, values_[cause_].when);
    error_.message += ": " + compared_.comparison.detail;
    if (mismatch_.trail) error_.trail = cause::explain(mismatch_.recording, *mismatch_.trail).trail;
    error_.help = help();
    return error_;
  }

 private:
  const Value& value(int node) const { return dataflow_.value(node); }

  void stand_at(int node) {
    error_.span = values_[node].span;
    error_.causes = sources_.callers(dataflow_.process(node), value(node).site);
  }

  // Labels the earliest of the values that the wrong one depends on that passes the test, if there is one.
  template <class Test>
  bool point_at_first(const Test& test, const std::string& text) {
    const auto found = std::find_if(ancestors_.rbegin(), ancestors_.rend(), test);
    if (found == ancestors_.rend()) return false;
    if (values_[*found].span != error_.span) error_.causes.push_back({values_[*found].span, text});
    return true;
  }

  Diagnostic unequal_start() {
    const auto differs = [&](int node) { return dataflow_.unequal_axes(node) != 0; };
    const auto origin = std::find_if(ancestors_.rbegin(), ancestors_.rend(), differs);
    stand_at(origin == ancestors_.rend() ? mismatch_.node : *origin);
    error_.code = ErrorCode::kReplicasDiffer;
    error_.message = fmt::format("the ranks start from different values of {}: {}", compared_.comparison.name,
                                 compared_.comparison.detail);
    error_.help =
        "set the same seed on all ranks before this line, or broadcast the parameters from rank 0, as DDP does";
    return error_;
  }

  // The relation of the last value before the wrong one that has any.
  Relation last_relation() const {
    const bool is_known = values_[cause_].relation.kind >= Relation::kInterleaved;
    return values_[is_known ? cause_ : mismatch_.node].relation;
  }

  std::string help_for_factor() {
    if (last_relation().factor > 1) {
      return dataflow_.call(cause_) != nullptr && last_relation().terms == 0 && was_copy_before()
                 ? "this collective sums copies of a value that is already complete on every rank, so check whether it "
                   "is needed here"
                 : "look for a sum that should be an average: gradients of a mean loss have to be divided by the world "
                   "size once they are summed";
    }
    const auto gathers = [&](int node) {
      const Call* call = dataflow_.call(node);
      return call != nullptr && !call->is_backward && !value(node).is_plumbing && call->name != "broadcast";
    };
    const auto averages = [&](int node) { return value(node).is_plumbing && value(node).is_backward; };
    // FSDP's own buffers relate to nothing, so the factor may first show in a value that is made from them.
    const auto is_related = [&](int node) { return values_[node].relation.kind >= Relation::kInterleaved; };
    const bool is_first_to_show = std::ranges::none_of(values_[cause_].operands, is_related);
    if (!averages(cause_) && !(is_first_to_show && std::ranges::any_of(ancestors_, averages)))
      return "look for an average that should be a sum, or for a second division by the world size";
    const std::string start = "DDP and FSDP average the ranks' gradients, but here the correct gradient is their sum. ";
    if (point_at_first(gathers, "the loss depends on this collective")) {
      return start +
             "Check the backward pass of that collective: if every rank computes the whole loss, the backward pass has "
             "to sum the gradient over the ranks, as torch.distributed.nn.functional does";
    }
    point_at_first([&](int node) { return value(node).is_backward; }, "the backward pass starts from this loss");
    return start + "Look for a loss that is a sum over a rank's rows, or that is already divided by the world size";
  }

  bool was_copy_before() const {
    return std::ranges::any_of(values_[cause_].operands, [&](int operand) {
      return values_[operand].relation.kind >= Relation::kInterleaved && values_[operand].relation.unequal == 0;
    });
  }

  std::string help_for_terms() {
    const Relation relation = last_relation();
    const std::vector<int> terms = dataflow_.ancestors(mismatch_.node, [&](int node) {
      return (values_[node].relation.terms & relation.terms) != 0 || value(node).is_plumbing;
    });
    const auto starts_terms = [&](int node) {
      return value(node).is_backward && !value(node).is_plumbing && std::ranges::count(terms, node) > 0;
    };
    if (compared_.role == Value::kGradient) point_at_first(starts_terms, "the gradient is a partial sum from here on");
    if (values_[cause_].effects.reduces) {
      return "after this collective, the value is still a partial sum over other ranks. Check its process group, or "
             "look for a missing all_reduce over the other group, perhaps in a backward pass";
    }
    return cause::is_average(relation, dataflow_.mesh())
               ? "nothing averages this over the ranks. Look for a missing all_reduce, a call of model.module that "
                 "bypasses DDP, or a no_sync() around the last backward pass"
               : "nothing sums this over the ranks. Look for a missing all_reduce. A replicated tensor that each rank "
                 "uses with its own shard needs an all_reduce in the backward pass";
  }

  std::string help_for_loss() {
    const Value& own = value(cause_);
    const auto is_named = [&](std::string_view part) { return own.name.find(part) != std::string::npos; };
    const auto has_operand = [&](const auto& test) {
      return std::ranges::any_of(values_[cause_].operands, [&](int at) { return test(values_[at].relation); });
    };
    if (const Join* join = dataflow_.join(cause_)) {
      if (join->kind == Join::kMarked)
        return "the ranks' tensors are not what this mark says, so check how each rank gets its tensor";
      return join->initializes ? "the ranks draw different values here. Set the same seed on all of them, or broadcast "
                                 "the values from one rank"
                               : "the ranks draw different numbers here, for a tensor that should be the same on all "
                                 "of them. Check whether they should share a seed at this point";
    }
    const auto is_only_on_ranks = [&](int at) { return values_[at].is_only_on_ranks; };
    if (mismatch_.trail && std::ranges::any_of(mismatch_.trail->path, is_only_on_ranks) && !is_only_on_ranks(cause_) &&
        dataflow_.call(cause_) == nullptr &&
        point_at_first([&](int at) { return is_only_on_ranks(at) && dataflow_.call(at) != nullptr; },
                       "the ranks pass shards to each other here")) {
      return "the single-device run needs fewer iterations than the ranks, so this value may be incomplete without "
             "being wrong. Also check what each further iteration sends, receives and uses";
    }
    if (is_named("batch_norm")) {
      return "batch normalization takes its mean and variance from each rank's own rows. Check whether "
             "nn.SyncBatchNorm.convert_sync_batchnorm(model) is what you want";
    }
    if (values_[cause_].effects.communicates)
      return "check the process group and the op of this collective, and what each rank computes before it";
    const bool has_shards =
        has_operand([](const Relation& relation) { return relation.parts != 0; }) ||
        std::ranges::any_of(values_[cause_].operands, [&](int at) { return value(at).is_plumbing; });
    const bool has_terms = has_operand([](const Relation& relation) { return relation.terms != 0; });
    const bool is_uneven = values_[cause_].relation.is_uneven;
    if (own.is_backward && (is_named("loss") || is_named("div")) && (has_terms || is_uneven)) {
      return "the ranks divide by different counts, so this is a mean of means. Check whether each rank should divide "
             "its sum by the total count over all ranks";
    }
    if (has_terms) {
      return fmt::format(
          "an operand is still a partial sum here, so check whether it needs an all_reduce first{}",
          is_named("add") ? ". A bias that is added to a partial sum is counted once for each rank" : "");
    }
    if (values_[cause_].relation.kind == Relation::kRearranged || own.role == Value::kData)
      return "check which elements each rank takes here, and in what order";
    if (has_shards) {
      return "each rank has only its own shard or its own rows here. Check what this operation needs from the other "
             "ranks: a sum, a norm, a maximum, a count or an offset";
    }
    return "check what each rank computes here, and each number that depends on the rank or the world size";
  }

  std::string help() {
    if (compared_.role == Value::kInitial) return "check which shard of this parameter each rank takes";
    if (compared_.shapes_differ) return "check the placement that the mark gives, and whether a gather is missing";
    if (!mismatch_.trail) return "check what each rank computes for this value, and what it sends to the other ranks";
    if (mismatch_.trail->kind == Trail::kScaled) return help_for_factor();
    if (mismatch_.trail->kind == Trail::kMisplaced) {
      if (last_relation().terms != 0) return help_for_terms();
      return "check the order of the elements and the placement: which shard each rank takes, and the dimension of "
             "each cat, chunk and reshape";
    }
    if (compared_.role == Value::kWeights && (cause_ == mismatch_.node || !value(cause_).tensor)) {
      return "the gradients agree, so check the optimizer: its settings and its state on each rank, and any norm that "
             "it takes of a shard";
    }
    return help_for_loss();
  }

  const Dataflow& dataflow_;
  const Mismatch& mismatch_;
  const Compared& compared_;
  const std::vector<cause::RecordedValue>& values_;
  int cause_;
  SourceMap& sources_;
  std::vector<int> ancestors_;  // of the wrong value, latest first
  Diagnostic error_;
};

}  // namespace

std::string subject_of(const Compared& compared) {
  const Comparison& comparison = compared.comparison;
  if (compared.role == Value::kOutput) return comparison.name;
  const char* when = compared.role == Value::kInitial ? "before" : compared.role == Value::kGradient ? "at" : "after";
  return fmt::format("{} {} step {}", comparison.name, when, comparison.step);
}

Mismatch trace_mismatch(const Dataflow& dataflow, const Compared& compared, int node, SourceMap& sources) {
  Mismatch mismatch{compared, node};
  if (mismatch.node == kNone) return mismatch;
  mismatch.recording = dataflow.relate(mismatch.node, sources);
  cause::RecordedValue& wrong = mismatch.recording.values[mismatch.node];
  wrong.is_misplaced = true;
  // A rank counts its own layers or experts from the first, so their values are paired with the wrong ones.
  const bool has_own_layers = compared.role != Value::kOutput && std::ranges::count(compared.on_ranks, kNone) > 0 &&
                              dataflow.exchanges_activations();
  for (int at = 0; has_own_layers && at < node; ++at) {
    Relation& relation = mismatch.recording.values[at].relation;
    if (relation.kind < Relation::kInterleaved) relation = {};
  }
  mismatch.trail = cause::find_trail(mismatch.recording, mismatch.node);
  return mismatch;
}

Diagnostic blame(const Dataflow& dataflow, const Mismatch& mismatch, SourceMap& sources) {
  return ScriptBlamer(dataflow, mismatch, sources).run();
}

}  // namespace spmdrun::script
