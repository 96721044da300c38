#include "interpreter/cli/option_values.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>

#include "interpreter/frontend/sema/check.h"
#include "interpreter/frontend/syntax/number.h"
#include "interpreter/io/checkpoints.h"

namespace spmdrun::cli {

void refuse_line(std::string message, std::string help) {
  refuse(ErrorCode::kCommandLine, {}, std::move(message), std::move(help));
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : text) {
    if (c == separator) {
      parts.emplace_back();
    } else if (c != ' ' || !parts.back().empty()) {
      parts.back() += c;
    }
  }
  return parts;
}

uint64_t whole_number(std::string_view what, const std::string& text, uint64_t least, uint64_t most) {
  uint64_t number = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool is_number = result.ec == std::errc() && result.ptr == text.data() + text.size();
  if (is_number && number >= least && number <= most) return number;
  refuse(is_number ? ErrorCode::kBadOption : ErrorCode::kCommandLine, {}, fmt::format("{} cannot be `{}`", what, text),
         fmt::format("give a whole number from {} to {}", least, most));
}

int axis_size(std::string_view what, const std::string& text) {
  return static_cast<int>(whole_number(what, text, 1, kMaxPlannedRanks));
}

std::pair<std::string, std::string> assignment(std::string_view option, const std::string& text,
                                               std::string_view example) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos || equals + 1 == text.size()) {
    refuse_line(fmt::format("{} takes NAME=VALUE, not `{}`", option, text),
                fmt::format("for example, {} {}", option, example));
  }
  return {text.substr(0, text.find_last_not_of(' ', equals - 1) + 1), text.substr(equals + 1)};
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// A path and a key may both have colons. The path is the longest that exists, or else it ends at the last colon.
InputFile parse_input(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos || equals + 1 == text.size()) {
    refuse_line(fmt::format("--input takes NAME=FILE or NAME=FILE:KEY, not `{}`", text),
                "for example, --input x=batch.safetensors:tokens");
  }
  const auto [name, value] = assignment("--input", text, "");
  const auto has_first_file = [](std::string path) {
    for (const std::string_view index : kIndexPlaceholders) path = fill_placeholder(path, index, 0);
    return exists(fill_placeholder(path, "rank", 0));
  };
  size_t end = value.size();
  while (end != std::string::npos && !has_first_file(value.substr(0, end)))
    end = end == 0 ? std::string::npos : value.rfind(':', end - 1);
  if (end == std::string::npos) {
    end = value.rfind(':');
    if (end == 0 || value.find_first_of("/}", end) != std::string::npos) end = std::string::npos;
  }
  if (end >= value.size()) return {name, value, std::nullopt};
  if (end + 1 == value.size())
    refuse_line(fmt::format("--input {} has no key after its colon", text), "remove the colon");
  return {name, value.substr(0, end), value.substr(end + 1)};
}

MeshOption mesh_of_ranks(std::string_view option, const std::string& text) {
  const int ranks = axis_size(option, text);
  return {std::to_string(ranks), ranks};
}

MeshOption parse_mesh(const std::string& text) {
  if (text.find_first_not_of("0123456789") == std::string::npos) return mesh_of_ranks("--mesh", text);
  MeshOption mesh;
  for (const std::string& part : split(text, ',')) {
    const auto [name, size] = assignment("--mesh", part, "dp=2,tp=4");
    if (std::ranges::count(mesh.axes, name, &MeshAxis::name) > 0) {
      refuse_line(fmt::format("--mesh gives {} twice", name),
                  "`spmdrun test` and `spmdrun plan` take several meshes, each after its own --mesh");
    }
    mesh.axes.push_back({name, axis_size("the size of " + name, size)});
    mesh.text += fmt::format("{}{}={}", mesh.text.empty() ? "" : ",", name, mesh.axes.back().size);
  }
  return mesh;
}

DType float_type(const std::string& text) {
  const std::optional<DType> dtype = dtype_named(text);
  if (!dtype || !is_arithmetic_float(*dtype))
    refuse_line(fmt::format("--dtype cannot be `{}`", text), "give f64, f32, bf16 or f16");
  return *dtype;
}

double seconds(const std::string& text) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  if (*end != '\0' || !(number > 0)) {
    refuse_line(fmt::format("--timeout cannot be `{}`", text), "give a number of seconds above 0, or inf");
  }
  return number;
}

double fix_seconds(const std::string& text) {
  constexpr double kMaxFixSeconds = 86'400;
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  if (*end == '\0' && number >= 0 && number <= kMaxFixSeconds) return number;
  refuse_line(fmt::format("--fix-time cannot be `{}`", text),
              fmt::format("give a number of seconds up to {}, or 0 for no search", kMaxFixSeconds));
}

double memory_size(const std::string& text) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  std::string unit = end;
  std::erase(unit, ' ');
  std::ranges::transform(unit, unit.begin(), [](unsigned char c) { return std::tolower(c); });
  // As for `docker run --memory`, G and GB are GiB.
  for (const auto& [letter, bytes] : {std::pair('m', 0x1p20), std::pair('g', 0x1p30)}) {
    const std::string name(1, letter);
    if (number > 0 && (unit == name || unit == name + "b" || unit == name + "ib")) return number * bytes;
  }
  refuse_line(fmt::format("--memory cannot be `{}`", text), "give a size with its unit, such as 512MiB or 2GiB");
}

std::string backend_name(const std::string& text) {
  if (text != "auto" && text != "cpu" && text != "cuda") {
    refuse_line(fmt::format("there is no back end `{}`", text), "give auto, cpu or cuda");
  }
  return text;
}

double token_count(const std::string& text) {
  const std::optional<Scalar> number = syntax::read_number(text, {});
  const double tokens = number && number->dtype() != DType::kBool ? number->as_real() : 0;
  if (tokens >= 1 && tokens <= 1e18) return tokens;
  refuse_line(fmt::format("--tokens cannot be `{}`", text),
              "give the tokens of the whole step, over all ranks, as a plain number: 4194304, 4_194_304 or 4e6");
}

// A comma within brackets is part of a value.
VariedParam parse_varied(const std::string& text) {
  const auto [name, list] = assignment("--vary", text, "MICRO=1,2,4");
  VariedParam param = {name};
  int64_t open = 0;
  for (const std::string& part : split(list, ',')) {
    if (open <= 0 && part.empty()) refuse_line(fmt::format("--vary {} has an empty value", text), "remove a comma");
    open > 0 ? param.values.back() += ", " + part : param.values.emplace_back(part);
    for (const char c : part) open += c == '[' || c == '(' ? 1 : (c == ']' || c == ')' ? -1 : 0);
  }
  return param;
}

}  // namespace spmdrun::cli
