// The layout of an input that is given as a piece for each rank.
#pragma once

#include <string>

#include "ops/ir/input.h"
#include "ops/library/call.h"

namespace spmdrun {

int ndim_of(const WrittenPieces& pieces);

// Refuses pieces that are missing, that do not fit together, or that differ between replicas.
Layout layout_of_pieces(const Mesh& mesh, const WrittenPieces& pieces, const Claims& placements,
                        const std::string& name, Span span);

// Their shapes without their values, which only a run reads. Refuses pieces of several types.
WrittenPieces shapes_of(const StoredPieces& pieces);
// Of a piece that is not empty, if there is one.
DType dtype_of(const StoredPieces& pieces);

}  // namespace spmdrun
