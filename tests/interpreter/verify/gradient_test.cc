// Wrong gradients that a clip or a sign hides, and right ones that are corrected later.
#include <doctest/doctest.h>

#include "tests/interpreter/verify/cases.h"

namespace spmdrun::testing {
namespace {

TEST_CASE("gradients: right programs verify") {
  check_verified({
      {"a gradient that is divided later", "f32", R"(
  - per_rank:
      - g: all_reduce(grad(mean((x @ w) ** 2), w))
      - y: w - 0.1 * g / size())"},
      {"a gradient that is divided after it is clipped", "f32", R"(
  - per_rank:
      - g: all_reduce(grad(mean((x @ w) ** 2), w))
      - y: w - 0.1 * g * minimum(1, 0.01 * size() / sqrt(sum(g * g))) / size())"},
      {"a gradient that is divided with the whole update", "f32", R"(
  - per_rank:
      - y: (w * size() - 0.1 * all_reduce(grad(mean((x @ w) ** 2), w))) / size())"},
      {"a gradient that is divided with its weight decay, before a sign", "f32", R"(
  - per_rank:
      - y: w - 0.1 * sign((all_reduce(grad(mean((x @ w) ** 2), w)) + size() * w) / size()))"},
      {"shards of a summed gradient that are divided after they are clipped", "f32", R"(
  - part: shard(w)
  - per_rank:
      - g: grad(mean((x @ all_gather(part, grad=adjoint)) ** 2), part)
      - norm: sqrt(all_reduce(sum(g * g)))
      - y: all_gather(part - g / norm * minimum(norm / size(), 0.001)))"},
  });
}

TEST_CASE("gradients: wrong programs are mismatches") {
  check_mismatch({
      {"a wrong gradient that a sign hides",
       "f32",
       R"(
  - per_rank:
      - y: w - 0.1 * sign(all_reduce(grad(mean((x @ w) ** 2), w))))",
       {"hidden-fault"}},
      {"a gradient summed twice, hidden",
       "f32",
       R"(
  - per_rank:
      - g: all_reduce(grad(sum((x @ w) ** 2), w))
      - y: w - 0.1 * sign(all_reduce(g)))",
       {"hidden-fault"}},
      {"one gradient of a bucket is mended, the other not",
       "f32",
       R"(
  - b: sum(w, dim=0)
  - per_rank:
      - g, h: grad(mean((x @ w + b) ** 2), w, b)
      - g, h: all_reduce(g, h)
      - y: g / size() + sign(h))",
       {"hidden-fault"}},
      {"a wrong gradient that clipping hides",
       "f32",
       R"(
  - per_rank:
      - g: all_reduce(grad(mean((x @ w) ** 2), w))
      - y: w - 0.1 * g * minimum(1, 0.001 / sqrt(sum(g * g))))",
       {"hidden-fault"}},
      {"a wrong gradient that clipping hides, and that another use divides",
       "f32",
       R"(
  - per_rank:
      - g: all_reduce(grad(mean((x @ w) ** 2), w))
      - logged: g / size()
      - y: w - 0.1 * g * minimum(1, 0.001 / sqrt(sum(g * g))))",
       {"hidden-fault"}},
      {"a wrong gradient that a sign hides, in a loop that divides its loss",
       "f32",
       R"(
  - per_rank:
      - repeat: 4
        steps:
          - loss: all_reduce(mean((x @ w) ** 2)) / size()
          - w: w - 0.01 * sign(all_reduce(grad(mean((x @ w) ** 2), w)))
  - y: w + loss)",
       {"hidden-fault"}},
      {"shards of a wrong gradient that clipping hides",
       "f32",
       R"(
  - part: shard(w)
  - per_rank:
      - g: grad(mean((x @ all_gather(part, grad=adjoint)) ** 2), part)
      - y: all_gather(part - g * minimum(1, 0.001 / sqrt(all_reduce(sum(g * g))))))",
       {"hidden-fault"}},
      {"shards of a wrong gradient that a sign hides",
       "f32",
       R"(
  - part: shard(w)
  - per_rank:
      - y: all_gather(part - 0.1 * sign(grad(mean((x @ all_gather(part, grad=adjoint)) ** 2), part))))",
       {"hidden-fault"}},
      {"a second division outside per_rank that clipping hides",
       "f32",
       R"(
  - g: all_reduce(grad(mean((x @ w) ** 2), w)) / size()
  - y: w - g * minimum(1, 0.001 / sqrt(sum(g * g))))",
       {"hidden-fault"}},
      {"a wrong gradient that shows, which is said once",
       "f32",
       R"(
  - per_rank:
      - y: w - 0.1 * all_reduce(grad(mean((x @ w) ** 2), w)))",
       {"differs-from-one-device"}},
  });
}

}  // namespace
}  // namespace spmdrun::testing
