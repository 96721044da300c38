// Bodies whose threads wait for one another. Only nvcc sees their code, which is in block_bodies.cuh and softmax.cuh.
#pragma once

#include <cstdint>

#include "ops/cuda/row_order.h"
#include "ops/cuda/sum_bodies.h"
#include "ops/ir/kernels.h"

namespace spmdrun::cuda {

// Reduces [outer, length] to [outer, parts], each part of `span` elements in the order of row_order.h.
struct RowReduceBody {
  static constexpr int kThreads = kMaxRowThreads;

  ReduceKernel reduce;
  int64_t parts = 1;
  int64_t span = 0;
  RowThreads threads;
  bool is_wide = false;
};

// A copy whose operand is contiguous along the last dimension but one, and its result along the last. A block moves a
// square tile through shared memory, so that it both reads and writes neighbours.
struct TransposeBody {
  static constexpr int kThreads = 256;
  static constexpr int kSide = 32;

  ElementwiseKernel copy;
};

// As ScanBody, for lines of neighbours, with a block for each stretch. It scans one tile after another with CUB.
struct BlockScanBody {
  static constexpr int kThreads = 256;
  static constexpr int kTile = 1024;  // also the most parts that a line may have

  ScanBody pass;
};

// Attention's softmax, and its gradient, for a tile of `rows` by `keys` that may be only a part of each row.
struct SoftmaxTile {
  enum Phase : uint8_t {
    kWholeRows,
    kFirstStatistics,  // these two write nothing else
    kMoreStatistics,
    kFromStatistics,
  };
  // In the arithmetic type, for each row: the greatest score, the sum of exp(score - greatest), and the sum of the same
  // terms times their weights' gradients.
  static constexpr int kStatistics = 3;

  AttentionOptions options;
  DType dtype = DType::kF32;
  Phase phase = kWholeRows;
  RowThreads threads;
  int rows = 0;
  int queries = 0;  // rows of one matrix
  int keys = 0;
  int leading = 0;  // a multiple of kRowPack. What pads a row may be read and written
  int64_t first_query = 0;
  int64_t first_key = 0;

  const void* products = nullptr;          // q @ k, in the arithmetic type
  const void* weight_gradients = nullptr;  // likewise; null in the forward pass
  void* weights = nullptr;                 // in `dtype`; each may replace the one that it comes from
  void* score_gradients = nullptr;
  void* statistics = nullptr;

  const void* mask = nullptr;  // at the tile's first element
  DType mask_dtype = DType::kBool;
  int64_t mask_matrix_stride = 0;
  int64_t mask_row_stride = 0;
  int64_t mask_column_stride = 0;
};

template <class T>
struct SoftmaxBody {
  static constexpr int kThreads = kMaxRowThreads;

  SoftmaxTile tile;
};

}  // namespace spmdrun::cuda
