#include <algorithm>

#include "interpreter/report/tensor_text.h"
#include "interpreter/report/watch_log.h"
#include "tests/interpreter/report/samples.h"

namespace spmdrun {
namespace {

TEST_CASE("pieces stand side by side, and wrap to the terminal") {
  const std::vector<Panel> panels = panels_of({counting({2, 2}, 8), std::nullopt, counting({0, 2}), counting({}, 1.5)});
  CHECK(side_by_side(panels, {}) ==
        "  rank 0 [2, 2]  |  rank 1     |  rank 2 [0, 2]  |  rank 3\n"
        "   8   9         |  (nothing)  |  (empty)        |  1.5\n"
        "  10  11         |             |                 |\n");
  CHECK(has(side_by_side(panels, {.width = 30}), "\n\n  rank 2 [0, 2]  |  rank 3\n"));
}

TEST_CASE("a big tensor keeps its corners, and integers keep every digit") {
  const Panel panel = panel_of("t", counting({100, 100}));
  CHECK(panel.lines.size() == 11);
  CHECK(panel.lines.front() == "   0     1     2  ...    97    98    99");
  CHECK(panel.lines.back() == "9900  9901  9902  ...  9997  9998  9999");
  CHECK(panel_of("t", counting({2, 1, 2})).lines == std::vector<std::string>{"[0, 0]  0  1", "[1, 0]  2  3"});
  CHECK(panel_of("t", counting({1}, 123456789012, DType::kI64)).lines[0] == "123456789012");
  CHECK(panel_of("t", counting({2}, 0, DType::kBool)).lines[0] == "false  true");
}

TEST_CASE("of many ranks, equal neighbours share a panel and the odd one stands out") {
  Pieces pieces(1000, counting({2}));
  pieces[700] = counting({2}, 5);
  const std::vector<Panel> panels = panels_of(pieces);
  REQUIRE(panels.size() == 3);
  CHECK(panels[1].title == "rank 700 [2]");
  CHECK(panels[2].title == "ranks 701-999 [2]");
  for (int rank = 0; rank < 1000; ++rank) pieces[rank] = counting({2}, rank);
  CHECK(panels_of(pieces).back().title == "ranks 16-999");
}

std::vector<Watched> watch_count_to(int64_t count, const Shape& shape) {
  WatchLog log;
  for (int64_t i = 0; i < count; ++i) {
    const HostTensor value = counting(shape, static_cast<double>(i));
    log.add({"loss", {0, 0, 1}, {i}, "replicated", {value}, value, counting(shape, 2 * static_cast<double>(i))});
  }
  return log.finish();
}

TEST_CASE("a watched scalar is a table beside the reference") {
  Sources sources;
  sources.add("p", "x");
  CHECK(watched_text(watch_count_to(2, {}), sources, {}) == R"(watch loss: assigned 2 times
line  iteration  value  reference  rel. error
   1          0      0          0     0.0e+00
   1          1      1          2     5.0e-01

)");
  CHECK(has(watched_text(watch_count_to(1, {2}), sources, {}), "rank 0 [2]  |  reference [2]"));

  WatchLog log;
  log.add({"own", {0, 0, 1}, {}, "varying", {counting({}, 4), counting({}, 6)}, std::nullopt, counting({}, 4)});
  CHECK(has(watched_text(log.finish(), sources, {}), "4 | 6          4     5.0e-01"));
}

TEST_CASE("a long watch keeps evenly spaced bindings, with the first and the last") {
  Sources sources;
  sources.add("p", "x");
  for (const int64_t count : {1024, 1025, 1026, 2049, 10000}) {
    for (const Shape& shape : {Shape{}, Shape{1}}) {
      CAPTURE(count);
      const std::vector<Watched> watched = watch_count_to(count, shape);
      const std::vector<WatchSample>& kept = watched[0].samples;
      CHECK(watched[0].bindings == count);
      CHECK(kept.size() <= WatchLog::kMaxSamples);
      CHECK(kept.back().iterations[0] == count - 1);
      int64_t uneven = 0;
      for (size_t i = 0; i + 1 < kept.size(); ++i) {
        uneven += kept[i].iterations[0] == static_cast<int64_t>(i) * kept[1].iterations[0] ? 0 : 1;
      }
      CHECK(uneven == 0);
      const std::string text = watched_text(watched, sources, {});
      CHECK(std::count(text.begin(), text.end(), '\n') <= 54);
      CHECK(has(text, " " + std::to_string(count - 1)));
    }
  }
}

}  // namespace
}  // namespace spmdrun
