// The build targets any processor of its family, and the run chooses the width of its vectors.
#pragma once

namespace spmdrun::cpu {

enum class Width { kPlain, kAvx2, kAvx512 };

// The processor's, unless SPMDRUN_VECTORS names a narrower one: "avx2" or "plain".
Width vector_width();
// Whether that is AVX-512 with products of bf16. Every processor with AMX has those too.
bool has_bf16_instructions();
// Whether those outrun f32 without AMX. On Intel's processors they do not.
bool has_fast_bf16_vectors();

}  // namespace spmdrun::cpu
