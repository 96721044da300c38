// The bytes and the seconds of a run, added up in several ways.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/source.h"

namespace spmdrun {

// The rows of any one level but kCompute add up to all the traffic.
struct Account {
  enum Level : uint8_t {
    kStep,       // a communication step, in the order of the report's
    kTensor,     // a tensor of such a step
    kAxis,       // all that crosses one set of mesh axes, in one direction
    kIteration,  // all that one iteration of an outermost repeat sends, in one direction
    kCall,       // one tensor in one execution of a step
    kCompute,    // all that a step does apart from communicating
  };

  Level level = kStep;
  Span span;  // of an iteration, its repeat
  bool backward = false;
  std::string collective;
  std::string axes;
  std::string tensor;
  std::vector<int64_t> iterations;  // of the repeats around it, outermost first
  int64_t calls = 0;
  int64_t bytes = 0;
  double bus_bytes = 0;  // nccl-tests' size times its factor
  std::optional<double> seconds;
  std::optional<double> waiting_seconds;
  // What `bus_bytes` took. It is more than `seconds` where different ranks send in turn, as a pipeline's stages do.
  double bus_seconds = 0;

  std::string_view level_name() const {
    constexpr std::array<std::string_view, 6> kNames = {"step", "tensor", "axis", "iteration", "call", "compute"};
    return kNames.at(level);
  }
  std::optional<double> bus_bandwidth() const {
    return bytes > 0 && bus_seconds > 0 ? std::optional(bus_bytes / bus_seconds) : std::nullopt;
  }
};

// All executions of one tensor's way through a codec.
struct CodecAccount {
  Span span;
  bool backward = false;
  std::string tensor;
  int64_t calls = 0;
  // What one rank has to send.
  int64_t plain_bytes = 0;
  int64_t encoded_bytes = 0;
  std::optional<double> rel_error;  // ‖decoded − exact sum‖ / ‖exact sum‖, with all executions as one vector
  std::optional<double> encode_seconds;
  std::optional<double> decode_seconds;

  double ratio() const {
    return encoded_bytes > 0 ? static_cast<double>(plain_bytes) / static_cast<double>(encoded_bytes) : 1;
  }
};

struct Accounts {
  bool predicted = false;  // the seconds are
  bool in_full = false;    // the text report has every table
  std::vector<Account> rows;
  std::vector<CodecAccount> codecs;
};

}  // namespace spmdrun
