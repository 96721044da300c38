#pragma once

#include "ops/cpu/product.h"

namespace spmdrun::cpu {

// A product of f32 or of 16-bit floats, in Goto's way: blocks that fit the caches are packed, and converted as they
// are, for the microkernel. An element's value does not depend on which other rows and columns the product has.
void multiply_in_blocks(const Product& product);

// Whether a product of f32 is whole vectors wide, and so small that packing would cost more than it saves.
bool suits_one_block(const Product& product);
void multiply_in_one_block(const Product& product);

}  // namespace spmdrun::cpu
