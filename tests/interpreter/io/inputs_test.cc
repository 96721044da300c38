#include "interpreter/io/inputs.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "tests/interpreter/io/support.h"

namespace spmdrun {
namespace {

Mesh line(int ranks) { return Mesh({{"world", ranks}}); }

Layout layout_of(const Mesh& mesh, const Shape& shape, const std::vector<Placement>& placements) {
  Layout layout = Layout::replicated(mesh, shape);
  layout.placements = placements;
  for (int axis = 0; axis < mesh.axis_count(); ++axis) {
    if (placements[axis].kind != Placement::kSharded) continue;
    Dim& dim = layout.dims[placements[axis].index];
    dim = dim.cut_evenly(mesh, axis);
  }
  return layout;
}

std::vector<double> drawn(const GeneratedTensor& recipe, int64_t count, DType dtype = DType::kF64,
                          const std::string& name = "x") {
  return values_of(input_piece({name, {}, dtype, Layout::replicated(line(1), {count}), recipe}, line(1), 0));
}

double mean_product(const std::vector<double>& a, const std::vector<double>& b, int64_t lag = 0) {
  return std::inner_product(a.begin() + lag, a.end(), b.begin(), 0.0) / static_cast<double>(a.size());
}

WrittenTensor written(const Shape& shape, const std::vector<double>& values) {
  WrittenTensor tensor{shape};
  for (const double value : values) tensor.values.push_back(Scalar::real(value));
  return tensor;
}

TEST_CASE("a rank gets its block of an input from memory, in the input's type") {
  const HostTensor given = tensor_of(DType::kF32, {2, 3}, {0, 1, 2, 3, 4, 5});
  const InputSource input{"x", {}, DType::kF64, layout_of(line(2), {2, 3}, {Placement::sharded(1)}), &given};
  CHECK(input_piece(input, line(2), 0).dtype == DType::kF64);
  CHECK(values_of(input_piece(input, line(2), 0)) == std::vector<double>{0, 1, 3, 4});
  CHECK(values_of(input_piece(input, line(2), 1)) == std::vector<double>{2, 5});
  CHECK(values_of(whole_input(input, line(2))) == values_of(given));
}

TEST_CASE("normals follow the density into its tails, and are independent") {
  constexpr int64_t kCount = 2'000'000;
  const double five_deviations = 5 / std::sqrt(kCount);
  const std::vector<double> x = drawn({}, kCount);
  for (int step = -18; step <= 18; ++step) {
    const double bound = step / 4.0;
    const double expected = std::erfc(-bound / std::sqrt(2)) / 2;
    const auto below =
        static_cast<double>(std::count_if(x.begin(), x.end(), [&](double value) { return value < bound; }));
    CHECK(std::abs(below / kCount - expected) < five_deviations * std::sqrt(expected * (1 - expected)));
  }
  CHECK(std::abs(mean_product(x, x) - 1) < five_deviations * std::sqrt(2));
  for (const int64_t lag : {1, 2, 256, 1024}) CHECK(std::abs(mean_product(x, x, lag)) < five_deviations);
  CHECK(std::abs(mean_product(x, drawn({}, kCount, DType::kF64, "y"))) < five_deviations);
  CHECK(std::abs(mean_product(x, drawn({GeneratedTensor::kNormal, 1}, kCount))) < five_deviations);
}

TEST_CASE("every float type rounds the same values, which std scales") {
  const std::vector<double> exact = drawn({}, 1000);
  for (const DType dtype : {DType::kF32, DType::kBF16, DType::kF16}) {
    CHECK(drawn({}, 1000, dtype) == values_of(tensor_of(dtype, {1000}, exact)));
  }
  CHECK(drawn({GeneratedTensor::kNormal, 0, {}, {}, 0.5}, 1000)[999] == exact[999] / 2);
}

TEST_CASE("uniform stays within its bounds after rounding") {
  const std::vector<std::pair<double, double>> ranges = {{0, 1}, {-1, 0}, {-3, -2}, {0.1, 0.11}, {-6e4, 6e4}};
  for (const DType dtype : {DType::kF64, DType::kF32, DType::kBF16, DType::kF16}) {
    for (const auto& range : ranges) {
      const auto x =
          drawn({GeneratedTensor::kUniform, 0, Scalar::real(range.first), Scalar::real(range.second)}, 20000, dtype);
      const double width = range.second - range.first;
      CHECK(*std::min_element(x.begin(), x.end()) >= range.first);
      CHECK(*std::max_element(x.begin(), x.end()) < range.second);
      CHECK(*std::max_element(x.begin(), x.end()) > range.second - width / 10);
      CHECK(std::abs(std::accumulate(x.begin(), x.end(), 0.0) / 20000 - range.first - width / 2) < width / 50);
    }
  }
}

TEST_CASE("randint, zeros and ones") {
  const auto x = drawn({GeneratedTensor::kRandint, 0, Scalar::integer(-2), Scalar::integer(2)}, 200, DType::kI8);
  CHECK(std::set(x.begin(), x.end()) == std::set<double>{-2, -1, 0, 1});
  const auto wide =
      drawn({GeneratedTensor::kRandint, 0, Scalar::integer(INT64_MIN), Scalar::integer(INT64_MAX)}, 200, DType::kI64);
  CHECK(*std::min_element(wide.begin(), wide.end()) < -0x1p62);
  CHECK(*std::max_element(wide.begin(), wide.end()) > 0x1p62);
  CHECK(drawn({GeneratedTensor::kZeros}, 2, DType::kBF16) == std::vector{0.0, 0.0});
  CHECK(drawn({GeneratedTensor::kOnes}, 2, DType::kBool) == std::vector{1.0, 1.0});
}

TEST_CASE("a piece is its block of the whole, whatever the mesh") {
  const Shape shape = {5, 3, 7};
  const std::vector<double> normals = drawn({}, 105, DType::kF32);
  const std::vector<double> counting = positions_in({{0}, {105}}, {1});
  const std::vector<Placement> placements = {Placement::replicated(), Placement::on(1), Placement::sharded(0),
                                             Placement::sharded(1), Placement::sharded(2)};
  const Mesh mesh({{"dp", 2}, {"tp", 4}});
  for (const Placement dp : placements) {
    for (const Placement tp : placements) {
      const Layout layout = layout_of(mesh, shape, {dp, tp});
      INFO(layout.placement_text(mesh));
      const InputSource random{"x", {}, DType::kF32, layout, GeneratedTensor{}};
      const InputSource arange{"x", {}, DType::kF32, layout, GeneratedTensor{GeneratedTensor::kArange}};
      const InputSource data{
          "x", {}, DType::kI32, layout, std::make_shared<const WrittenTensor>(written(shape, counting))};
      Pieces pieces(mesh.ranks());
      for (int rank = 0; rank < mesh.ranks(); ++rank) {
        if (!layout.is_held_by(mesh, rank)) continue;
        pieces[rank] = input_piece(random, mesh, rank);
        CHECK(values_of(input_piece(arange, mesh, rank)) == positions_in(layout.box(rank), {21, 7, 1}));
        CHECK(values_of(input_piece(data, mesh, rank)) == positions_in(layout.box(rank), {21, 7, 1}));
      }
      CHECK(values_of(assemble(pieces, layout, mesh)) == normals);
      CHECK(values_of(whole_input(random, mesh)) == normals);
      CHECK(whole_input(random, mesh).dtype == random.dtype);
      CHECK(whole_input(data, mesh).dtype == DType::kI32);
    }
  }
}

TEST_CASE("threads that share out a large piece leave no seam") {
  const Layout layout = layout_of(line(2), {1001, 2003}, {Placement::sharded(1)});
  const HostTensor piece =
      input_piece({"x", {}, DType::kF32, layout, GeneratedTensor{GeneratedTensor::kArange}}, line(2), 1);
  CHECK(values_of(piece) == positions_in(layout.box(1), {2003, 1}));
}

TEST_CASE("each index along a partial or varying axis draws its own piece") {
  const Mesh mesh({{"dp", 2}, {"tp", 3}});
  InputSource input{
      "x", {}, DType::kBF16, layout_of(mesh, {50}, {Placement::varying(), Placement::partial()}), GeneratedTensor{}};
  std::set<std::vector<double>> different;
  std::vector<double> sum(50);
  for (int rank = 0; rank < 6; ++rank) {
    const std::vector<double> piece = values_of(input_piece(input, mesh, rank));
    different.insert(piece);
    if (rank < 3) std::transform(sum.begin(), sum.end(), piece.begin(), sum.begin(), std::plus<>());
  }
  CHECK(different.size() == 6);
  CHECK(values_of(whole_input(input, mesh)) == sum);
  input.layout.placements = {Placement::replicated(), Placement::varying()};
  CHECK(input_piece(input, mesh, 1).bytes == input_piece(input, mesh, 4).bytes);
  CHECK(values_of(whole_input(input, mesh)) == drawn({}, 50, DType::kBF16));
}

TEST_CASE("written pieces make the whole, and [] is an empty piece of any shape") {
  const WrittenPieces pieces = {written({2, 1}, {1, 0.1}), written({2, 1}, {3, 4}), written({0}, {})};
  const InputSource input{"x",
                          {},
                          DType::kF32,
                          layout_of(line(3), {2, 2}, {Placement::sharded(1)}),
                          std::make_shared<const WrittenPieces>(pieces)};
  CHECK(input_piece(input, line(3), 2).shape == Shape{2, 0});
  CHECK(values_of(whole_input(input, line(3))) == std::vector<double>{1, 3, 0.1F, 4});
  const WrittenTensor large{{}, {Scalar::integer(INT64_MAX - 1)}};
  CHECK(values_of<int64_t>(to_host_tensor(large, DType::kI64)) == std::vector{INT64_MAX - 1});
}

TEST_CASE("partials are reduced by their own operation, and rounded once") {
  const auto whole = [](DType dtype, ReduceOp op, const std::vector<double>& terms) {
    Pieces pieces;
    for (const double term : terms) pieces.emplace_back(tensor_of(dtype, {}, {term}));
    const Mesh mesh = line(static_cast<int>(terms.size()));
    const HostTensor result = assemble(pieces, layout_of(mesh, {}, {Placement::partial(op)}), mesh);
    CHECK(result.dtype == dtype);
    return values_of(result).at(0);
  };
  CHECK(whole(DType::kBF16, ReduceOp::kSum, std::vector<double>(1024, 1)) == 1024);
  CHECK(whole(DType::kI64, ReduceOp::kSum, {0x1p60, 1, -0x1p60}) == 1);
  CHECK(whole(DType::kI32, ReduceOp::kMax, {-5, -2, -3}) == -2);
  CHECK(whole(DType::kF32, ReduceOp::kMin, {5, 2, 3}) == 2);
  CHECK(std::isnan(whole(DType::kF32, ReduceOp::kMax, {1, NAN, 3})));
}

}  // namespace
}  // namespace spmdrun
