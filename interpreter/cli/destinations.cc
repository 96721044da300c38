#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "interpreter/cli/invocation.h"
#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/io/checkpoints.h"
#include "support/output_file.h"

namespace spmdrun {
namespace {

struct Destination {
  std::string_view option;
  std::string path;
};

bool has_ending(std::string_view path, std::initializer_list<std::string_view> endings) {
  return std::any_of(endings.begin(), endings.end(), [&](std::string_view ending) { return path.ends_with(ending); });
}

bool is_named_like_input(std::string_view path) {
  return has_ending(path, {".yaml", ".yml", ".py", ".npy", ".safetensors", ".safetensors.index.json"});
}

void validate_name(const Destination& destination) {
  const std::string& path = destination.path;
  if (destination.option != "--save") {
    if (!is_named_like_input(path)) return;
    refuse(ErrorCode::kUnwritableFile, {},
           fmt::format("{} will not write a report to {}, which is named like a program or its data",
                       destination.option, path),
           fmt::format("{} takes the report's file, or - for standard output", destination.option));
  }
  if (path == "-" || has_ending(path, {".yaml", ".yml", ".json", ".npy", ".npz", ".pt", ".pth"})) {
    refuse(ErrorCode::kUnwritableFile, {},
           fmt::format("--save writes a safetensors file, which `{}` does not name", path),
           "end the name with .safetensors");
  }
}

std::vector<Destination> destinations_of(const Invocation& invocation) {
  std::vector<Destination> all = {{"--json", invocation.json_path}, {"--junit", invocation.junit_path},
                                  {"--csv", invocation.csv_path},   {"--trace", invocation.trace_path},
                                  {"--html", invocation.html_path}, {"--save", invocation.options.save_path}};
  std::erase_if(all, [](const Destination& destination) { return destination.path.empty(); });
  return all;
}

bool holds_tensors(const std::string& path) try {
  Checkpoints().has(path, {}, {});  // reads the header
  return true;
} catch (const Refusal&) {
  return false;
}

bool holds_library(const std::string& path) try {
  Sources sources;
  return syntax::is_library(sources, syntax::read_source(path, sources));
} catch (const Refusal&) {
  return false;
}

}  // namespace

void protect_possible_inputs(const Invocation& invocation) {
  for (const auto& [option, path] : destinations_of(invocation)) {
    std::error_code ignored;
    if (option == "--save" || !std::filesystem::is_regular_file(path, ignored) || may_overwrite_with_json(path))
      continue;
    if (!holds_tensors(path) && !holds_library(path)) continue;
    refuse(ErrorCode::kUnwritableFile, {},
           fmt::format("{} would overwrite {}, which holds tensors or functions that a program may read", option, path),
           "write to another file");
  }
}

void protect_files_read(const Invocation& invocation, const Report& report) {
  for (const auto& [option, path] : destinations_of(invocation)) {
    // A run refuses to start if --save would.
    if (option == "--save" || path == "-") continue;
    for (const std::string& file : report.files_read) {
      if (!is_same_file(path, file)) continue;
      refuse(ErrorCode::kUnwritableFile, {},
             fmt::format("{} would overwrite {}, which the program reads", option, path), "write to another file");
    }
  }
}

void validate_destinations(const Invocation& invocation) {
  const std::vector<Destination> all = destinations_of(invocation);
  for (auto destination = all.begin(); destination != all.end(); ++destination) {
    const std::string& path = destination->path;
    const auto protect = [&](std::string_view what, const std::string& input) {
      if (path == "-" || !is_same_file(path, input)) return;
      refuse(ErrorCode::kUnwritableFile, {},
             fmt::format("{} would overwrite the {}, {}", destination->option, what, path), "write to another file");
    };
    for (const std::string& program : invocation.operands) protect("program", program == "-" ? "/dev/stdin" : program);
    if (!invocation.exercise_path.empty()) protect("exercise", invocation.exercise_path);
    if (!invocation.hardware.empty()) protect("hardware", invocation.hardware);
    for (const InputFile& input : invocation.overrides.inputs) protect("file of --input", input.path);
    validate_name(*destination);
    for (auto other = all.begin(); other != destination; ++other) {
      if (!is_same_file(path, other->path)) continue;
      refuse(ErrorCode::kUnwritableFile, {},
             fmt::format("{} and {} both write to {}", other->option, destination->option, path),
             "give each a file of its own");
    }
    if (path != "-") require_writable(path, destination->option);
  }
}

void validate_hardware_destination(const std::string& path) {
  require_writable(path, "calibrate");
  if (struct stat file = {}; stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode) || file.st_size == 0) return;
  try {
    Sources sources;
    parse_hardware(sources, syntax::read_source(path, sources));
  } catch (const Refusal&) {
    refuse(ErrorCode::kUnwritableFile, {},
           fmt::format("calibrate would overwrite {}, which is not a hardware file", path), "write to another file");
  }
}

bool may_overwrite_with_json(const std::string& path) {
  constexpr std::string_view kStart = R"({"version":1,"verdict":)";
  if (path == "-") return true;
  if (is_named_like_input(path)) return false;
  if (struct stat file = {}; stat(path.c_str(), &file) != 0 || file.st_size == 0) return true;
  std::string start(kStart.size(), '\0');
  std::ifstream(path).read(start.data(), static_cast<std::streamsize>(start.size()));
  return start == kStart;
}

}  // namespace spmdrun
