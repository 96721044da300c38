#include "ops/library/tensor_list.h"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "ops/primitives/diagnostic_builder.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

// In shard(x, 1) the 1 is a second value. It is refused here only where no number could be one.
void refuse_option_without_keyword(const Call& call) {
  struct Meant {
    std::string_view step, option;
    bool takes_numbers_in_per_rank;
  };
  constexpr std::array<Meant, 9> kMeant = {{{"shard", "dim", false},
                                            {"scatter", "dim", false},
                                            {"reduce_scatter", "dim", false},
                                            {"all_to_all", "dim", false},
                                            {"gather", "root", true},
                                            {"reduce", "root", true},
                                            {"all_gather", "", true},
                                            {"broadcast", "", true},
                                            {"replicate", "", true}}};
  const std::vector<Argument> values = call.variadic();
  if (values.size() < 2 || values[1].value.kind() != Object::kTerm || !values[1].value.term().is_known()) return;
  for (const Meant& meant : kMeant) {
    if (meant.step != call.operation.name || (meant.takes_numbers_in_per_rank && call.in_per_rank())) continue;
    const Span span = values[1].span;
    const std::string_view text = call.builder.sources.text(span);
    DiagnosticBuilder error(call.builder, ErrorCode::kBadArgument,
                            fmt::format("{} would send {} as a second value", meant.step, text));
    error.because("positional arguments are values");
    if (meant.step == "gather" && values.size() == 3) {
      error.help("torch.gather(x, dim, index) is take_along_dim(x, index, dim)").raise();
    }
    if (meant.option.empty() || call.has(meant.option)) {
      error.help("leave it out: the placement says where the value is").raise();
    }
    error.remedy("options go by keyword", {{span, fmt::format("{}={}", meant.option, text)}}).raise();
  }
}

}  // namespace

TensorList::TensorList(const Call& call) {
  if (!call.builder.is_reference) refuse_option_without_keyword(call);
  std::vector<Object> given;
  for (const Argument& argument : call.variadic()) {
    given.push_back(argument.value);
    if (argument.item_spans.empty())
      add(call, argument.value, std::string(call.builder.sources.text(argument.span)), argument.span);
    for (size_t i = 0; i < argument.item_spans.size(); ++i) {
      add(call, argument.value.items()[i], std::string(call.builder.sources.text(argument.item_spans[i])),
          argument.item_spans[i]);
    }
  }
  arrangement_ = given.size() == 1 ? given[0] : Object::list(std::move(given));
}

void TensorList::add(const Call& call, const Object& object, const std::string& label, Span span) {
  if (object.kind() == Object::kTerm) {
    tensors.push_back(as_tensor(object.term()));
    labels.push_back(label);
  } else if (object.kind() == Object::kList) {
    for (size_t i = 0; i < object.items().size(); ++i)
      add(call, object.items()[i], fmt::format("{}[{}]", label, i), span);
  } else {
    refuse(ErrorCode::kBadArgument, span,
           fmt::format("{} takes values here, but this is {}", call.operation.name, object.description()),
           fmt::format("options go by keyword: {}({})", call.operation.name, call.operation.signature));
  }
}

}  // namespace spmdrun
