#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace spmdrun::testing {

using Texts = std::vector<std::string>;

inline bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// On its two ranks, it sends 8 bytes and then 16.
inline const std::string kRight = R"(mesh: 2
params: {scale: 1}
inputs:
  x: {data: [1, 2, 3, 4]}
steps:
  - xs: shard(x)
  - y: all_gather(xs * scale)
outputs: [y]
)";

// Right on one rank only.
inline const std::string kWrong = R"(mesh: 2
inputs:
  x: {data: [1, 2, 3, 4], placement: replicated}
steps:
  - per_rank:
      - y: all_reduce(x)
outputs: [y]
)";

// Nothing of x is left in f32.
inline const std::string kImprecise = R"(mesh: 2
inputs:
  x: {shape: [4], placement: sharded(0)}
steps:
  - y: all_gather(x + 1e9 - 1e9)
outputs: [y]
)";

// b starts at zero, so da is zero whether or not it is reduced.
inline const std::string kZeroGradient = R"(mesh: 4
inputs:
  x: {shape: [8, 4], placement: sharded(0)}
  a: {shape: [4, 2], placement: replicated}
  b: {shape: [2, 4], init: zeros, placement: replicated}
steps:
  - per_rank:
      - da: grad(mean(tanh(x + x @ a @ b)), a)
outputs: [da]
)";

inline const std::string kMisspelt = R"(mesh: 2
inputs:
  weight: {shape: [2]}
steps:
  - y: wieght + 1
outputs: [y]
)";

inline const std::string kEndless = R"(mesh: 2
inputs:
  x: {shape: [8], placement: replicated}
steps:
  - repeat: 1000000000
    steps:
      - x: sin(x)
outputs: [x]
)";

}  // namespace spmdrun::testing
