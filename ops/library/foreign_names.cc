#include <cctype>
#include <string>

#include "ops/library/operation.h"

namespace spmdrun {
namespace {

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
    {"softmax(q @ transpose(k) / sqrt(width)) @ v", " scaleddotproductattention "},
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
