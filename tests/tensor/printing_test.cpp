#include <sstream>

#include <ruda/ir/error.hpp>

#include "support/tensors.hpp"

namespace ruda::test {
namespace {

/// Without the description at the end.
std::string elements_of(const Tensor& tensor, const PrintOptions& options = {}) {
  const std::string text = to_string(tensor, options);
  return text.substr(0, text.rfind(" ("));
}

TEST_CASE("a tensor prints in columns, in one notation", "[tensor][printing]") {
  const ComputeClient client = each_device();
  const auto of = [&](const Values& values) { return Tensor::from(client, values); };
  std::ostringstream out;
  out << of({0.5})[0].set_requires_grad() << ' ' << Tensor();
  CHECK(out.str() == "0.5000 (f64[] on " + client.device().id + ", requires grad) (no tensor)");
  CHECK(elements_of(counting_tensor(client, {2, 2, 3}, DType::i64)) ==
        "[[[ 0,  1,  2],\n  [ 3,  4,  5]],\n\n [[ 6,  7,  8],\n  [ 9, 10, 11]]]");
  CHECK(elements_of(of({1, -20, std::nan("")})) == "[  1., -20.,  nan]");
  CHECK(elements_of(of({0.126, -HUGE_VAL}), {.precision = 2}) == "[0.13, -inf]");
  CHECK(elements_of(of({1, 2e-7})) == "[1.0000e+00, 2.0000e-07]");
  CHECK(elements_of(of({1, 0}) != 0) == "[ true, false]");
  CHECK(elements_of(complex_from(of({1, 2}), of({-3, 4}))) == "[1.-3.i, 2.+4.i]");
  CHECK(elements_of(Tensor::from(client, std::vector{~u64{0}})) == "[18446744073709551615]");
  CHECK(elements_of(of({1.5}).to(DType::e4m3), {.precision = 1}) == "[1.5]");
  CHECK(elements_of(Tensor::zeros(client, {2, 0})) == "[]");
  CHECK(elements_of(Tensor::arange(client, 6), {.line_width = 12}) == "[0, 1, 2, 3,\n 4, 5]");
  CHECK_FAILS(to_string(of({1}), {.edge = 0}), ArgumentError, "edge");
}

TEST_CASE("a large tensor prints and reads only its ends", "[tensor][printing]") {
  const ComputeClient client = each_device();
  CHECK(elements_of(counting_tensor(client, {3, 2, 5}, DType::i64), {.threshold = 10, .edge = 1}) ==
        "[[[ 0, ...,  4],\n  [ 5, ...,  9]],\n\n ...,\n\n [[20, ..., 24],\n  [25, ..., 29]]]");
  // All of this would take 8 TiB.
  const Tensor line = Tensor::arange(client, 1 << 20);
  CHECK(elements_of(line.expand({1 << 20, 1 << 20}), {.edge = 1}) ==
        "[[      0, ..., 1048575],\n ...,\n [      0, ..., 1048575]]");
}

}  // namespace
}  // namespace ruda::test
