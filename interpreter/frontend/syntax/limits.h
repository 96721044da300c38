// What the readers of programs accept at most. Each is far above real use.
#pragma once

#include <cstddef>
#include <cstdint>

namespace spmdrun::syntax {

constexpr size_t kMaxProgramBytes = size_t{16} << 20;
// Of lists and maps in YAML, and of brackets, signs and powers in one expression.
constexpr int kMaxNesting = 64;
// Of an expression's tree, so that whatever recurses over it has stack enough. `a + b + c` is 3 high.
constexpr int kMaxExpressionHeight = 1000;
constexpr int64_t kMaxMeshRanks = int64_t{1} << 20;
constexpr int kMaxImports = 256;
// How much text the defaults beside `fields` may stand for, over all the fields that take them.
constexpr size_t kMaxDefaultedBytes = size_t{1} << 20;
constexpr size_t kMaxErrors = 20;

// How much text all the aliases of a program may stand for.
constexpr size_t max_aliased_bytes(size_t program_bytes) { return program_bytes + (size_t{1} << 20); }

}  // namespace spmdrun::syntax
