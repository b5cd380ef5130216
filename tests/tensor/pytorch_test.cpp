// Random cases of the tensor layer against PyTorch. `ruda_tests '[pytorch]' --rng-seed N` draws others.

#include "support/pytorch.hpp"

#include "support/format.hpp"
#include "support/tensors.hpp"

namespace ruda::test {
namespace {

using ruda::detail::format;
using Inputs = const std::vector<Tensor>&;

/// Draws a case's sizes, layouts and options.
class Cases : public PyTorchComparison {
 public:
  explicit Cases(const ComputeClient& on) : PyTorchComparison(on), client(on), engine_(Catch::rngSeed()) {}

  int between(int low, int high) { return low + static_cast<int>(engine_() % static_cast<usize>(high - low + 1)); }
  bool coin() { return between(0, 1) == 1; }

  Shape sizes(int count, int low = 2, int high = 6) {
    Shape shape;
    for (int i = 0; i < count; ++i) shape.push_back(between(low, high));
    return shape;
  }

  /// Of this round's type, and often with its last axes exchanged in memory.
  Tensor floats(const Shape& shape) {
    const Tensor x = uniform_tensor(client, shape, engine_(), dtype);
    return shape.rank() >= 2 && coin() ? x.transpose().contiguous().transpose() : x;
  }

  Tensor integers(const Shape& shape, usize end) {
    return floor(uniform_tensor(client, shape, engine_(), DType::f64, 0, static_cast<f64>(end))).to(DType::i64);
  }

  /// The expression calls the inputs `a`, `b` and `c`. Those of floats have their gradients compared too.
  void compare(const std::string& expression, Inputs inputs, const TensorFunction& function) {
    INFO(expression);
    std::vector<Tensor> leaves;
    std::vector<Named> named;
    for (const Tensor& input : inputs) {
      leaves.push_back(input.detach().set_requires_grad(is_float(input.dtype())));
      named.push_back({std::string(1, static_cast<char>('a' + named.size())), input.device_tensor()});
    }
    Tensor result = function(leaves);
    const bool has_parts = is_complex(result.dtype());
    if (has_parts) result = stack({real_part(result), imag_part(result)}, -1);
    add(has_parts ? "torch.view_as_real(" + expression + ")" : expression, named, result.device_tensor());
    if (!result.requires_grad()) return;
    const Tensor weights = uniform_tensor(client, result.shape(), engine_(), result.dtype());
    result.backward(weights);
    std::vector<Named> gradients;
    for (usize i = 0; i < leaves.size(); ++i) {
      if (leaves[i].grad().is_defined()) gradients.push_back({named[i].name, leaves[i].grad().device_tensor()});
    }
    add_gradients(weights.device_tensor(), gradients);
  }

  const ComputeClient client;
  DType dtype = DType::f32;

