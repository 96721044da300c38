#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ops/ir/dtype.h"
#include "placement/mesh.h"

namespace spmdrun {

// `--input NAME=FILE[:KEY]`. It takes the place of the source of an input, or of a part of one.
struct InputFile {
  std::string name;
  std::string path;  // relative to the working directory
  std::optional<std::string> key;
};

// It is read once, so that every run of every submission has the same text.
struct ExerciseFile {
  std::string path;
  std::string text;  // as the file has it
};

// Other values, chosen by the seed, for the inputs that are not random: see interpreter/api/redraw_inputs.h.
struct Redraw {
  enum Kind : uint8_t { kNone, kPerturb, kResample };
  Kind kind = kNone;
  std::vector<std::string> dropped_outputs;  // that only the values under `expect` can judge
};

// What a caller changes about a program.
struct Overrides {
  std::optional<int> ranks;
  std::vector<MeshAxis> mesh;                               // the program's other axes keep their sizes
  std::vector<std::pair<std::string, std::string>> params;  // name, and an expression
  std::optional<DType> dtype;
  std::optional<uint64_t> seed;
  std::string folder = ".";  // what the program's files are relative to
  std::vector<InputFile> inputs;
  // If it is given, the program is a submission: only its steps and functions count, and all else is the exercise's.
  std::optional<ExerciseFile> exercise;
  Redraw redraw;
};

}  // namespace spmdrun
