#include "ops/library/communication.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "ops/library/families.h"
#include "placement/moves.h"

namespace spmdrun {
namespace {

using enum CollectiveKind;

void refuse_options_of_per_rank(const Call& call, CollectiveKind kind) {
  const char* implied = kind == kScatter || kind == kBroadcast  ? "root"
                        : kind == kGather || kind == kAllGather ? "dim"
                                                                : "concat_dim";
  for (const std::string_view option : {"grad", implied}) {
    if (!call.has(option)) continue;
    call.reject(option, fmt::format("{}= belongs in a per_rank block", option),
                option == "grad" ? "remove it: outside per_rank, the gradient is always the same as on a single device"
                                 : "remove it: outside per_rank, this option follows from the value's placement",
                ErrorCode::kPerRankOnly);
  }
}

Request request_of(const Call& call, CollectiveKind kind) {
  if (!call.in_per_rank()) refuse_options_of_per_rank(call, kind);
  check_codec(call);
  Request request{kind, call.axes()};
  const std::string_view op = call.choice("op", {"sum", "avg", "max", "min"});
  request.averages = op == "avg";
  if (op.starts_with('m')) request.op = op == "max" ? ReduceOp::kMax : ReduceOp::kMin;
  if (!call.in_per_rank() || kind == kSend) return request;
  const std::string_view rule = call.choice("grad", {"adjoint", "local", "none"});
  if (rule != "adjoint") request.grad = rule == "local" ? GradRule::kLocal : GradRule::kNone;
  if (!call.has("grad")) request.grad = GradRule::kUnstated;
  if (request.grad == GradRule::kAdjoint && request.op != ReduceOp::kSum) {
    call.reject("grad", fmt::format("grad=adjoint cannot be used with op={}", op), "use grad=none",
                ErrorCode::kGradientThroughMax);
  }
  return request;
}

Layout sharded_target(const Call& call, const Layout& layout, AxisSet axes) {
  const int dim = call.dim("dim", layout.ndim());
  if (!call.has("sizes")) return cut_evenly(call.mesh(), layout, axes, dim);
  const Shape sizes = call.integers("sizes");
  const int members = call.mesh().group_size(axes);
  if (static_cast<int>(sizes.size()) != members)
    call.reject("sizes", fmt::format("there are {} sizes for {} ranks", sizes.size(), members),
                "give one size for each rank of the group");
  for (const int64_t length : layout.dims[dim].local().entries()) {
    const bool in_range = std::ranges::all_of(sizes, [&](int64_t size) { return size >= 0 && size <= length; });
    if (in_range && std::accumulate(sizes.begin(), sizes.end(), 0.0) == static_cast<double>(length)) continue;
    call.reject(
        "sizes",
        fmt::format("the sizes {} do not match dimension {}, which has {} entries", to_string(sizes), dim, length),
        "make the sizes add up to the length of that dimension", ErrorCode::kShapeMismatch);
  }
  return cut_into(call.mesh(), layout, axes, dim, sizes);
}

Layout target_of(const Call& call, const Request& request, const Layout& source) {
  Layout whole = without_cuts(source, request.axes).value();
  if (request.kind == kScatter || request.kind == kReduceScatter || request.kind == kAllToAll)
    return sharded_target(call, whole, request.axes);
  if (request.kind != kGather && request.kind != kReduce && request.kind != kSend) return whole;
  return on_member(call.mesh(), whole, request.axes,
                   member_index(call, request.kind == kSend ? "to" : "root", request.axes));
}

// A shard of what is replicated along some axes: there it is a local cut, and along the others a scatter.
ValueRef cut_axis_by_axis(const Call& call, const Request& request, const CollectiveOperand& entry) {
  const int dim = call.dim("dim", entry.target.ndim());
  const Dim& finest = entry.target.dims[dim];
  ValueRef x = entry.value;
  while (x.dim(dim).cuts.size() < finest.cuts.size()) {
    size_t count = x.dim(dim).cuts.size();
    const Placement::Kind kind = x.placement(finest.cuts[count].axis).kind;
    while (count < finest.cuts.size() && x.placement(finest.cuts[count].axis).kind == kind) ++count;
    Layout next = x.layout();
    next.dims[dim] = finest.prefix(count);
    next.renumber();
    if (kind == Placement::kOn) {
      const AxisSet axes = next.dims[dim].cut_axes() & ~x.dim(dim).cut_axes();
      x = communicate({kScatter, axes, ReduceOp::kSum, 0, request.grad}, {{x, next, entry.label}})[0];
    } else {
      x = cut_locally(x, dim, next.dims[dim], LocalCut::kShard);
      call.builder.shard_labels[x.id()] = entry.label;
    }
  }
  return x;
}

// torch's all_to_all_single cuts and joins one dimension. With a new dimension for the sender, they are two.
bool needs_sender_dim(const Call& call, const Request& request, const ValueRef& x) {
  return request.kind == kAllToAll && call.in_per_rank() &&
         joined_dim(call, x, request.axes) == call.dim("dim", x.ndim());
}

CollectiveOperand add_sender_dim(const Call& call, AxisSet axes, const ValueRef& x, const std::string& label) {
  require_on_all(x, axes);
  const int dim = call.dim("dim", x.ndim());
  const ValueRef source = join(unsqueeze(as_pieces(x), dim), claims_for(axes, Placement::sharded(dim)));
  return {source, cut_evenly(call.mesh(), without_cuts(source.layout(), axes).value(), axes, dim + 1), label};
}

ValueRef merge_sender_dim(const Call& call, AxisSet axes, const ValueRef& received) {
  const int dim = call.dim("dim", received.ndim() - 1);
  const ValueRef pieces = as_pieces(received);
  std::vector<Dim> dims = pieces.layout().dims;
  dims[dim + 1] = combine(call.mesh(), dims[dim].whole, dims[dim + 1].whole, std::multiplies<>());
  dims.erase(dims.begin() + dim);
  return join(view(pieces, std::move(dims)), claims_for(axes, Placement::sharded(dim)));
}

// A sum in 16 bits or fewer could overflow, so DDP's hooks divide first. To divide afterwards would also end an
// asynchronous call at once.
bool divides_first(const Call& call, const ValueRef& x) {
  return is_half(x.dtype()) || is_float8(x.dtype()) || call.has("codec") || call.flag("async", false);
}

CollectiveOperand bucket_entry(const Call& call, const Request& request, const ValueRef& x, const std::string& label) {
  if (needs_sender_dim(call, request, x)) return add_sender_dim(call, request.axes, x, label);
  // What `any` and `all` leave partial has a better refusal below, which names its op.
  const auto is_extreme = [&](int axis) { return !call.in_per_rank() && x.placement(axis).op != ReduceOp::kSum; };
  if (reduces(request.kind) && request.op == ReduceOp::kSum && x.dtype() == DType::kBool &&
      std::ranges::none_of(axes_in(request.axes), is_extreme)) {
    call.reject("", fmt::format("{} is bool, which cannot be summed", label),
                "use op=max or op=min, or count with cast(x, i64)", ErrorCode::kWrongType);
  }
  ValueRef source = call.in_per_rank() ? claimed_source(call, request, x) : checked_source(call, request, x);
  if (request.averages && divides_first(call, x)) source = source / call.mesh().group_size(request.axes);
  return {source, target_of(call, request, source.layout()), label};
}

// The average of copies is the value itself, and its gradient is not shared out.
ValueRef redundantly_reduced(const Call& call, const Request& request, const ValueRef& x, const ValueRef& result,
                             const std::string& label) {
  if (!request.averages && request.op == ReduceOp::kSum) return result;
  call.builder.warn(ErrorCode::kRedundantSync,
                    fmt::format("{} is replicated{} already, so this communication changes nothing", label,
                                over(call.mesh(), request.axes)),
                    "remove this step");
  if (call.in_per_rank() || request.kind != kAllReduce) return result;
  ValueRef same = pass_through(result, op::View::kSyncGrad);
  call.builder.gradient_syncs[same.id()] = {x.id(), request.axes, label};
  return same;
}

Object on_one_device(const Call& call, const Request& request, TensorList tensor_list) {
  for (ValueRef& x : tensor_list.tensors) {
    if (request.averages) x = convert_to(x, float_type_of(x));
    if (x.ndim() == 0 && call.in_per_rank() && (request.kind == kGather || request.kind == kAllGather))
      x = unsqueeze(x, 0);
  }
  return tensor_list.passed_through();
}

bool is_ragged(const Call& call) { return call.has("counts") || call.has("capacity"); }

Object collective_step(Call& call, CollectiveKind kind) {
  const Request request = request_of(call, kind);
  if (is_ragged(call)) return ragged_step(call, request.grad);
  const TensorList tensor_list(call);
  if (call.builder.is_reference || request.axes == 0) return on_one_device(call, request, tensor_list);
  std::vector<CollectiveOperand> entries;
  for (size_t i = 0; i < tensor_list.tensors.size(); ++i)
    entries.push_back(bucket_entry(call, request, tensor_list.tensors[i], tensor_list.labels[i]));
  const auto is_held_by_all = [&](const CollectiveOperand& entry) {
    return (request.axes & entry.value.layout().axes_where(Placement::kReplicated)) != 0;
  };
  std::vector<ValueRef> results =
      in_buckets(call, entries, [&](const std::vector<CollectiveOperand>& bucket, size_t first) {
        if (call.has("codec")) return all_reduce_encoded(call, request, bucket, first);
        if (std::ranges::none_of(bucket, is_held_by_all))
          return communicate({kind, request.axes, request.op, 0, request.grad}, bucket);
        std::vector<ValueRef> cut;
        cut.reserve(bucket.size());
        for (const CollectiveOperand& entry : bucket) cut.push_back(cut_axis_by_axis(call, request, entry));
        return cut;
      });
  for (size_t i = 0; i < results.size(); ++i) {
    const ValueRef& x = tensor_list.tensors[i];
    if (request.averages && !divides_first(call, x)) results[i] = results[i] / call.mesh().group_size(request.axes);
    if (needs_sender_dim(call, request, x)) results[i] = merge_sender_dim(call, request.axes, results[i]);
    if (reduces(request.kind) && (request.axes & ~x.layout().axes_where(Placement::kReplicated)) == 0) {
      results[i] = redundantly_reduced(call, request, x, results[i], tensor_list.labels[i]);
    }
  }
  return tensor_list.arranged(results);
}

// Some of a collective's options follow from its operand's placement.
Object describe_collective(const Call& call, CollectiveKind kind, RankCall& described) {
  const TensorList values(call);
  described.name = name_of(kind);
  if (values.tensors.empty() || described.axes == 0) return values.arranged(values.tensors);
  const ValueRef& x = values.tensors[0];
  if (is_ragged(call)) {
    described.shapes = RankCall::kEqualButOne;
    return Object::list({x, x});
  }
  if (kind == kGather || kind == kAllGather || kind == kAllToAll) {
    described.shapes = RankCall::kEqualButOne;
    described.uneven_dim = joined_dim(call, x, described.axes);
    if (described.uneven_dim != 0)
      add_option(described, kind == kAllToAll ? "concat_dim" : "dim", std::to_string(described.uneven_dim));
  }
  if (kind == kScatter && !call.has("root") && (described.axes & ~x.layout().axes_where(Placement::kReplicated)) == 0)
    described.kind = Matcher::kClaim;
  if (kind == kScatter || kind == kSend) described.shapes = RankCall::kAnySizes;
  if (kind == kScatter || kind == kBroadcast || kind == kGather || kind == kReduce) {
    const RankSet holders = x.layout().holders(call.mesh());
    const bool is_placed = (kind == kScatter || kind == kBroadcast) && !holders.empty() &&
                           (described.axes & ~x.layout().axes_where(Placement::kOn)) == 0;
    const int64_t root =
        call.integer("root", is_placed ? call.mesh().index_in_group(holders.first(), described.axes) : 0);
    add_option(described, "root", std::to_string(root));
  }
  return values.arranged(values.tensors);
}

std::function<Object(Call&)> collective(CollectiveKind kind) {
  return [kind](Call& call) {
    const auto describe = [kind](const Call& own, RankCall& described) {
      return describe_collective(own, kind, described);
    };
    return with_other_ranks(call, all_axes_of(call), describe, [kind](Call& joint) {
      return for_each_axis_set(joint, [kind](Call& part) { return collective_step(part, kind); });
    });
  };
}

Object send_step(Call& call) {
  if (call.has("to") == call.has("dst")) {
    call.reject("dst", "send needs either to= or dst=",
                "to move a value that is on one rank, all ranks call send(x, to=j) together; in a per_rank block, one "
                "rank calls send(x, dst=r) and another calls recv(like=x, src=s)");
  }
  return call.has("dst") ? send_message(call) : collective(kSend)(call);
}

Object as_partial_step(Call& call) {
  const AxisSet axes = call.axes();
  TensorList tensor_list(call);
  if (call.builder.is_reference) return tensor_list.passed_through();
  for (ValueRef& x : tensor_list.tensors) {
    require_placement(call, x, axes, {Placement::kReplicated, Placement::kOn});
    if (x.dtype() == DType::kBool)
      call.reject("", "a bool tensor cannot be a partial sum", "cast it first, as in cast(x, i64)",
                  ErrorCode::kWrongType);
    x = as_partial(call.in_per_rank() ? as_pieces(x) : x, axes);
  }
  return tensor_list.arranged(tensor_list.tensors);
}

Object sync_grad_step(Call& call) {
  const AxisSet axes = call.axes();
  const TensorList tensor_list(call);
  if (call.builder.is_reference || axes == 0) return tensor_list.passed_through();
  std::vector<CollectiveOperand> entries;
  for (const ValueRef& x : tensor_list.tensors) {
    require_placement(call, x, axes, {Placement::kReplicated});
    entries.push_back({call.in_per_rank() ? as_pieces(x) : x, {}, tensor_list.labels[entries.size()]});
  }
  return tensor_list.arranged(
      in_buckets(call, entries, [&](const std::vector<CollectiveOperand>& bucket, size_t /*first*/) {
        std::vector<ValueRef> views;
        for (const auto& [x, target, label] : bucket) {
          views.push_back(pass_through(x, op::View::kSyncGrad));
          call.builder.gradient_syncs[views.back().id()] = {x.id(), axes, label, GradRule::kAdjoint, views.size() > 1};
        }
        return views;
      }));
}

}  // namespace

std::vector<ValueRef> in_buckets(
    const Call& call, const std::vector<CollectiveOperand>& entries,
    const std::function<std::vector<ValueRef>(const std::vector<CollectiveOperand>&, size_t)>& send) {
  const double capacity = call.real("bucket_mb", std::numeric_limits<double>::infinity()) * 0x1p20;
  if (!(capacity >= 0)) call.reject("bucket_mb", "a bucket's size cannot be negative");
  std::vector<ValueRef> results;
  std::vector<CollectiveOperand> bucket;
  double bytes = 0;
  for (const CollectiveOperand& entry : entries) {
    bucket.push_back(entry);
    // The largest piece, so that all ranks close the bucket together.
    double size = byte_size(entry.value.dtype());
    for (const Dim& dim : entry.value.layout().dims)
      size *= static_cast<double>(std::ranges::max(dim.local().entries()));
    bytes += size;
    if (bytes < capacity && &entry != &entries.back()) continue;
    for (const ValueRef& result : send(bucket, results.size())) results.push_back(result);
    bucket.clear();
    bytes = 0;
  }
  return results;
}

Family communication_family() {
  constexpr std::string_view kShard =
      "values..., dim=0, sizes=even, axis=all, bucket_mb=inf, root=0, grad=unstated, async=false";
  constexpr std::string_view kReplicate = "values..., axis=all, bucket_mb=inf, root=0, grad=unstated, async=false";
  return {
      "Communication",
      Family::kPlain,
      {
          {"shard",
           kShard,
           "Splits a tensor among the ranks. Before, one rank has the whole tensor: it is on(i). After, each rank has "
           "one slice of it along dim, called a shard: it is sharded(dim). If the tensor is replicated before, each "
           "rank keeps its own slice and nothing is sent. Another name for this step is scatter.",
           {"shard(x, dim=1)", "shard(replicate(x))"},
           collective(kScatter)},
          {"scatter",
           kShard,
           "Splits a tensor among the ranks. Before, one rank has the whole tensor: it is on(i). After, each rank has "
           "one slice of it along dim, called a shard: it is sharded(dim). If the tensor is replicated before, each "
           "rank keeps its own slice and nothing is sent. Another name for this step is shard.",
           {"scatter(x)"},
           collective(kScatter)},
          {"replicate",
           kReplicate,
           "Copies a tensor to all ranks. Before, one rank has the tensor: it is on(i). After, every rank has a full "
           "copy: it is replicated. Another name for this step is broadcast.",
           {"replicate(x)", "shard(y) * replicate(x)"},
           collective(kBroadcast)},
          {"broadcast",
           kReplicate,
           "Copies a tensor to all ranks. Before, one rank has the tensor: it is on(i). After, every rank has a full "
           "copy: it is replicated. Another name for this step is replicate.",
           {"broadcast(x, y)[1]"},
           collective(kBroadcast)},
          {"gather",
           "values..., root=0, axis=all, bucket_mb=inf, dim=placed, grad=unstated, async=false",
           "Concatenates the shards of a tensor on one rank. Before, each rank has one shard: the tensor is sharded. "
           "After, the rank root has the whole tensor and the other ranks have nothing: it is on(root).",
           {"gather(shard(x, dim=1), root=1)"},
           collective(kGather)},
          {"reduce",
           "values..., root=0, op=sum, axis=all, bucket_mb=inf, grad=unstated, async=false",
           "Adds up the ranks' tensors on one rank. Before, each rank has a partial sum of the full shape: the value "
           "is partial. After, the rank root has the total and the other ranks have nothing: it is on(root). With "
           "op=max or op=min, it takes the maximum or the minimum instead.",
           {"reduce(sum(shard(x), dim=0), root=1)"},
           collective(kReduce)},
          {"all_gather",
           "values..., axis=all, bucket_mb=inf, dim=placed, grad=unstated, async=false",
           "Concatenates the shards of a tensor on every rank. Before, each rank has one shard: the tensor is sharded. "
           "After, every rank has the whole tensor: it is replicated.",
           {"all_gather(shard(x))", "all_gather(shard(x)) * shard(y, dim=1)"},
           collective(kAllGather)},
          {"all_reduce",
           "values..., op=sum, axis=all, bucket_mb=inf, codec=none, feedback=false, grad=unstated, async=false",
           "Adds up the ranks' tensors and gives every rank the result. Before, each rank has a partial sum of the "
           "full shape: the value is partial. After, every rank has the total: it is replicated. With op=max or "
           "op=min, it takes the maximum or the minimum instead, and in a per_rank block op=avg takes the average.",
           {"all_reduce(shard(x, dim=1) @ shard(w))", "all_reduce(sum(shard(x), dim=0)) * shard(y)",
            "all_reduce(max(shard(k)), op=max)"},
           collective(kAllReduce)},
          {"reduce_scatter",
           "values..., dim=0, op=sum, sizes=even, axis=all, bucket_mb=inf, grad=unstated, async=false",
           "Adds up the ranks' tensors and splits the result among the ranks. Before, each rank has a partial sum of "
           "the full shape: the value is partial. After, each rank has one shard of the total, sliced along dim: it is "
           "sharded(dim).",
           {"reduce_scatter(shard(x, dim=1) @ shard(w), dim=1)"},
           collective(kReduceScatter)},
          {"all_to_all",
           "values..., dim=0, axis=all, bucket_mb=inf, concat_dim=placed, counts=none, capacity=none, "
           "grad=unstated, async=false",
           "Changes the dimension along which a tensor is sharded. Before, each rank has a shard along one dimension. "
           "Each rank splits its shard along dim and sends part j to rank j. After, each rank has a shard along dim: "
           "the tensor is sharded(dim). In a per_rank block, counts= and capacity= let each rank send counts[j] rows "
           "to rank j instead.",
           {"all_to_all(shard(t, dim=1), dim=2)"},
           collective(kAllToAll)},
          {"send",
           "values..., to=none, dst=none, axis=all, bucket_mb=inf, async=false",
           "Moves a tensor from one rank to another. Before, only rank i has the tensor: it is on(i). After send(x, "
           "to=j), only rank j has the result: it is on(j). In a per_rank block, one rank can instead call send(x, "
           "dst=j), and rank j must then call recv.",
           {"send(x, to=1)"},
           send_step},
          {"wait",
           "handles...",
           "Waits for a communication step that was started with async=true. Before, the rank has only the handle that "
           "the step returned. After, it has the result of the step. It also accepts lists and records of handles.",
           {"wait(replicate(x, async=true))"},
           wait_step},
          {"barrier",
           "axis=all, async=false",
           "Makes each rank wait until all ranks of the group have called barrier. No tensor changes, and the result "
           "is None.",
           {"barrier() or x"},
           barrier_step},
          {"as_partial",
           "values..., axis=all",
           "Turns a tensor into partial sums, so that it is counted only once when they are added up. Before, the "
           "tensor is replicated or on(i). After, one rank has the tensor and the other ranks have zeros: it is "
           "partial. Nothing is sent.",
           {"as_partial(x)", "as_partial(replicate(x))"},
           [](Call& call) { return with_other_ranks(call, Matcher::kClaim, as_partial_step); }},
          {"sync_grad",
           "values..., axis=all, bucket_mb=inf",
           "Marks a replicated tensor for gradient synchronization. In the forward pass, every rank has the same copy "
           "before and after, and nothing is sent. In the backward pass, if each rank has only a partial sum of the "
           "gradient, an all_reduce gives every rank the total.",
           {"sync_grad(replicate(x)) * shard(y)"},
           [](Call& call) { return with_other_ranks(call, Matcher::kClaim, sync_grad_step); }},
      }};
}

}  // namespace spmdrun