 private:
  std::mt19937 engine_;
};

/// Compares C++ on the tensors `a`, `b` and `c` with Python.
#define COMPARE(ours, theirs, ...)                                                          \
  cases.compare(theirs, {__VA_ARGS__}, [&](Inputs in) -> Tensor {                           \
    [[maybe_unused]] const auto& [a, b, c] = std::tie(in[0], in[1 % in.size()], in.back()); \
    return ours;                                                                            \
  })

void compare(std::initializer_list<void (*)(Cases&)> families) {
  Cases cases(each_device());
  if (!Cases::is_there_or_skip()) return;
  for (const DType dtype : {DType::f32, DType::f64, DType::bf16}) {
    cases.dtype = dtype;
    for (const auto family : families) family(cases);
  }
  cases.check();
}

const char* python_bool(bool value) { return value ? "True" : "False"; }

void broadcasting(Cases& cases) {
  const Shape shape = cases.sizes(4);
  const auto part = [&] {
    Shape some;
    for (int axis = cases.between(0, 3); axis < 4; ++axis) some.push_back(cases.coin() ? shape[axis] : 1);
    return cases.floats(some);
  };
  COMPARE(a * b - c, "a * b - c", part(), part(), part());
  COMPARE(where(a > b, a, c / 2), "torch.where(a > b, a, c / 2)", part(), part(), part());
  COMPARE(maximum(a, b) + tanh(c), "torch.maximum(a, b) + c.tanh()", part(), part(), part());
  COMPARE((a - 5) % (b + 1) + floor_divide(a - 5, -b - 1), "(a - 5) % (b + 1) + (a - 5) // (-b - 1)",
          cases.integers(shape, 10), cases.integers({shape[3]}, 4));
  COMPARE(variance(a, {0, 2}) + logsumexp(a, {2, 0}), "a.var((0, 2)) + a.logsumexp((2, 0))", cases.floats(shape));
  COMPARE(matmul(a, b), "a @ b", cases.floats({shape[0], 1, 3, 5}), cases.floats({shape[1], 5, 2}));
}

void views(Cases& cases) {
  const Tensor x = cases.floats(cases.sizes(3, 3, 7));
  const int begin = cases.between(-8, 2);
  const int end = cases.between(3, 9);
  const int step = cases.between(1, 3);
  const int offset = cases.between(-3, 3);
  COMPARE(a.slice(1, begin, end, step).flip(0), format("a[:, {}:{}:{}].flip(0)", begin, end, step), x);
  COMPARE(a.permute({2, 0, 1}).flatten(1).select(1, -2), "a.permute(2, 0, 1).flatten(1)[:, -2]", x);
  COMPARE(a[1].unsqueeze(1).expand({x.shape()[1], 2, x.shape()[2]}).reshape({-1, 2}),
          "a[1].unsqueeze(1).expand(-1, 2, -1).reshape(-1, 2)", x);
  COMPARE(diagonal(a, offset, 2, 0), format("a.diagonal({}, 2, 0)", offset), x);
  COMPARE(diag_embed(a, offset), format("a.diag_embed({})", offset), x);
  COMPARE(tril(a, offset) - 2 * triu(a, -offset), format("a.tril({}) - 2 * a.triu({})", offset, -offset), x);
  COMPARE(split(a, step, 2).back(), format("a.split({}, 2)[-1]", step), x);
  COMPARE(chunk(a, step, 1).back(), format("a.chunk({}, 1)[-1]", step), x);
}

void arranging(Cases& cases) {
  const Shape shape = cases.sizes(3, 3);
  const Tensor x = cases.floats(shape);
  const int axis = cases.between(-3, 2);
  const int shift = cases.between(-9, 9);
  COMPARE(concatenate({a, b, a}, axis), format("torch.cat((a, b, a), {})", axis), x, cases.integers(shape, 9));
  COMPARE(stack({a, b}, axis), format("torch.stack((a, b), {})", axis), x, cases.floats(shape));
  COMPARE(roll(a, shift, axis), format("a.roll({}, {})", shift, axis), x);
  COMPARE(prim::tile(a, {2, 1, 3, 2}), "a.repeat(2, 1, 3, 2)", x);
  COMPARE(repeat_interleave(a, 3, axis), format("a.repeat_interleave(3, {})", axis), x);
  COMPARE(repeat_interleave(a, b, axis), format("a.repeat_interleave(b, {})", axis), x,
          cases.integers({shape[axis]}, 4));
  COMPARE(prim::pad(a, {{2, -1}, {0, 3}}, {.value = 2}), "F.pad(a, (0, 3, 2, -1), value=2)", x);
  using enum prim::PadMode;
  for (const auto& mode : {std::pair(edge, "replicate"), {reflect, "reflect"}, {wrap, "circular"}}) {
    COMPARE(prim::pad(a, {{2, 1}, {0, 2}}, {.mode = mode.first}), format("F.pad(a, (0, 2, 2, 1), '{}')", mode.second),
            x);
  }
}

void indexing(Cases& cases) {
  const Shape shape = cases.sizes(3, 3);
  const Tensor x = cases.floats(shape);
  const int axis = cases.between(-3, 2);
  const Tensor grid = cases.integers({2, 3, 2}, shape[axis]);
  const Tensor list = cases.integers({shape[axis]}, shape[axis]);
  const Tensor mask = cases.floats({shape[1], 1}) > 0;
  const Tensor order = argsort(cases.floats(shape), axis);
  COMPARE(prim::gather(a, axis, b), format("a.gather({}, b)", axis), x, grid);
  COMPARE(prim::scatter(a, axis, b, c), format("a.scatter({}, b, c)", axis), x, order, cases.floats(shape));
  COMPARE(prim::scatter_add(a, axis, b, c), format("a.scatter_add({}, b, c)", axis), x, grid,
          cases.floats(grid.shape()));
  COMPARE(index_select(a, axis, b), format("a.index_select({}, b)", axis), x, list);
  COMPARE(index_assign(a, axis, b, 2), format("a.index_fill({}, b, 2)", axis), x, list);
  COMPARE(index_add(a, axis, b, c), format("a.index_add({}, b, c)", axis), x, list, cases.floats(shape));
  const Tensor points = cases.integers({5, 2}, 3);
  COMPARE(gather_nd(a, b), "a[b[:, 0], b[:, 1]]", x, points);
  COMPARE(scatter_nd_add(a, b, c), "a.index_put(b.unbind(1), c, accumulate=True)", x, points, cases.floats({shape[2]}));
  COMPARE(one_hot(a, 7), "F.one_hot(a, 7)", grid);
  COMPARE(masked_fill(a, b, -2), "a.masked_fill(b, -2)", x, mask);
  COMPARE(masked_select(a, b), "a.masked_select(b)", x, mask);
  COMPARE(masked_scatter(a, b, c), "a.masked_scatter(b, c)", x, mask, cases.floats(shape));
  COMPARE(nonzero(a), "a.nonzero()", grid);
}

void scans(Cases& cases) {
  const Shape shape = cases.sizes(3, 4, 9);
  const Tensor x = cases.floats(shape);
  const Tensor coarse = round(x * 2);
  const int axis = cases.between(0, 2);
  COMPARE(cumsum(a, axis), format("a.cumsum({})", axis), x);
  COMPARE(cumprod(a, axis), format("a.cumprod({})", axis), coarse);
  COMPARE(logcumsumexp(a, axis), format("a.logcumsumexp({})", axis), x * 8);
  COMPARE(cummax(a, axis).values, format("a.cummax({}).values", axis), coarse);
  COMPARE(cummin(a, axis).indices, format("a.cummin({}).indices", axis), coarse);
  const Tensor offsets = Tensor::from(cases.client, std::vector<i64>{0, 1, 3, static_cast<i64>(shape[axis])});
  const auto each = [&](const char* op) {
    return format("torch.stack([s.{}({}) for s in a.tensor_split(b[1:-1], {})], {})", op, axis, axis, axis);
  };
  COMPARE(segment_sum(a, b, axis), each("sum"), x, offsets);
  COMPARE(segment_mean(a, b, axis), each("mean"), x, offsets);
  COMPARE(segment_product(a, b, axis), each("prod"), coarse, offsets);
  COMPARE(segment_max(a, b, axis), each("amax"), coarse, offsets);
}

void sorting(Cases& cases) {
  const Tensor x = round(cases.floats(cases.sizes(2, 5, 40)) * 8);
  const int axis = cases.between(-2, 1);
  const bool flag = cases.coin();
  const std::string sorted = format("a.sort(dim={}, descending={}, stable=True)", axis, python_bool(flag));
  COMPARE(prim::sort(a, axis, flag).values, sorted + ".values", x);
  COMPARE(argsort(a, axis, flag), sorted + ".indices", x);
  COMPARE(top_k(a, 3, axis, flag).values, format("{}.values.narrow({}, 0, 3)", sorted, axis), x);
  COMPARE(unique(a).counts, "a.unique(return_counts=True)[1]", x);
  COMPARE(unique(a, true).inverse, "a.unique(return_inverse=True)[1]", x);
  COMPARE(unique_consecutive(a, true).inverse, "a.unique_consecutive(return_inverse=True)[1]", x);
  COMPARE(prim::histogram(a, 6, -5, 7), "a.histc(6, -5, 7)", x);
  COMPARE(bincount(a, 12), "a.bincount(minlength=12)", cases.integers({50}, 11));
  COMPARE(search_sorted(a, b, flag), format("torch.searchsorted(a, b, right={})", python_bool(flag)),
          prim::sort(x).values, x.contiguous());
}

void algebra(Cases& cases) {
  const Shape n = cases.sizes(4);
  const Tensor x = cases.floats({n[0], n[1], 3});
  COMPARE(blas::dot(a, b), "a.dot(b)", cases.floats({33}), cases.floats({33}));
  COMPARE(blas::cross(a, b), "torch.linalg.cross(a, b)", x, cases.floats({1, n[1], 3}));
  for (const f64 order : {2.0, 1.0, 2.5})
    COMPARE(vector_norm(a, order, {0, 2}), format("torch.linalg.vector_norm(a, {}, (0, 2))", order), x);
  COMPARE(solve_triangular(a, b, blas::Triangle::upper, blas::Side::right),
          "torch.linalg.solve_triangular(a, b, upper=True, left=False)",
          cases.floats({3, 3}) + 3 * eye(cases.client, 3, cases.dtype), x);
  COMPARE(einsum("b...k,kj,bj->j...", a, b, c), "torch.einsum('b...k,kj,bj->j...', a, b, c)", x,
          cases.floats({3, n[2]}), cases.floats({n[0], n[2]}));
  COMPARE(einsum("iji,kj", a, b), "torch.einsum('iji,kj', a, b)", cases.floats({3, n[1], 3}),
          cases.floats({n[3], n[1]}));
}

void transforms(Cases& cases) {
  const Shape shape = cases.sizes(3, 3, 9);
  const Tensor x = cases.floats(shape);
  const Shape lengths = cases.sizes(2, 2, 11);
  const auto norm = static_cast<usize>(cases.between(0, 2));
  const fft::Options options{{2, 0}, {lengths[0], lengths[1]}, static_cast<fft::Norm>(norm)};
  const std::string rest =
      format("{}, (2, 0), '{}')", to_string(lengths), std::array{"backward", "ortho", "forward"}.at(norm));
  const auto z = [](const Tensor& a, const Tensor& b) { return complex_from(a, b); };
  COMPARE(fft::fft(a, options), "torch.fft.fftn(a, " + rest, x);
  COMPARE(fft::ifft(z(a, b), options), "torch.fft.ifftn(a + 1j * b, " + rest, x, cases.floats(shape));
  COMPARE(fft::rfft(a, options), "torch.fft.rfftn(a, " + rest, x);
  COMPARE(fft::irfft(z(a, b), options), "torch.fft.irfftn(a + 1j * b, " + rest, x, cases.floats(shape));
  COMPARE(fft::fftshift(a) + 2 * fft::ifftshift(a, 1), "torch.fft.fftshift(a) + 2 * torch.fft.ifftshift(a, 1)", x);
}

TEST_CASE("broadcasting, views and arrangements agree with PyTorch", "[.pytorch][tensor]") {
  compare({broadcasting, views, arranging});
}

TEST_CASE("indexing, scans and sorts agree with PyTorch", "[.pytorch][tensor]") { compare({indexing, scans, sorting}); }

TEST_CASE("linear algebra and transforms agree with PyTorch", "[.pytorch][tensor]") { compare({algebra, transforms}); }

TEST_CASE("types promote as in PyTorch", "[.pytorch][tensor]") {
  Cases cases(each_device());
  if (!Cases::is_there_or_skip()) return;
  using enum DType;
  constexpr std::array types{boolean, u8, i8, i16, i32, i64, f16, bf16, f32, f64, complex64, complex128};
  const std::string names =
      "[getattr(torch, n) for n in 'bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 "
      "complex128'.split()]";
  // The type of a result, for each two types. A half becomes `complex32` in PyTorch, which ruda does not have.
  const auto compare_types = [&](const std::string& expression, const TensorFunction& function) {
    std::vector<int> found;
    for (const DType first : types) {
      for (const DType second : types) {
        const Tensor result =
            function({Tensor::empty(cases.client, {2}, first), Tensor::empty(cases.client, {2}, second)});
        found.push_back(static_cast<int>(std::ranges::find(types, result.dtype()) - types.begin()));
      }
    }
    cases.add(
        format("torch.tensor([({0} + [torch.complex32]).index(({1}).dtype) for s in {0} for t in {0} "
               "for a, b in [(torch.ones(2, dtype=s), torch.ones(2, dtype=t))]]).apply_(lambda i: i - i // 12 * 2)",
               names, expression),
        {}, Tensor::from(cases.client, found).device_tensor());
  };
  compare_types("a + b", [](Inputs in) { return in[0] + in[1]; });
  compare_types("a * b[0]", [](Inputs in) { return in[0] * in[1][0]; });
  compare_types("a[0] * b[0] * 2", [](Inputs in) { return in[0][0] * in[1][0] * 2; });
  compare_types("a * 0.5 + b * True", [](Inputs in) { return in[0] * 0.5 + in[1] * true; });
  compare_types("a / b", [](Inputs in) { return in[0] / in[1]; });
  compare_types("torch.cat((a, b))", [](Inputs in) { return concatenate(in); });
  compare_types("a.sum() + b.cumsum(0)", [](Inputs in) { return sum(in[0]) + cumsum(in[1], 0); });
  cases.check();
}

}  // namespace
}  // namespace ruda::test
