#include "interpreter/verify/narrowed_tensor.h"

#include <algorithm>
#include <bit>
#include <map>

namespace spmdrun::eval {
namespace {

std::map<const Cells*, std::vector<size_t>> holders_of_pieces(const PerRankTensor& tensor) {
  std::map<const Cells*, std::vector<size_t>> holders;
  for (size_t rank = 0; rank < tensor.size(); ++rank) {
    if (tensor[rank]) holders[tensor[rank].get()].push_back(rank);
  }
  return holders;
}

bool fits_f32(const Cells& cells) {
  return !first_where(std::ssize(cells), [&](int64_t i) {
    return std::bit_cast<int64_t>(static_cast<double>(static_cast<float>(cells[i].real))) != cells[i].integer;
  });
}

}  // namespace

bool NarrowedTensor::can_take(const PerRankTensor& tensor) {
  return !tensor.empty() && std::ranges::all_of(holders_of_pieces(tensor), [&](const auto& entry) {
    return tensor[entry.second[0]].use_count() == std::ssize(entry.second) && fits_f32(*entry.first);
  });
}

NarrowedTensor::NarrowedTensor(PerRankTensor tensor) : ranks_(tensor.size()) {
  for (const auto& entry : holders_of_pieces(tensor)) {
    const Cells& cells = *entry.first;
    SharedPiece& piece = pieces_.emplace_back(SharedPiece{entry.second, decltype(SharedPiece::elements)(cells.size())});
    parallel_for(std::ssize(cells), kCellsPerThread, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) piece.elements[i] = static_cast<float>(cells[i].real);
    });
    for (const size_t rank : piece.ranks) tensor[rank] = nullptr;
  }
}

PerRankTensor NarrowedTensor::widen() && {
  PerRankTensor tensor(ranks_);
  for (; !pieces_.empty(); pieces_.pop_back()) {
    const SharedPiece& piece = pieces_.back();
    Cells cells(piece.elements.size());
    parallel_for(std::ssize(cells), kCellsPerThread, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) cells[i].real = piece.elements[i];
    });
    const Piece shared = share(std::move(cells));
    for (const size_t rank : piece.ranks) tensor[rank] = shared;
  }
  return tensor;
}

}  // namespace spmdrun::eval
