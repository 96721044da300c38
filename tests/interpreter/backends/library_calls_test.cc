#include "interpreter/backends/library_calls.h"

#include <doctest/doctest.h>

#include <array>
#include <string>

namespace spmdrun {
namespace {

// Each call of member 1 as "kind(send,receive,count,peer)". `s4` is element 4 of `send`, `r4` of `receive`, and `-`
// null.
std::string calls_of(Exchange exchange, LibraryLimits limits = {}) {
  static std::array<float, 200> memory;
  exchange.dtype = DType::kF32;
  exchange.send = reinterpret_cast<std::byte*>(&memory[0]);
  exchange.receive = reinterpret_cast<std::byte*>(&memory[100]);
  const auto place = [&](const std::byte* address) -> std::string {
    if (address == nullptr) return "-";
    const int64_t element = (address - exchange.send) / 4;
    return (element < 100 ? "s" : "r") + std::to_string(element % 100);
  };
  constexpr std::array kNames = {"bcast", "reduce", "all_reduce", "all_gather", "reduce_scatter", "send", "recv"};
  std::string text;
  for (const LibraryCall& call : library_calls(exchange, 1, limits)) {
    text += std::string(text.empty() ? "" : " ") + kNames.at(call.kind) + "(" + place(call.send) + "," +
            place(call.receive) + "," + std::to_string(call.count) + "," + std::to_string(call.peer) + ")";
  }
  return text;
}

constexpr std::array<int64_t, 3> kEven = {2, 2, 2};
constexpr std::array<int64_t, 3> kUneven = {3, 2, 0};
constexpr std::array<int64_t, 3> kEmpty = {};

TEST_CASE("blocks are one call if they are even, or if the library takes uneven ones") {
  CHECK(calls_of({.kind = Exchange::kAllGather, .counts = kEven}) == "all_gather(s0,r0,2,0)");
  CHECK(calls_of({.kind = Exchange::kReduceScatter, .counts = kUneven}, {.takes_uneven_blocks = true}) ==
        "reduce_scatter(s0,r0,2,0)");
}

TEST_CASE("otherwise each block that is not empty has a call") {
  CHECK(calls_of({.kind = Exchange::kAllGather, .counts = kUneven}) == "bcast(r0,r0,3,0) bcast(s0,r3,2,1)");
  CHECK(calls_of({.kind = Exchange::kReduceScatter, .counts = kUneven}) == "reduce(s0,-,3,0) reduce(s3,r0,2,1)");
  CHECK(calls_of({.kind = Exchange::kAllGather, .counts = kEmpty}).empty());
  CHECK(calls_of({.kind = Exchange::kAllReduce, .count = 0}).empty());
}

TEST_CASE("what is too long for one call is cut into chunks") {
  CHECK(calls_of({.kind = Exchange::kAllReduce, .count = 5}, {3}) == "all_reduce(s0,r0,3,0) all_reduce(s3,r3,2,0)");
  CHECK(calls_of({.kind = Exchange::kReduceScatter, .counts = kUneven}, {2, true}) ==
        "reduce(s0,-,2,0) reduce(s2,-,1,0) reduce(s3,r0,2,1)");
  const Transfer transfer = {2, 4, 3};
  CHECK(calls_of({.kind = Exchange::kSendReceive, .sends = {&transfer, 1}, .receives = {&transfer, 1}}, {2}) ==
        "recv(-,r4,2,2) recv(-,r6,1,2) send(s4,-,2,2) send(s6,-,1,2)");
}

}  // namespace
}  // namespace spmdrun
