// A program as written. Nothing here has been evaluated, and no name has been looked up.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ops/ir/dtype.h"
#include "ops/ir/input.h"
#include "ops/ir/pipeline_schedule.h"
#include "ops/ir/scalar.h"
#include "support/source.h"

namespace spmdrun::syntax {

struct Word {
  std::string text;
  Span span;
};

struct Expr {
  enum Kind : uint8_t {
    kNumber,       // `number`, which may be inf, true or false
    kName,         // `text`
    kText,         // a quoted `text`
    kList,         // `items`
    kCall,         // `text`(items); the callee may have dots, so that `dist.all_reduce` can be answered
    kIndex,        // items[0][items[1], items[2], ..]
    kSlice,        // items[0]:items[1]:items[2], as an index
    kOmitted,      // a part of a slice that is left out
    kEllipsis,     // `...`, as an index
    kField,        // items[0].`text`
    kUnary,        // `text` is "-", "+", "~" or "not"
    kBinary,       // `text` is the operator, which may be "and", "or", "is" or "is not"
    kConditional,  // items[1] if items[0] else items[2]
  };

  Kind kind = kNumber;
  Span span;     // includes the brackets around an operand, but not its own
  int site = 0;  // rises in the order of evaluation: operands, then their operation, then the step
  Scalar number;
  std::string text;
  std::vector<Expr> items;
  Word keyword;  // if this is a call's argument that is given by keyword
};

struct Step {
  enum Kind : uint8_t { kBind, kRepeat, kPerRank, kReturn, kIf, kAssert };

  Kind kind = kBind;
  Span span;                 // from its key to the end of its expression; of a block, the first line
  int site = 0;              // above the sites of `values`, and below those of `body`
  std::vector<Word> names;   // what kBind binds; for kRepeat, the name after `as`, if any
  std::vector<Expr> values;  // separated by commas; for kRepeat, the count; for kIf and kAssert, the condition
  std::vector<Step> body;
  std::vector<Step> otherwise;                          // of kIf: the steps under `else`
  std::string message;                                  // of kAssert
  PipelineSchedule schedule = PipelineSchedule::kNone;  // of kRepeat
};

struct Function {
  Word name;
  std::vector<Word> parameters;
  std::vector<std::optional<Expr>> defaults;  // one for each parameter: `f(x, eps=1e-8)`
  std::vector<Step> body;                     // ends with its only `return`, which may be last in a last per_rank block
};

struct Definition {
  Word name;
  Expr value;
};

// `sharded(0)` is one entry with an empty name; a map has an entry for each key, in the order written.
struct Placements {
  std::vector<Definition> entries;
  Span span;
};

struct FileReference {
  Word path;
  std::optional<Word> key;
  bool is_default = false;  // it stands beside `fields`, so other fields may read it too
};

// The keys that inputs and expectations share.
struct TensorSpec {
  Word name;
  std::optional<Expr> shape;  // should give a list
  std::shared_ptr<const WrittenTensor> data;
  std::optional<FileReference> file;
  std::shared_ptr<const WrittenPieces> pieces;
  std::optional<Placements> placement;
};

// Exactly one of shape, data, file, pieces and fields is there, with only the keys that go with it. The defaults beside
// `fields` have been handed down, so a record has only its name, its fields and perhaps a count.
struct Input : TensorSpec {
  GeneratedTensor::Kind init = GeneratedTensor::kNormal;
  std::optional<Expr> deviation;
  std::optional<Expr> low;
  std::optional<Expr> high;
  std::optional<Expr> count;
  std::optional<DType> dtype;
  std::optional<Word> key;  // in the file that --input gives; a field with a `shape` may have one too
  std::vector<Input> fields;
};

// At most one of data, file, equals and pieces is there.
struct Expectation : TensorSpec {
  std::optional<Expr> equals;
  std::optional<Expr> rel_error;
};

struct Axis {
  Word name;  // "world" for `mesh: 4`
  int64_t size = 1;
};

// Where a fix can add a step after the last one.
struct StepsEnd {
  Span span;                  // empty; it does not exist if there are no steps
  std::optional<int> indent;  // of the dashes, unless the list is in brackets
};

// A file that has only `description`, `import` and `functions`.
struct Library {
  std::vector<Word> imports;
  std::vector<Function> functions;
};

// The communication steps that `steps` may call.
struct AllowList {
  std::vector<Word> names;
  Span span;
};

struct Submission {
  std::vector<Word> ignored_keys;
};

struct Program {
  std::string description;
  std::vector<Word> imports;
  // These two are filled in by load_imports(). The second has, for the source of each imported file, the sources whose
  // functions that file has brought in, and its own.
  std::vector<Function> imported_functions;
  std::map<int, std::set<int>> visible_sources;
  std::vector<Axis> mesh;
  Span mesh_span;
  std::vector<Definition> params;
  std::optional<DType> dtype;
  uint64_t seed = 0;
  std::vector<Input> inputs;
  std::vector<Function> functions;
  std::vector<Step> steps;
  StepsEnd steps_end;
  std::vector<Step> reference;  // what one device runs in place of `steps`, unless it is empty
  Span reference_key;
  std::vector<Word> outputs;  // here and in `expect`, a name may be that of a part: `layers[3].up`
  std::vector<Expectation> expect;
  std::vector<Definition> budget;
  std::optional<AllowList> allow;
  // Set if `steps` and `functions` are a submission's, and all else is an exercise's. The exercise's own functions are
  // then among the imported ones.
  std::optional<Submission> submission;
};

}  // namespace spmdrun::syntax
