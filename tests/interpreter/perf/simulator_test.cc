#include "interpreter/perf/simulator.h"

#include <doctest/doctest.h>

#include <stdexcept>

namespace spmdrun {
namespace {

Task computing(double seconds) { return {.kind = Task::kCompute, .cost = {seconds}}; }
Task posting(int begin, int end) { return {.kind = Task::kPost, .begin = begin, .end = end}; }
Task finishing(int index) { return {.kind = Task::kFinish, .begin = index}; }

TEST_CASE("an exchange starts when its last member posts, and computing hides it only with overlap") {
  for (const bool overlap : {false, true}) {
    Schedule schedule = {{{{computing(1), posting(0, 1), finishing(0), {Task::kEnd}}, {0}},
                          {{computing(5), posting(0, 1), computing(2), finishing(0), {Task::kEnd}}, {0}}},
                         {{.posts = 2, .seconds = 3}},
                         overlap};
    simulate({}, schedule);
    CHECK(schedule.streams[0].times[2].waiting_seconds == 4);
    CHECK(schedule.streams[0].clock == 8);
    CHECK(schedule.streams[1].clock == (overlap ? 8 : 10));
    CHECK(schedule.streams[1].communication_seconds == (overlap ? 1 : 3));
  }
}

TEST_CASE("receivers wait for a sender, which waits for none of them") {
  Schedule schedule = {{{{computing(4), posting(0, 2), {Task::kEnd}}, {0, 1}},
                        {{computing(1), finishing(0), {Task::kEnd}}, {0}},
                        {{computing(9), finishing(0), {Task::kEnd}}, {1}}},
                       {{.posts = 1, .receiver = 1}, {.posts = 1, .receiver = 2}}};
  simulate({}, schedule);
  CHECK(schedule.streams[0].clock == 4);
  CHECK(schedule.streams[1].times[1].waiting_seconds == 3);
  CHECK(schedule.streams[2].clock == 9);
}

TEST_CASE("a wait that nothing can end is an internal error") {
  Schedule schedule = {{{{posting(0, 1), finishing(0), {Task::kEnd}}, {0}}}, {{.posts = 2}}};
  CHECK_THROWS_AS(simulate({}, schedule), std::logic_error);
}

}  // namespace
}  // namespace spmdrun
