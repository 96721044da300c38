#include "ops/ir/elementwise_op.h"

#include <array>

namespace spmdrun {

std::string_view name_of(ElementwiseOp formula) {
  static constexpr std::array<std::string_view, kElementwiseOpCount> kNames = {"copy",
                                                                               "-",
                                                                               "abs",
                                                                               "sign",
                                                                               "round",
                                                                               "relu",
                                                                               "exp",
                                                                               "log",
                                                                               "sqrt",
                                                                               "rsqrt",
                                                                               "sin",
                                                                               "cos",
                                                                               "tanh",
                                                                               "sigmoid",
                                                                               "silu",
                                                                               "gelu",
                                                                               "gelu_slope",
                                                                               "gelu_tanh",
                                                                               "gelu_tanh_slope",
                                                                               "+",
                                                                               "-",
                                                                               "*",
                                                                               "/",
                                                                               "//",
                                                                               "%",
                                                                               "**",
                                                                               "maximum",
                                                                               "minimum",
                                                                               "<",
                                                                               "<=",
                                                                               ">",
                                                                               ">=",
                                                                               "==",
                                                                               "!=",
                                                                               "where"};
  return kNames[static_cast<int>(formula)];
}

}  // namespace spmdrun
