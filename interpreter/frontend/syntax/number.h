#pragma once

#include <optional>
#include <string_view>

#include "ops/ir/scalar.h"
#include "support/source.h"

namespace spmdrun::syntax {

// A number as Python, YAML or JSON writes it, with its sign: 1_000, 1e-3, 0x10, -.inf, NaN, True. Nothing if the text
// is not one. Refuses a number that is too large, or that those languages read differently.
std::optional<Scalar> read_number(std::string_view text, Span span);

// `inf`, `true` and `false`: the numbers that an expression writes as words.
std::optional<Scalar> constant_named(std::string_view word);

// A type by any of its names, which may have a module before it: f32, float32, torch.float32.
std::optional<DType> dtype_spelt(std::string_view name);

}  // namespace spmdrun::syntax
