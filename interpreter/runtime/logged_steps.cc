#include "interpreter/runtime/logged_steps.h"

#include <array>

namespace spmdrun {
namespace {

std::vector<int> readers_of(const step::Post& post, const Mesh& mesh, int rank) {
  const Exchange& exchange = post.exchange;
  const int self = mesh.index_in_group(rank, exchange.axes);
  const int members = mesh.group_size(exchange.axes);
  std::vector<int> readers;
  if (post.source != nullptr) {
    if (!post.sends.empty()) readers = post.readers.at(rank);
  } else if (exchange.kind == Exchange::kSendReceive) {
    for (const Transfer& transfer : post.sends) readers.push_back(transfer.peer);
  } else if (exchange.kind == Exchange::kBroadcast) {
    for (int member = 0; member < members && self == exchange.root; ++member) readers.push_back(member);
  } else {
    readers = {exchange.kind == Exchange::kReduce ? exchange.root : (self + 1) % members};
  }
  std::erase(readers, self);
  for (int& reader : readers) reader = mesh.member(rank, exchange.axes, reader);
  return readers;
}

}  // namespace

std::vector<LoggedStep> logged_steps(const RankPlan& plan, const Mesh& mesh, int rank) {
  std::vector<LoggedStep> steps;
  std::array<uint64_t, kMaxInFlight> in_flight = {};
  for (const Step& step : plan.steps) {
    if (const auto* post = std::get_if<std::unique_ptr<step::Post>>(&step.action)) {
      const uint64_t exchange = in_flight.at((*post)->slot) = (*post)->exchange.sequence;
      steps.push_back({LoggedStep::kPost, step.instruction, exchange, readers_of(**post, mesh, rank)});
    } else if (const auto* finish = std::get_if<step::Wait>(&step.action)) {
      steps.push_back({LoggedStep::kFinish, step.instruction, in_flight.at(finish->slot)});
    } else {
      steps.push_back({LoggedStep::kCompute, step.instruction});
    }
  }
  return steps;
}

}  // namespace spmdrun
