// Whether calls that have paired up agree on what they do: see call_replay.h.
#include <fmt/core.h>

#include <algorithm>

#include "interpreter/report/plain_text.h"
#include "interpreter/script/call_replay.h"

namespace spmdrun::script {
namespace {

std::string call_text(const Call& call) {
  std::string text = call.name;
  if (!call.op.empty() && call.op != "sum") text += " with op=" + call.op;
  if (call.root != kNone) text += fmt::format(" with root {}", call.root);
  return text;
}

// What the call sends to a rank, or receives from it.
int64_t elements_for(const Call& call, const Shape& counts, int rank) {
  const size_t index = call.is_message() ? 0 : std::ranges::find(call.members, rank) - call.members.begin();
  return index < counts.size() ? counts[index] : 0;
}

[[noreturn]] void refuse_layout(const ProcessRecording& process, const Call& call, const MemoryLayout& layout,
                                SourceMap& sources) {
  throw Refusal(Diagnostic{
      .code = ErrorCode::kNotContiguous,
      .message = fmt::format("this {} is given a tensor that is not contiguous, and would scramble it", call.name),
      .span = sources.span(process, call.site),
      .help = "call .contiguous() on each tensor that is sent, and receive into a contiguous tensor. If the call works "
              "in place, copy the result back afterwards",
      .why = fmt::format(
          "this call ignores strides and uses the memory in storage order, but the tensor has shape {} and strides {}",
          to_string(layout.shape), to_string(layout.strides)),
      .causes = sources.callers(process, call.site)});
}

class MatchCheck {
 public:
  MatchCheck(const std::vector<ProcessRecording>& ranks, const Match& match, SourceMap& sources)
      : ranks_(ranks), match_(match), sources_(sources) {}

  void run() const {
    for (const RankCall other : match_) {
      const Call& first = call_of(match_[0]);
      if (!first.is_message() && call_text(call_of(other)) != call_text(first))
        refuse_unlike(match_[0], call_text(first), other, call_text(call_of(other)));
    }
    for (const RankCall sender : match_) {
      for (const RankCall receiver : match_) require_same_elements(sender, receiver);
    }
    require_one_order_of_elements();
  }

 private:
  const Call& call_of(RankCall at) const { return ranks_[at.rank].calls[at.call]; }

  [[noreturn]] void refuse_unlike(RankCall a, std::string of_a, RankCall b, std::string of_b) const {
    // It stands at the call of the fewer ranks, and else at one that is not a barrier, since that is the odd one.
    const auto usualness = [&](RankCall at) {
      const auto is_alike = [&](RankCall other) { return call_text(call_of(other)) == call_text(call_of(at)); };
      const Call& call = call_of(at);
      return std::tuple(std::ranges::count_if(match_, is_alike), call.name == "barrier", call.is_backward, at.rank);
    };
    if (usualness(b) < usualness(a)) {
      std::swap(a, b);
      std::swap(of_a, of_b);
    }
    Diagnostic error{
        .code = ErrorCode::kWouldHang,
        .message = fmt::format("two different calls are matched with each other: {} on rank {}, and {} on rank {}",
                               of_a, a.rank, of_b, b.rank),
        .span = sources_.span(ranks_[a.rank], call_of(a).site),
        .help =
            "calls are matched in the order in which each rank makes them. Give all ranks of a group the same calls, "
            "with tensors of the same sizes and types, also where an `if` or a loop depends on the rank",
        .why = fmt::format("rank {} would be stuck here, or get garbage", a.rank),
        .causes = sources_.callers(ranks_[a.rank], call_of(a).site)};
    error.causes.push_back({sources_.span(ranks_[b.rank], call_of(b).site),
                            fmt::format("it is matched with this {}, where rank {} waits", call_of(b).name, b.rank)});
    throw Refusal(std::move(error));
  }

  void require_same_elements(RankCall sender, RankCall receiver) const {
    const Call& from = call_of(sender);
    const Call& to = call_of(receiver);
    if (from.is_message() && (from.name != "send" || to.name != "recv")) return;
    const int64_t sent = elements_for(from, from.sends, receiver.rank);
    const int64_t received = elements_for(to, to.receives, sender.rank);
    if (sent == received && (sent == 0 || from.dtype == to.dtype)) return;
    const auto text = [](const Call& call, std::string_view verb, int64_t count) {
      return fmt::format("{} that {} {}", call.name, verb, counted(count, call.dtype + " element"));
    };
    refuse_unlike(sender, text(from, "sends", sent), receiver, text(to, "expects", received));
  }

  // A transposed tensor arrives as it should only if all the others are transposed in the same way.
  void require_one_order_of_elements() const {
    for (const RankCall at : match_) {
      for (const MemoryLayout& layout : call_of(at).layouts) {
        const auto differs = [&](RankCall other) {
          return std::ranges::any_of(call_of(other).layouts,
                                     [&](const MemoryLayout& each) { return each.strides != layout.strides; });
        };
        if (layout.kind == MemoryLayout::kPermuted && std::ranges::any_of(match_, differs))
          refuse_layout(ranks_[at.rank], call_of(at), layout, sources_);
      }
    }
  }

  const std::vector<ProcessRecording>& ranks_;
  const Match& match_;
  SourceMap& sources_;
};

}  // namespace

void require_dense_tensors(const ProcessRecording& process, const Call& call, SourceMap& sources) {
  for (const MemoryLayout& layout : call.layouts) {
    // all_to_all cuts the memory into blocks of rows.
    if (layout.kind == MemoryLayout::kStrided || (layout.kind == MemoryLayout::kPermuted && call.name == "all_to_all"))
      refuse_layout(process, call, layout, sources);
  }
}

void require_fitting_calls(const std::vector<ProcessRecording>& ranks, const Match& match, SourceMap& sources) {
  MatchCheck(ranks, match, sources).run();
}

}  // namespace spmdrun::script
