#include "interpreter/report/explain/operation_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <set>

#include "interpreter/report/explain/markdown.h"

namespace spmdrun {
namespace {

constexpr size_t kPictureRanks = 3;

struct Holdings {
  std::string_view placement;
  std::array<std::string_view, kPictureRanks> by_rank;  // empty where a rank holds nothing
};

// tests/course/explain_test.py runs each picture as it is printed.
struct Picture {
  std::array<std::string_view, 2> names;
  std::string_view arguments;
  std::string_view in_pytorch;
  Holdings before;
  Holdings after;
};

constexpr Holdings kOnFirstRank = {"on(0)", {"[1, 2, 3, 4, 5, 6]"}};
constexpr Holdings kShards = {"sharded(0)", {"[1, 2]", "[3, 4]", "[5, 6]"}};
constexpr Holdings kCopies = {"replicated", {"[1, 2, 3, 4, 5, 6]", "[1, 2, 3, 4, 5, 6]", "[1, 2, 3, 4, 5, 6]"}};
constexpr Holdings kPartialSums = {"partial", {"[1, 2, 3]", "[10, 20, 30]", "[100, 200, 300]"}};
constexpr std::string_view kSum = "[111, 222, 333]";

constexpr std::array<Picture, 10> kPictures = {{
    {{"shard", "scatter"}, "x", "dist.scatter", kOnFirstRank, kShards},
    {{"replicate", "broadcast"}, "x", "dist.broadcast", kOnFirstRank, kCopies},
    {{"gather"}, "x", "dist.gather", kShards, kOnFirstRank},
    {{"reduce"}, "x", "dist.reduce", kPartialSums, {"on(0)", {kSum}}},
    {{"all_gather"}, "x", "dist.all_gather_into_tensor", kShards, kCopies},
    {{"all_reduce"}, "x", "dist.all_reduce", kPartialSums, {"replicated", {kSum, kSum, kSum}}},
    {{"reduce_scatter"}, "x", "dist.reduce_scatter_tensor", kPartialSums, {"sharded(0)", {"[111]", "[222]", "[333]"}}},
    {{"all_to_all"},
     "x, dim=1",
     "dist.all_to_all_single",
     {"sharded(0)", {"[[1, 2, 3]]", "[[4, 5, 6]]", "[[7, 8, 9]]"}},
     {"sharded(1)", {"[[1], [4], [7]]", "[[2], [5], [8]]", "[[3], [6], [9]]"}}},
    {{"send"}, "x, to=2", "dist.send and dist.recv", {"on(0)", {"[1, 2]"}}, {"on(2)", {"", "", "[1, 2]"}}},
    {{"shift"},
     "x",
     "dist.batch_isend_irecv",
     {"varying", kShards.by_rank},
     {"varying", {"[5, 6]", "[1, 2]", "[3, 4]"}}},
}};

std::string picture_text(const Picture& picture, std::string_view name, const TextStyle& style) {
  const auto held = [](std::string_view tensor) { return Cell{tensor.empty() ? "(nothing)" : std::string(tensor)}; };
  std::vector<std::vector<Cell>> rows = {{{""},
                                          {fmt::format("before: x is {}", picture.before.placement)},
                                          {fmt::format("after: y is {}", picture.after.placement)}}};
  for (size_t rank = 0; rank < kPictureRanks; ++rank) {
    rows.push_back(
        {{fmt::format("rank {}", rank)}, held(picture.before.by_rank[rank]), held(picture.after.by_rank[rank])});
  }
  const std::string step =
      fmt::format("The step `y: {}({})` on {} ranks{}:\n\n", name, picture.arguments, kPictureRanks,
                  picture.before.placement == "varying" ? ", inside `per_rank`" : "");
  return wrapped(step, style.width, 0) + table_text(rows, "lll", style) +
         wrapped(fmt::format("\nIn torch.distributed: {}\n", picture.in_pytorch), style.width, 2);
}

// The words of an expression, apart from the keywords of calls.
std::set<std::string> names_in(std::string_view expression) {
  std::set<std::string> names;
  std::string name;
  for (size_t at = 0; at <= expression.size(); ++at) {
    const char c = at < expression.size() ? expression[at] : ' ';
    if (std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_') {
      name += c;
    } else {
      if (c != '=') names.insert(name);
      name.clear();
    }
  }
  return names;
}

std::string example_text(std::string_view example, const TextStyle& style) {
  std::string text = "Example:\n" + wrapped(fmt::format("  {}\n", example), style.width, 6);
  const std::set<std::string> names = names_in(example);
  std::string inputs;
  for (const ExampleInput& input : example_inputs()) {
    if (names.contains(std::string(input.name))) inputs += fmt::format("  {}: {{{}}}\n", input.name, input.definition);
  }
  return inputs.empty() ? text : text + "with the inputs:\n" + wrapped(inputs, style.width, 6);
}

}  // namespace

bool is_called_by_name(const Operation& operation) {
  return std::isalpha(static_cast<unsigned char>(operation.name[0])) != 0 && operation.name != "negate";
}

std::string operation_text(const Operation& operation, const TextStyle& style) {
  std::string text;
  if (is_called_by_name(operation))
    text = wrapped(fmt::format("{}({})\n\n", operation.name, operation.signature), style.width, 4);
  text += prose_text(operation.summary, style.width) + "\n";
  for (const Picture& picture : kPictures) {
    if (std::ranges::count(picture.names, operation.name) > 0)
      text += picture_text(picture, operation.name, style) + "\n";
  }
  return text + example_text(operation.examples[0], style);
}

std::string operations_index(const TextStyle& style) {
  std::string text;
  for (const Family& family : families()) {
    std::vector<std::string_view> names;
    for (const Operation& operation : family.operations) names.push_back(operation.name);
    text += fmt::format("{}\n  {}\n\n", style.paint(Ink::kBold, family.title), fmt::join(names, ", "));
  }
  return wrapped(text, style.width, 2) + wrapped("Run `spmdrun explain NAME` for any of these.\n", style.width, 0);
}

}  // namespace spmdrun
