// What people bring along from Python and PyTorch, and how this language writes it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "support/source.h"

namespace spmdrun::syntax {

// Explains a word or symbol that cannot stand where it does, if it is a known one: `&&`, `^`, `for`.
void refuse_if_python_token(std::string_view token, Span span);

// The expression that means `object.attribute`, or `object.attribute(arguments)`; "" if there is none.
std::string spelling_of_attribute(std::string_view object, std::string_view attribute,
                                  std::optional<std::string_view> arguments);

// Refuses an attribute or a method as it is `written`, with what spelling_of_attribute() gave for it.
[[noreturn]] void refuse_spelling(std::string_view written, Span span, std::string_view reason,
                                  const std::string& spelling);

// What takes the place of the statement of a PyTorch script that a line has, such as `print(x)` or `loss.backward()`;
// "" if it has none.
std::string advice_for_statement(std::string_view line);

// `torch` in `torch.relu(x)`, as opposed to `x` in `x.relu()`.
bool is_module(std::string_view name);

}  // namespace spmdrun::syntax
