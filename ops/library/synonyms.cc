// How this language writes what other libraries have a name for.
#include <cctype>
#include <string>
#include <string_view>

#include "ops/library/operation.h"

namespace spmdrun {
namespace {

struct Synonyms {
  // A bare name is offered as a fix, so it must mean the same with the same arguments. Anything else is spelt out.
  std::string_view own;
  std::string_view foreign;  // in lower case, without underscores, each between spaces
};

constexpr Synonyms kSynonyms[] = {
    // NOLINT(modernize-avoid-c-arrays)
    {"all_reduce", " psum allreducecoalesced "},
    {"all_reduce(x, async=true)", " iallreduce "},
    {"all_reduce(x, op=avg)", " pmean "},
    {"all_reduce(x, op=max)", " pmax "},
    {"all_reduce(x, op=min)", " pmin "},
    {"all_gather", " allgatherintotensor allgatherbase allgathertensor allgatherv iallgather fulltensor "},
    {"reduce_scatter", " psumscatter reducescattertensor reducescatterbase reducescatterblock "},
    {"all_to_all", " alltoallsingle "},
    {"all_to_all(x, counts=c, capacity=M)", " alltoallv raggedalltoall "},
    {"broadcast", " bcast ibcast pbroadcast "},
    {"shard", " scatterv distributetensor deviceput "},
    {"shard(x, dim=0)", " sharded "},
    {"gather", " gatherv "},
    {"send(x, dst=r, async=true)", " isend "},
    {"recv(like=x, src=r, async=true)", " irecv "},
    {"wait(handles)", " waitall "},
    {"shift(x, by=1)", " ppermute pshuffle sendrecv batchisendirecv collectivepermute "},
    {"rank", " getrank commrank axisindex processindex "},
    {"size", " getworldsize worldsize commsize commcount axissize devicecount "},
    {"grad(loss, w)", " gradient valueandgrad vjp "},
    {"recompute(f(x))", " checkpoint remat "},
    {"detach", " stopgradient "},
    {"concat", " cat concatenate "},
    {"matmul", " mm bmm mv dot "},
    {"x @ y", " gemm "},
    {"x @ w.T + b", " linear "},
    {"reshape", " view "},
    {"reshape(x, [-1])", " flatten ravel "},
    {"unsqueeze", " expanddims "},
    {"transpose", " swapaxes t "},
    {"max", " amax "},
    {"min", " amin "},
    {"clamp", " clip "},
    {"cast", " to astype "},
    {"cast(x, f32)", " float "},
    {"cast(x, f16)", " half "},
    {"narrow(x, dim, start, length)", " slice dynamicslice "},
    {"take_along_dim", " takealongaxis "},
    {"embedding(ids, x), for rows of x", " indexselect take "},
    {"x ** y", " pow power "},
    {"x ** 2", " square "},
    {"split(x, sizes, dim), or shard(x) for a part on each rank", " tensorsplit "},
    {"concat([x] * n, dim); repeat_interleave(x, n, dim) repeats each entry in place", " tile "},
    {"conv2d(unsqueeze(x, -2), unsqueeze(weight, -2))", " conv1d "},
    {"flip(x, [1])", " fliplr "},
    {"flip(x, [0])", " flipud "},
    {"sort(x, dim=0)[0]", " msort "},
    {"1 - erf(x)", " erfc "},
    {"assume", " fromlocal "},
    {"sqrt(var(x))", " std "},
    {"sqrt(sum(x * x))", " norm vectornorm "},
    {"x * rsqrt(sum(x * x, dim=-1, keepdim=true))", " normalize "},
    {"mean((x - y) ** 2)", " mseloss "},
    {"where(mask, value, x)", " maskedfill "},
    {"zeros_like(x) + 1", " oneslike "},
    {"cast(rand_like(x) < x, like=x)", " bernoulli "},
    {"attention", " scaleddotproductattention dotproductattention sdpa flashattention flashattnfunc "},
    {"clip_by_global_norm", " clipgradnorm "},
    {"x + y", " add "},
    {"x - y", " sub subtract "},
    {"x * y", " mul multiply "},
    {"x / y", " div divide truedivide "},
    {"x // y", " floordivide "},
    {"x % y", " remainder mod "},
    {"-x", " neg negative "},
    {"a & b", " logicaland bitwiseand "},
    {"a | b", " logicalor bitwiseor "},
    {"~a", " logicalnot bitwisenot "},
    {"map(f, tree)", " treemap "},
    {"leaves(tree)", " treeleaves treeflatten "},
    {"record(name=value)", " dict namedtuple "},
    {"x == y", " eq "},
    {"x != y", " ne notequal "},
    {"x < y", " lt less "},
    {"x <= y", " le lessequal "},
    {"x > y", " gt greater "},
    {"x >= y", " ge greaterequal "},
    {"abs", " absolute fabs "},
    {"sign", " sgn "},
    {"round", " rint around "},
    {"sigmoid", " expit "},
    {"silu", " swish "},
    {"sign(x) * floor(abs(x))", " trunc "},
    {"sin(x) / cos(x)", " tan "},
    {"(exp(x) - exp(-x)) / 2", " sinh "},
    {"(exp(x) + exp(-x)) / 2", " cosh "},
    {"log(x) / log(2)", " log2 "},
    {"log(x) / log(10)", " log10 "},
    {"log(1 + x)", " log1p "},
    {"2 ** x", " exp2 "},
    {"exp(x) - 1", " expm1 "},
    {"-softplus(-x)", " logsigmoid "},
    {"softmax(-x)", " softmin "},
    {"clamp(x, 0, 6)", " relu6 "},
    {"where(x > 0, x, exp(x) - 1)", " elu "},
    {"where(x > 0, x, 0.01 * x)", " leakyrelu "},
    {"argmax(-x)", " argmin "},
    {"exp(cumsum(log(x), dim)), if x is positive", " cumprod "},
    {"unsqueeze(x, 1) * y", " outer "},
    {"zeros(shape) + value", " full "},
    {"zeros_like(x) + value", " fulllike "},
    {"randn_like(zeros(shape)), or an input with `init: normal`", " randn "},
    {"rand_like(zeros(shape)), or an input with `init: uniform`", " rand "},
    {"as an input, with `init: randint`", " randint "},
    {"as an input, with `data`", " tensor array astensor "},
    {"arange", " range "},
    {"cast(x, i64)", " long "},
    {"zeros_like(x)", " zero "},
    {"x + zeros(shape)", " broadcastto expand "},
    {"reshape(x, shape(y))", " reshapeas viewas "},
    {"concat(tensors, dim)", " hstack vstack dstack "},
    {"tril(ones([n, n]))", " tri "},
    {"a * sigmoid(b), for the two halves of x", " glu "},
    // These are a letter away from a name that means something else.
    {"by hand, under `functions`", " conv3d erfinv isin rrelu selu sinc svd vars "},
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

std::string own_name_for(std::string_view name) {
  const std::string folded = without_library(name);
  // These two share their names with collectives.
  if (name == "torch.gather") return "take_along_dim(x, indices, dim)";
  if (name == "torch.scatter") return "index_add(x, dim, indices, source), which adds whole slices";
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
