#pragma once

#include "ops/ir/dtype.h"
#include "placement/placement.h"

namespace spmdrun::mpi {

// As MPI_User_function. It computes what the ranks of one process would, but rounds a 16-bit sum at each addition.
using Combiner = void (*)(void* terms, void* totals, int* count, void* datatype);

Combiner combiner_for(DType dtype, ReduceOp op);

}  // namespace spmdrun::mpi
