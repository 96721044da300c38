// NVRTC has no standard library. This is as much of one as the headers of //ops/ir:formulas use.
#pragma once

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;

#define INT64_MAX 0x7fffffffffffffffL
#define INT64_MIN (-INT64_MAX - 1)
#define FLT_MAX 0x1.fffffep127F
#define DBL_MAX 0x1.fffffffffffffp1023

namespace std {

using ::ceil, ::cos, ::erf, ::erfc, ::exp, ::fabs, ::floor, ::fmod, ::log, ::log1p, ::pow, ::rint, ::sin, ::sqrt;
using ::tanh;

template <class T, T kValue>
struct integral_constant {
  static constexpr T value = kValue;
};

template <class T>
constexpr bool is_integral_v = T(0.5) == 0;
template <class T>
constexpr bool is_floating_point_v = !is_integral_v<T>;

template <class... Types>
struct tuple;
template <size_t kIndex, class Tuple>
struct tuple_element;
template <size_t kIndex, class First, class... Rest>
struct tuple_element<kIndex, tuple<First, Rest...>> : tuple_element<kIndex - 1, tuple<Rest...>> {};
template <class First, class... Rest>
struct tuple_element<0, tuple<First, Rest...>> {
  using type = First;
};
template <size_t kIndex, class Tuple>
using tuple_element_t = typename tuple_element<kIndex, Tuple>::type;

template <bool kCondition, class IfTrue, class IfFalse>
using conditional_t = tuple_element_t<kCondition, tuple<IfFalse, IfTrue>>;

constexpr int countr_zero(unsigned bits) { return bits % 2 == 1 ? 0 : 1 + countr_zero(bits / 2); }

template <class T>
using make_signed_t = tuple_element_t<countr_zero(sizeof(T)), tuple<int8_t, int16_t, int32_t, int64_t>>;

template <class T, size_t kSize>
struct array {
  static constexpr size_t size() { return kSize; }
  constexpr const T& operator[](size_t i) const { return elements[i]; }

  T elements[kSize];
};

template <class Array>
constexpr size_t tuple_size_v = Array::size();

template <class T, size_t kSize>
constexpr array<T, kSize> to_array(const T (&elements)[kSize]) {
  array<T, kSize> copy{};
  for (size_t i = 0; i < kSize; ++i) copy.elements[i] = elements[i];
  return copy;
}

// No kernel reads a name.
struct string_view {
  constexpr string_view(const char* /*text*/ = nullptr) {}
};

template <class T>
class optional;

}  // namespace std
