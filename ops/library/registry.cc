#include <algorithm>
#include <cctype>
#include <string>
#include <unordered_map>

#include "ops/library/families.h"

namespace spmdrun {
namespace {

void read_signature(Operation& operation) {
  for (std::string_view rest = operation.signature; !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find(", "));
    rest.remove_prefix(std::min(rest.size(), entry.size() + 2));
    const bool is_optional = entry.find('=') != std::string_view::npos;
    if (is_optional && entry.ends_with("...")) {
      operation.takes_any_keyword = true;
    } else {
      operation.parameters.push_back({entry.substr(0, entry.find_first_of("=.")), is_optional, entry.ends_with("...")});
    }
  }
}

std::vector<Family> make_families() {
  std::vector<Family> all;
  for (const auto make : {elementwise_family, product_family, reduction_family, shape_family, network_family,
                          selection_family, maker_family, communication_family, gradient_family, per_rank_family}) {
    all.push_back(make());
    for (Operation& operation : all.back().operations) {
      read_signature(operation);
      operation.is_maths = all.back().kind == Family::kMaths;
    }
  }
  return all;
}

struct Synonyms {
  std::string_view own;
  std::string_view foreign;  // in lower case, without underscores, each between spaces
};

constexpr Synonyms kSynonyms[] = {
    // NOLINT(modernize-avoid-c-arrays)
    {"all_reduce", " psum iallreduce allreducecoalesced "},
    {"all_reduce(x, op=avg)", " pmean "},
    {"all_reduce(x, op=max)", " pmax "},
    {"all_reduce(x, op=min)", " pmin "},
    {"all_gather", " allgatherintotensor allgatherbase allgathertensor allgatherv iallgather fulltensor "},
    {"reduce_scatter", " psumscatter reducescattertensor reducescatterbase reducescatterblock "},
    {"all_to_all", " alltoallsingle alltoallv "},
    {"broadcast", " bcast ibcast pbroadcast "},
    {"shard", " scatterv distributetensor deviceput "},
    {"gather", " gatherv "},
    {"send", " isend recv irecv "},
    {"shift", " ppermute pshuffle sendrecv batchisendirecv collectivepermute "},
    {"rank", " getrank commrank axisindex processindex "},
    {"size", " getworldsize worldsize commsize commcount axissize devicecount "},
    {"grad", " backward gradient valueandgrad vjp "},
    {"recompute", " checkpoint remat "},
    {"detach", " stopgradient nograd "},
    {"concat", " cat concatenate "},
    {"matmul", " mm bmm dot linear gemm "},
    {"reshape", " view flatten "},
    {"unsqueeze", " expanddims "},
    {"transpose", " swapaxes t "},
    {"max", " amax "},
    {"min", " amin "},
    {"clamp", " clip "},
    {"cast", " to astype float half "},
    {"narrow", " slice dynamicslice "},
    {"take_along_dim", " takealongaxis "},
    {"embedding", " indexselect take "},
    {"x ** y", " pow power square "},
    {"narrow(x, dim, start, length) for each part, or shard(x) for a part on each rank", " chunk split tensorsplit "},
    {"assume", " fromlocal "},
    {"sqrt(var(x))", " std "},
    {"sqrt(sum(x * x))", " norm vectornorm "},
    {"x * rsqrt(sum(x * x, dim=-1, keepdim=true))", " normalize "},
    {"mean((x - y) ** 2)", " mseloss "},
    {"x - tril(x, -1)", " triu "},
    {"where(mask, value, x)", " maskedfill "},
    {"zeros_like(x) + 1", " oneslike "},
    {"x * (noise > p) / (1 - p), where noise is an input with `init: uniform`", " dropout "},
    {"attention", " scaleddotproductattention dotproductattention sdpa flashattention flashattnfunc "},
    {"clip_by_global_norm", " clipgradnorm "},
    {"as no step at all: a rank waits when it needs a result", " barrier wait synchronize "},
};

std::string without_library(std::string_view name) {
  std::string folded;
  for (const char c : name.substr(name.rfind('.') + 1)) {
    if (c != '_') folded += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  for (const std::string_view prefix : {"nccl", "mpi"}) {
    if (folded.starts_with(prefix)) folded.erase(0, prefix.size());
  }
  return folded;
}

}  // namespace

const Parameter* Operation::parameter_for(size_t position, std::string_view keyword) const {
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    if (keyword.empty() ? i == position || parameter.is_variadic : parameter.name == keyword && !parameter.is_variadic)
      return &parameter;
  }
  return nullptr;
}

bool Operation::takes_word(size_t position, std::string_view keyword) const {
  const Parameter* parameter = parameter_for(position, keyword);
  // An unknown keyword is refused by name, which says more than an error about its value would.
  if (parameter == nullptr) return !keyword.empty();
  return is_among(parameter->name, {"axis", "op", "dtype", "approximate", "grad", "codec", "placement"});
}

const std::vector<ExampleInput>& example_inputs() {
  static const std::vector<ExampleInput> inputs = {
      {"x", "shape: [5, 7]"},
      {"y", "shape: [5, 7]"},
      {"p", "shape: [5, 7], init: uniform, low: 0.5, high: 2"},
      {"v", "shape: [7]"},
      {"w", "shape: [7, 3]"},
      {"t", "shape: [2, 5, 7]"},
      {"u", "shape: [2, 7, 3]"},
      {"k", "shape: [5, 7], init: randint, low: -9, high: 10"},
      {"ids", "shape: [5], init: randint, high: 7"},
      {"cols", "shape: [5, 2], init: randint, high: 7"},
  };
  return inputs;
}

const std::vector<Family>& families() {
  static const std::vector<Family> all = make_families();
  return all;
}

const Operation* find_operation(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Operation*> index;
    for (const Family& family : families()) {
      for (const Operation& operation : family.operations) index[operation.name] = &operation;
    }
    return index;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

std::string own_name_for(std::string_view name) {
  const std::string folded = without_library(name);
  for (const Synonyms& synonyms : kSynonyms) {
    if (synonyms.foreign.find(" " + folded + " ") != std::string_view::npos) return std::string(synonyms.own);
  }
  for (const Family& family : families()) {
    for (const Operation& operation : family.operations) {
      if (without_library(operation.name) == folded) return std::string(operation.name);
    }
  }
  return "";
}

}  // namespace spmdrun
