// `import`: the files whose functions a program brings in.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include "interpreter/frontend/syntax/limits.h"
#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/frontend/syntax/reader.h"
#include "interpreter/frontend/syntax/text.h"

namespace spmdrun::syntax {
namespace {

namespace fs = std::filesystem;

// A depth-first walk. A file is known by its canonical path, so it is read once however it is named.
class ImportLoader {
 public:
  ImportLoader(Program& program, Sources& sources) : program_(program), sources_(sources) {
    std::error_code ignored;
    const int source = program.mesh_span.source;
    open_.push_back({fs::canonical(sources.name(source), ignored), source, {}});
  }

  void load_all(const std::string& folder) {
    for (const Word& path : program_.imports) load(path, folder);
    DeclaredNames declared;
    std::vector<Diagnostic> clashes;
    for (const auto* functions : {&program_.imported_functions, &program_.functions}) {
      for (const Function& function : *functions) {
        const auto [first, is_new] = declared.try_emplace(function.name.text, function.name.span);
        if (!is_new && clashes.size() < kMaxErrors) clashes.push_back(clash(function.name, first->second));
      }
    }
    if (!clashes.empty()) throw Refusal(std::move(clashes));
  }

 private:
  struct OpenImport {
    fs::path identity;
    int source = 0;
    Span named_at;
  };

  Diagnostic clash(const Word& name, Span first) const {
    return {ErrorCode::kDuplicateName,
            fmt::format("the function `{}` is defined in both {} and {}", excerpt(name.text),
                        sources_.name(first.source), sources_.name(name.span.source)),
            name.span,
            "rename or remove one of them",
            "",
            {{first, "first defined here"}}};
  }

  // Returns the file's source.
  int load(const Word& written, const std::string& folder) {
    const std::string path = path_from(folder, written.text);
    const fs::path identity = identity_of(path, written.span);
    refuse_cycle(identity, written.span);
    if (const auto known = loaded_.find(identity); known != loaded_.end()) return known->second;

    const int source = sources_.add_import(path, normalize_text(read(identity, written.span)));
    loaded_[identity] = source;
    Library library = parse_library(sources_, source);
    open_.push_back({identity, source, written.span});
    std::set<int> visible = {source};
    for (const Word& inner : library.imports) {
      const std::set<int>& more = program_.visible_sources.at(load(inner, fs::path(path).parent_path()));
      visible.insert(more.begin(), more.end());
    }
    open_.pop_back();
    program_.visible_sources[source] = std::move(visible);
    std::ranges::move(library.functions, std::back_inserter(program_.imported_functions));
    return source;
  }

  // Reading a pipe could wait for ever.
  static fs::path identity_of(const std::string& path, Span span) {
    std::error_code error;
    fs::path identity = fs::canonical(path, error);
    if (!error && path.find('\0') == std::string::npos && fs::is_regular_file(identity, error)) return identity;
    refuse(ErrorCode::kUnreadableFile, span,
           fmt::format("cannot import {}: {}", path, error ? error.message() : "it is not a regular file"),
           "give the library's path with its .yaml, relative to the file that imports it");
  }

  std::string read(const fs::path& file, Span span) try {
    if (sources_.last_import() == kMaxImports) {
      refuse(ErrorCode::kOverLimit, span, fmt::format("a program may import at most {} files", kMaxImports),
             "join some of them");
    }
    std::string bytes = read_bytes(file);
    bytes_ += bytes.size();
    if (bytes_ <= kMaxProgramBytes) return bytes;
    refuse(
        ErrorCode::kOverLimit, span,
        fmt::format("the imported files are larger than the {} MiB that they may be together", kMaxProgramBytes >> 20),
        "import only the libraries that the program calls");
  } catch (Refusal& refusal) {
    refusal.diagnostics.front().span = span;
    throw;
  }

  void refuse_cycle(const fs::path& identity, Span span) const {
    const auto first = std::ranges::find(open_, identity, &OpenImport::identity);
    if (first == open_.end()) return;
    const std::string& name = sources_.name(first->source);
    Diagnostic error{ErrorCode::kRecursion, name + " imports itself", span, "remove this import"};
    std::vector<std::string> between;
    for (auto file = first + 1; file != open_.end(); ++file) {
      between.push_back(sources_.name(file->source));
      error.causes.push_back({file->named_at, "this import is part of the cycle"});
    }
    if (!between.empty()) {
      error.message += ", through " + join_words(between, "and");
      error.help = "move the functions that these files share to a library of their own, which imports none of them";
    }
    throw Refusal(std::move(error));
  }

  Program& program_;
  Sources& sources_;
  std::vector<OpenImport> open_;  // the program, and the files that led to the one that is being read
  std::map<fs::path, int> loaded_;
  size_t bytes_ = 0;
};

}  // namespace

std::string path_from(const std::string& folder, const std::string& path) {
  return path.starts_with('/') || folder.empty() || folder == "." ? path : folder + "/" + path;
}

void load_imports(Program& program, const std::string& folder, Sources& sources) {
  if (!program.imports.empty()) ImportLoader(program, sources).load_all(folder);
}

}  // namespace spmdrun::syntax
