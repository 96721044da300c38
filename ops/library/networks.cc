// Written with primitives, in f32 or wider, so that they have placements, gradients and every back end at once.
#include <fmt/core.h>

#include <optional>
#include <string>

#include "ops/library/families.h"

namespace spmdrun {
namespace {

// Subtracts the largest entry along `dim`, so that exp cannot overflow.
ValueRef minus_max(const ValueRef& x, int dim) {
  const ValueRef wide = whole_and_wide(x, {dim});
  return wide - pass_through(reduce(wide, ReduceOp::kMax, {dim}), op::View::kDetach);
}

ValueRef log_sum_exp(const ValueRef& low, int dim) {
  return map(ElementwiseOp::kLog, {reduce(map(ElementwiseOp::kExp, {low}), ReduceOp::kSum, {dim})});
}

ValueRef log_softmax_of(const ValueRef& x, int dim) {
  const ValueRef low = minus_max(x, dim);
  return low - log_sum_exp(low, dim);
}

// The log-softmax at each row's label. It is picked by a comparison, which fuses with the rest where a Take would not.
ValueRef log_softmax_at(const ValueRef& logits, const ValueRef& labels) {
  const int classes = logits.ndim() - 1;
  require_whole(logits, classes);
  require_complete(logits);
  const Aligned rows =
      align(logits.builder(), {{labels, consecutive(classes)}, {logits, consecutive(classes + 1)}}, Linearity::kNone);
  const ValueRef all_labels = iota(logits.builder(), logits.dim(classes).whole);
  // This Take gives the labels back, and refuses one that is out of range.
  const ValueRef checked = unsqueeze(take(all_labels, rows.operands[0], 0), classes);
  const ValueRef low = minus_max(rows.operands[1], classes);
  const ValueRef total = log_sum_exp(low, classes);
  return reduce(where(equal(all_labels, checked), low, 0), ReduceOp::kSum, {classes}) - total;
}

Object softmax(Call& call) {
  const ValueRef given = call.tensor("x");
  const ValueRef x = at_least_1d(given);
  const int dim = call.dim("dim", x.ndim(), -1);
  const ValueRef weights = map(ElementwiseOp::kExp, {minus_max(x, dim)});
  const ValueRef result = convert_to(weights / reduce(weights, ReduceOp::kSum, {dim}), float_type_of(x));
  if (dim == x.ndim() - 1) call.builder.scope().outputs = {result.id()};
  return scalar_if(given, result);
}

Object log_softmax(Call& call) {
  const ValueRef given = call.tensor("x");
  const ValueRef x = at_least_1d(given);
  return scalar_if(given, convert_to(log_softmax_of(x, call.dim("dim", x.ndim(), -1)), float_type_of(x)));
}

enum class Norm { kLayer, kRms };

Object normalize(Call& call, Norm norm) {
  const ValueRef x = call.tensor("x");
  const int last = call.dim("", x.ndim(), -1);
  ValueRef wide = whole_and_wide(x, {last});
  if (norm == Norm::kLayer) wide = wide - mean_of(wide, {last});
  return convert_to(wide * map(ElementwiseOp::kRsqrt, {mean_of(wide * wide, {last}) + call.number("eps", 1e-5)}),
                    float_type_of(x));
}

Object embedding(Call& call) {
  const ValueRef ids = call.indices("ids");
  const ValueRef table = call.tensor("table");
  return take(table, ids, call.dim("", table.ndim()));
}

// The remedy is partial, as the mean without ignore_index is, so the steps around it stay right.
void require_count_on_one_rank(const Call& call, const ValueRef& labels) {
  const AxisSet axes = labels.layout().axes_where(Placement::kSharded);
  if (axes == 0) return;
  const auto written = [&](std::string_view name) { return call.text(call.argument(name).span); };
  const auto as_operand = [&](std::string_view name) {
    const std::string text = written(name);
    return text.find_first_of(" <>=") == std::string::npos ? text : "(" + text + ")";
  };
  const std::string mean =
      fmt::format("(cross_entropy({}, {}, ignore_index={}, reduction=sum) / all_reduce(sum({} != {}){}))",
                  written("logits"), written("labels"), written("ignore_index"), as_operand("labels"),
                  as_operand("ignore_index"), axis_option(call.mesh(), axes));
  const int axis = axes_in(axes)[0];
  DiagnosticBuilder(
      call.builder, ErrorCode::kPartialNotLinear,
      fmt::format("this mean divides by the number of labels that are not ignored, but {}", describe(labels, axis)))
      .because("each rank can count only its own labels, and the ranks' counts may differ")
      .trace(labels, axis)
      .remedy("divide the summed loss by the total count of labels on all ranks",
              {{call.builder.location().span, mean}})
      .raise();
}

Object cross_entropy(Call& call) {
  const ValueRef logits = call.tensor("logits");
  const int classes = call.dim("", logits.ndim(), -1);
  const ValueRef labels = call.tensor("labels");
  const bool are_probabilities = is_float(labels.dtype()) && labels.ndim() == logits.ndim();
  if (!are_probabilities && labels.ndim() != classes) {
    call.reject("labels",
                fmt::format("logits of shape {} need one label for each row, but the labels have shape {}",
                            logits.layout().shape_text(), labels.layout().shape_text()),
                "the classes are the logits' last dimension", ErrorCode::kShapeMismatch);
  }
  const std::string_view reduction = call.choice("reduction", {"mean", "sum", "none"});
  const int64_t ignored = call.integer("ignore_index", -1);
  ValueRef picked;
  std::optional<ValueRef> is_counted;
  if (are_probabilities) {
    if (ignored >= 0)
      call.reject("ignore_index", "ignore_index cannot be used when the labels are probabilities",
                  "leave ignore_index out");
    const ValueRef logs = log_softmax_of(logits, classes);
    picked = reduce(logs * convert_to(labels, logs.dtype()), ReduceOp::kSum, {classes});
  } else if (call.has("ignore_index")) {
    const ValueRef indices = call.indices("labels");
    is_counted = map(ElementwiseOp::kNotEqual, {indices, ignored});
    const ValueRef of_each_row = log_softmax_at(logits, indices * *is_counted);
    picked = where(unsqueeze(*is_counted, classes), of_each_row, 0);
  } else {
    picked = log_softmax_at(logits, call.indices("labels"));
  }
  const std::vector<int> all = consecutive(logits.ndim());
  if (reduction == "sum") {
    picked = reduce(picked, ReduceOp::kSum, all);
  } else if (reduction == "mean" && is_counted) {
    require_count_on_one_rank(call, labels);
    const ValueRef count = sum_to(convert_to(*is_counted, DType::kI64), {});
    picked = reduce(picked, ReduceOp::kSum, all) / count;
  } else if (reduction == "mean") {
    picked = mean_of(picked, all);
  }
  return convert_to(-squeeze(picked, reduction == "none" ? std::vector{classes} : all), float_type_of(logits));
}

Object one_hot(Call& call) {
  const ValueRef ids = call.indices("ids");
  require_complete(ids);
  const ValueRef column = unsqueeze(ids, ids.ndim());
  const Extent classes = call.count("n");
  return scatter_add(fill(call.builder, 1, call.builder.default_float, column.layout()), column,
                     {.dim = ids.ndim(), .per_element = true, .limit = classes}, classes);
}

}  // namespace

Family network_family() {
  return {
      "Networks",
      Family::kMaths,
      {
          {"softmax",
           "x, dim=-1",
           "Computes exp(x) / sum(exp(x)) along dim, which must not be sharded.",
           {"softmax(x)", "softmax(t, dim=1)"},
           softmax},
          {"log_softmax",
           "x, dim=-1",
           "Computes the logarithm of the softmax along dim, which must not be sharded.",
           {"log_softmax(x)", "log_softmax(50 * x, 0)"},
           log_softmax},
          {"attention",
           "q, k, v, causal=false, mask=none, scale=none",
           "Computes softmax(q @ transpose(k) * scale) @ v without storing the scores. Several heads of q may share "
           "one head of k and v.",
           {"attention(x, y, p)", "attention(t, t, t, causal=true)", "attention(t, x, y, mask=narrow(k, 1, 0, 5) > 0)",
            "attention(concat([t, t * t]), t, t, mask=narrow(p, 1, 0, 5), scale=0.5)"},
           scaled_dot_product_attention},
          {"layer_norm",
           "x, eps=1e-5",
           "Normalizes the last dimension, which must not be sharded, to mean 0 and variance 1. It applies no weight "
           "or bias.",
           {"layer_norm(t)", "layer_norm(x, eps=0.1)"},
           [](Call& call) { return normalize(call, Norm::kLayer); }},
          {"rms_norm",
           "x, eps=1e-5",
           "Scales the last dimension, which must not be sharded, to a mean square of 1. It applies no weight.",
           {"rms_norm(t)"},
           [](Call& call) { return normalize(call, Norm::kRms); }},
          {"embedding",
           "ids, table",
           "Looks up the row of the table for each id. If the table is sharded by rows, each rank gets a partial sum.",
           {"embedding(ids, w)", "embedding(cols, w)"},
           embedding},
          {"cross_entropy",
           "logits, labels, ignore_index=none, reduction=mean",
           "Computes the mean cross-entropy loss of the rows, or their sum with reduction=sum, or the loss of each row "
           "with reduction=none. The classes are the last dimension, and the labels are integers or probabilities. "
           "Rows whose label is ignore_index are not counted.",
           {"cross_entropy(x, ids)", "cross_entropy(x, softmax(y))", "cross_entropy(x, ids, reduction=none)",
            "cross_entropy(x, where(arange(5) == 1, -100, ids), ignore_index=-100)",
            "cross_entropy(x, ids, ignore_index=3, reduction=sum)"},
           cross_entropy},
          {"conv2d",
           "x, weight, bias=none, stride=1, padding=0, dilation=1, groups=1",
           "Convolves images of shape [N, C, H, W] or [C, H, W]. Stride, padding and dilation are each a number or a "
           "list of two, and padding may also be `same` or `valid`. If the input channels are sharded and groups is 1, "
           "each rank gets a partial sum.",
           {"conv2d(images, filters, v, stride=2, padding=1)", "conv2d(images, filters, padding=same, dilation=[2, 1])",
            "conv2d(images, reshape(filters, [14, 2, 2, 3]), groups=2)",
            "conv2d(t, reshape(w, [21, 1, 1, 1]) * ones([2, 1, 1]))"},
           conv2d},
          {"one_hot",
           "ids, n",
           "Turns each id into a vector of n floats, which is 1 at the id and 0 elsewhere.",
           {"one_hot(ids, 7)", "one_hot(cols, 9)"},
           one_hot},
      }};
}

}  // namespace spmdrun
