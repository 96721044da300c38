// The values of a program's inputs.
#pragma once

#include <cmath>
#include <string_view>

#include "ops/ir/element.h"
#include "ops/ir/host_tensor.h"
#include "ops/ir/input.h"
#include "placement/mesh.h"

namespace spmdrun {

// What `rank`, which must hold the input, starts with.
HostTensor input_piece(const InputSource& input, const Mesh& mesh, int rank);

// What one device starts with: the pieces as rounded to the input's type, put together. Partial axes are reduced, and
// along a varying axis index 0 counts. It keeps its type, except that floats are reduced in f64.
HostTensor whole_input(const InputSource& input, const Mesh& mesh);

HostTensor to_host_tensor(const WrittenTensor& written, DType dtype);

// Puts one value together from its pieces, by the same rules, keeping its type.
HostTensor assemble(const Pieces& pieces, const Layout& layout, const Mesh& mesh);

// The part `box` of a tensor of shape `whole`. Each `draw` is another random tensor of the same name.
HostTensor generate(const GeneratedTensor& recipe, std::string_view name, int draw, const Shape& whole, const Box& box,
                    DType dtype);

}  // namespace spmdrun
