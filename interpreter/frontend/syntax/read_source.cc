#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "interpreter/frontend/syntax/limits.h"
#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/frontend/syntax/text.h"
#include "support/diagnostic.h"

namespace spmdrun::syntax {
namespace {

[[noreturn]] void refuse_unreadable(const std::string& name, int error) {
  refuse(ErrorCode::kUnreadableFile, {},
         fmt::format("cannot read {}: {}", name, std::generic_category().message(error)),
         error == EISDIR ? "to run every program in a folder, use `spmdrun test`" : "check the path");
}

std::string read_all(std::FILE* file, const std::string& name) {
  std::string bytes;
  std::array<char, 16384> block{};
  while (const size_t count = std::fread(block.data(), 1, block.size(), file)) {
    if (bytes.size() + count > kMaxProgramBytes) {
      refuse(ErrorCode::kOverLimit, {},
             fmt::format("{} is larger than the {} MiB that a program may be", name, kMaxProgramBytes >> 20),
             "keep large tensors in a .npy or .safetensors file, and name it with `file:`");
    }
    bytes.append(block.data(), count);
  }
  if (std::ferror(file) != 0) refuse_unreadable(name, errno);
  return bytes;
}

}  // namespace

int read_source(const std::string& path, Sources& sources) {
  if (path == "-") return sources.add("<stdin>", normalize_text(read_all(stdin, "standard input")));
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) refuse_unreadable(path, errno);
  return sources.add(path, normalize_text(read_all(file.get(), path)));
}

}  // namespace spmdrun::syntax
