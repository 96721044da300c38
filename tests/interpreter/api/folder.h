// A program among the files that it reads.
#pragma once

#include <doctest/doctest.h>

#include <string>
#include <utility>
#include <vector>

#include "interpreter/io/tensor_file.h"
#include "tests/common/programs.h"
#include "tests/common/scratch.h"

namespace spmdrun::testing {

using Numbers = std::vector<double>;

struct Folder : Scratch {
  // Each tensor is a vector of f32.
  std::string save(const std::string& name,
                   const std::vector<std::pair<std::string, std::vector<float>>>& vectors) const {
    std::vector<std::pair<std::string, HostTensor>> tensors;
    for (const auto& [key, elements] : vectors) {
      const auto* first = reinterpret_cast<const std::byte*>(elements.data());
      tensors.emplace_back(
          key, HostTensor{DType::kF32, {std::ssize(elements)}, {first, first + elements.size() * sizeof(float)}});
    }
    return write(name, encode_safetensors(tensors));
  }

  Report run(const std::string& program, const RunOptions& options = {}) const {
    return run_program({write("main.yaml", program)}, options);
  }

  Report verified(const std::string& program, const RunOptions& options = {}) const {
    Report report = run(program, options);
    INFO(text_of(report));
    REQUIRE(verdict_of(report) == "verified");
    return report;
  }

  // The first error must have the code, and the report the words.
  Report rejected(const std::string& program, const std::string& code, const std::string& words,
                  const RunOptions& options = {}) const {
    Report report = run(program, options);
    INFO(program, text_of(report));
    REQUIRE(report.first_error() != nullptr);
    CHECK(name_of(report.first_error()->code) == code);
    CHECK(text_of(report).find(words) != std::string::npos);
    return report;
  }
};

inline bool prints(const Report& report, const std::string& words) {
  return text_of(report).find(words) != std::string::npos;
}

}  // namespace spmdrun::testing
