#include <ruda/ruprim/arrange.hpp>
#include <ruda/ruprim/copy.hpp>
#include <ruda/ruprim/index.hpp>

#include "ruprim/reference.hpp"

namespace ruda::test {
namespace {

enum class Way : u8 { elements, slices, points };

struct Case {
  Way way;
  Shape shape;
  int axis;
  Shape index_shape;
  Shape result_shape;
  DType dtype = DType::f32;
  Placing placing = Placing::aligned;
  DType index_dtype = DType::i64;
};

/// Random indices, and for each element of the result the one of the tensor that it stands for.
struct Indexing {
  Indexing(const ComputeClient& client, const Case& of, std::mt19937_64& random)
      : index(client, of.index_dtype, of.index_shape, draw(of, random), of.placing) {
    const usize axis = of.axis < 0 ? of.axis + of.shape.rank() : of.axis;
    const usize count = of.way == Way::points ? of.index_shape[-1] : 1;
    const usize entry_axes = of.index_shape.rank() - (of.way == Way::points ? 1 : 0);
    for (usize i = 0; i < of.result_shape.element_count(); ++i) {
      Point point = point_of(of.result_shape, i);
      const auto first = point.begin() + static_cast<i64>(axis);
      const auto last = first + static_cast<i64>(of.way == Way::elements ? 1 : entry_axes);
      Point entry = of.way == Way::elements ? point : Point(first, last);
      if (of.way == Way::points) entry.push_back(0);
      Point indices;
      for (usize k = 0; k < count; ++k) {
        const Real given = index.values[index_of(of.index_shape, entry) + k];
        indices.push_back(static_cast<usize>(given < 0 ? given + of.shape[axis + k] : given));
      }
      point.insert(point.erase(first, last), indices.begin(), indices.end());
      places.push_back(index_of(of.shape, point));
    }
  }

  static Reals draw(const Case& of, std::mt19937_64& random) {
    Reals indices;
    while (indices.size() < of.index_shape.element_count()) {
      const auto extent =
          static_cast<i64>(of.way == Way::points ? of.shape[indices.size() % of.index_shape[-1]] : of.shape[of.axis]);
      indices.push_back(
          std::uniform_int_distribution<i64>(is_signed_integer(of.index_dtype) ? -extent : 0, extent - 1)(random));
    }
    return indices;
  }

  Placed index;
  std::vector<usize> places;
};

std::vector<Case> cases() {
  return {{Way::elements, {5, 9, 4}, 1, {4, 13, 4}, {4, 13, 4}},
          {Way::elements, {7, 5}, -1, {7, 30}, {7, 30}, DType::i64, Placing::reversed, DType::i8},
          {Way::elements, {3}, 0, {1100}, {1100}, DType::i32, Placing::spread, DType::u32},
          {Way::elements, {3, 2}, 0, {0, 2}, {0, 2}},
          {Way::slices, {6, 24}, 0, {5, 9}, {5, 9, 24}, DType::f64},
          {Way::slices, {3, 5, 6}, 1, {300}, {3, 300, 6}, DType::u8, Placing::column_major, DType::i32},
          {Way::slices, {4, 3}, 1, {}, {4}, DType::i32, Placing::offset},
          {Way::points, {4, 3, 8}, 0, {2, 20, 2}, {2, 20, 8}, DType::i16},
          {Way::points, {5}, 0, {3, 0}, {3, 5}}};
}

/// Small and whole, so that their sums are exact in any order.
Reals whole_numbers(usize count, std::mt19937_64& random) {
  Reals values(count);
  for (Real& value : values) value = random() % 100;
  return values;
}

TEST_CASE("gathers read the elements that indices name", "[prim][index]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(1);
  for (const Case& of : cases()) {
    CAPTURE(to_string(of.shape), to_string(of.index_shape));
    const Placed x(client, of.dtype, of.shape, random, of.placing);
    const Indexing indexing(client, of, random);
    const DeviceTensor& index = indexing.index.tensor;
    Reals expected;
    for (const usize place : indexing.places) expected.push_back(x.values[place]);
    library::with_checks([&] {
      const DeviceTensor got = of.way == Way::points ? prim::gather_nd(client, x.tensor, index)
                                                     : (of.way == Way::elements ? prim::gather : prim::index_select)(
                                                           client, x.tensor, of.axis, index);
      CHECK(got.shape() == of.result_shape);
      CHECK(exact_difference(client, got, expected) == no_difference);
    });
  }
}

void write(const ComputeClient& client, const Case& of, bool adds, const DeviceTensor& to, const DeviceTensor& index,
           const DeviceTensor& values, const prim::ScatterOptions& options) {
  if (of.way == Way::points)
    return (adds ? prim::scatter_nd_add : prim::scatter_nd)(client, to, index, values, options);
  if (of.way == Way::slices)
    return (adds ? prim::index_add : prim::index_assign)(client, to, of.axis, index, values, options);
  (adds ? prim::scatter_add : prim::scatter)(client, to, of.axis, index, values, options);
}

TEST_CASE("scatters write and add as a loop in row-major order would", "[prim][index]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(2);
  for (const Case& of : cases()) {
    const Indexing indexing(client, of, random);
    const Placed values(client, of.dtype, of.result_shape, whole_numbers(indexing.places.size(), random), of.placing);
    for (const auto& [adds, deterministic] : {std::pair{true, false}, {true, true}, {false, true}}) {
      const prim::ScatterOptions options{deterministic};
      const bool sums = adds;
      CAPTURE(to_string(of.shape), to_string(of.index_shape), sums, options.deterministic);
      const Placed to(client, of.dtype, of.shape, whole_numbers(of.shape.element_count(), random), of.placing);
      Reals expected = to.values;
      for (usize i = 0; i < indexing.places.size(); ++i)
        expected[indexing.places[i]] = values.values[i] + (adds ? expected[indexing.places[i]] : 0);
      library::with_checks([&] { write(client, of, sums, to.tensor, indexing.index.tensor, values.tensor, options); });
      CHECK(to.difference(expected) == no_difference);
    }
  }
}

TEST_CASE("scatters broadcast their values, and read them before they write", "[prim][index]") {
  const ComputeClient client = each_device();
  const DeviceTensor rows = prim::arange(client, 12, DType::i32).reshape({3, 4});
  prim::index_assign(client, rows, 0, client.upload(std::vector<i64>{2, 0, 1}, {3}), rows);
  CHECK(client.read<i32>(rows) == std::vector<i32>{4, 5, 6, 7, 8, 9, 10, 11, 0, 1, 2, 3});
  prim::scatter(client, rows, 1, rows.slice(1, 0, 1).select(0, 2).expand({3, 1}),
                prim::full(client, {}, -1, DType::i32));
  CHECK(client.read<i32>(rows) == std::vector<i32>{-1, 5, 6, 7, -1, 9, 10, 11, -1, 1, 2, 3});

  const DeviceTensor twice = client.upload(std::vector<u8>{1, 1}, {2});
  for (const bool deterministic : {false, true}) {
    const DeviceTensor z = prim::full(client, {2}, 1, DType::complex64);
    prim::index_add(client, z, 0, twice, prim::full(client, {}, complex64(2, 3), DType::complex64), {deterministic});
    CHECK(client.read<complex64>(z) == std::vector<complex64>{{1, 0}, {5, 6}});
  }
  const DeviceTensor halves = prim::full(client, {3}, 1, DType::bf16);
  prim::scatter_add(client, halves, 0, twice, halves.slice(0, 0, 2));
  CHECK(exact_difference(client, halves, {1, 3, 1}) == no_difference);
}

TEST_CASE("index_add takes rows of any width and alignment", "[prim][index]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(4);
  const std::vector<i32> rows{3, 0, 3, 1, 3};
  const std::vector<std::tuple<DType, usize, Placing>> kinds{
      {DType::f32, 8, Placing::aligned}, {DType::f32, 6, Placing::aligned},  {DType::bf16, 16, Placing::aligned},
      {DType::f16, 6, Placing::aligned}, {DType::bf16, 3, Placing::aligned}, {DType::f16, 8, Placing::offset}};
  for (const auto& kind : kinds) {
    const auto [dtype, width, placing] = kind;
    CAPTURE(name_of(std::get<0>(kind)), std::get<1>(kind));
    Reals added(5 * width);
    for (Real& value : added) value = random() % 40;
    const Placed values(client, dtype, {5, width}, added, placing);
    const Placed to(client, dtype, {4, width}, whole_numbers(4 * width, random), placing);
    Reals expected = to.values;
    for (usize i = 0; i < added.size(); ++i) expected[rows[i / width] * width + i % width] += added[i];
    library::with_checks([&] { prim::index_add(client, to.tensor, 0, client.upload(rows, {5}), values.tensor); });
    CHECK(to.difference(expected) == no_difference);
  }
  const DeviceTensor zeros = prim::full(client, {2}, -0.0, DType::f16);
  prim::scatter_add(client, zeros, 0, prim::full(client, {1}, 1, DType::i32), prim::full(client, {}, 2, DType::f16));
  CHECK(std::signbit(read_reals(client, zeros).at(0)));
}

TEST_CASE("a deterministic scatter_add gives the same bits, however often an index comes", "[prim][index]") {
  const ComputeClient client = each_device();
  const usize count = client.device().is_gpu() ? 300'000 : 5000;
  std::mt19937_64 random(3);
  std::vector<u32> indices(count);
  for (u32& index : indices) index = random() % 8 == 0 ? random() % 500 : 7;
  const Placed values(client, DType::f32, {count}, random);
  Reals expected(500);
  for (usize i = 0; i < count; ++i) expected[indices[i]] += values.values[i];
  const auto sums = [&] {
    const DeviceTensor to = prim::full(client, {500}, 0, DType::f32);
    prim::scatter_add(client, to, 0, client.upload(indices, {count}), values.tensor, {.deterministic = true});
    return read_reals(client, to);
  };
  const Reals first = sums();
  CHECK(first_difference(DType::f32, first, expected, Reals(500, 1e-6L * std::sqrt(count))) == no_difference);
  CHECK(sums() == first);
}

TEST_CASE("an index out of range is reported, and writes nothing", "[prim][index]") {
  const ComputeClient client = each_device();
  const Placed x(client, DType::f32, {3}, {1, 2, 3});
  const DeviceTensor ones = prim::full(client, {}, 1, DType::f32);
  prim::gather(client, x.tensor, 0, client.upload(std::vector<i64>{0, 3}, {2}));
  CHECK_FAILS(client.sync(), AssertionError, "gather: index 3 is out of range for an axis of 3 elements");
  prim::index_select(client, x.tensor, 0, client.upload(std::vector<u64>{~u64{0}}, {1}));
  CHECK_FAILS(client.sync(), AssertionError, "index_select: index 18446744073709551615 is out of range");
  for (const bool deterministic : {false, true}) {
    prim::scatter_add(client, x.tensor, 0, client.upload(std::vector<i64>{-4, 1}, {2}), ones, {deterministic});
    CHECK_FAILS(client.sync(), AssertionError, "scatter_add: index -4 is out of range");
  }
  CHECK(x.difference({1, 4, 3}) == no_difference);
}

TEST_CASE("pad continues each axis as NumPy does", "[prim][index]") {
  const ComputeClient client = each_device();
  const DeviceTensor x = client.upload(std::vector<i16>{1, 2, 3}, {3});
  const auto padded = [&](const DeviceTensor& from, const std::vector<prim::Padding>& padding, prim::PadMode mode) {
    std::vector<i16> elements;
    library::with_checks([&] { elements = client.read<i16>(prim::pad(client, from, padding, {mode, -7})); });
    return elements;
  };
  using enum prim::PadMode;
  using Row = std::vector<i16>;
  CHECK(padded(x, {{2, 1}}, constant) == Row{-7, -7, 1, 2, 3, -7});
  CHECK(padded(x.flip(0), {{2, 1}}, edge) == Row{3, 3, 3, 2, 1, 1});
  CHECK(padded(x, {{5, 4}}, reflect) == Row{2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3});
  CHECK(padded(x, {{5, 4}}, symmetric) == Row{2, 3, 3, 2, 1, 1, 2, 3, 3, 2, 1, 1});
  CHECK(padded(x, {{5, 4}}, wrap) == Row{2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1});
  CHECK(padded(x.slice(0, 1, 2), {{2, 1}}, reflect) == Row{2, 2, 2, 2});
  CHECK(padded(x.slice(0, 0, 0), {{1, 1}}, constant) == Row{-7, -7});
  const DeviceTensor square = client.upload(Row{1, 2, 3, 4}, {2, 2});
  CHECK(padded(square, {{1, 0}, {0, 0}}, constant) == Row{-7, -7, 1, 2, 3, 4});
  CHECK(padded(square.transpose(), {{0, 1}, {1, 0}}, constant) == Row{-7, 1, 3, -7, 2, 4, -7, -7, -7});
  CHECK(padded(square, {{0, 0}, {0, 0}}, wrap) == Row{1, 2, 3, 4});
}

TEST_CASE("concatenate, flip, repeat and tile arrange elements as NumPy does", "[prim][index]") {
  const ComputeClient client = each_device();
  using Row = std::vector<i32>;
  const DeviceTensor x = client.upload(Row{1, 2, 3, 4}, {2, 2});
  const auto check = [&](const DeviceTensor& got, const Shape& shape, const Row& elements) {
    CHECK(got.shape() == shape);
    CHECK(client.read<i32>(got) == elements);
  };
  library::with_checks([&] {
    check(prim::concatenate(client, {x, x.slice(1, 0, 0), x.transpose().slice(1, 1, 2)}, -1), {2, 3},
          {1, 2, 3, 3, 4, 4});
    std::vector<DeviceTensor> columns;
    for (usize i = 0; i < 9; ++i) columns.push_back(x.slice(1, i / 3 % 2, i / 3 % 2 + 1));
    check(prim::concatenate(client, columns, 1), {2, 9}, {1, 1, 1, 2, 2, 2, 1, 1, 1, 3, 3, 3, 4, 4, 4, 3, 3, 3});
    check(prim::flip(client, x), {2, 2}, {4, 3, 2, 1});
    check(prim::flip(client, x, 0), {2, 2}, {3, 4, 1, 2});
    check(prim::repeat(client, x, 2, 0), {4, 2}, {1, 2, 1, 2, 3, 4, 3, 4});
    check(prim::repeat(client, x, 2, 1), {2, 4}, {1, 1, 2, 2, 3, 3, 4, 4});
    check(prim::repeat(client, x, 0, 1), {2, 0}, {});
    check(prim::tile(client, x, {2}), {2, 4}, {1, 2, 1, 2, 3, 4, 3, 4});
    check(prim::tile(client, x.select(0, 0), {2, 1, 2}), {2, 1, 4}, {1, 2, 1, 2, 1, 2, 1, 2});
  });
  const Shape twos{2, 2, 2, 2, 2, 2, 2, 2};
  const DeviceTensor tiled = prim::tile(client, prim::arange(client, 256, DType::i32).reshape(twos), twos);
  Row expected;
  for (usize i = 0; i < tiled.element_count(); ++i) {
    Point point = point_of(tiled.shape(), i);
    for (usize& index : point) index %= 2;
    expected.push_back(static_cast<i32>(index_of(twos, point)));
  }
  CHECK((client.read<i32>(tiled) == expected));
}

TEST_CASE("indexing and arranging refuse bad input", "[prim][index]") {
  const ComputeClient client = each_device();
  const DeviceTensor x = client.empty_tensor({2, 3}, DType::f32);
  const DeviceTensor index = client.empty_tensor({3, 3}, DType::i32);
  const DeviceTensor bytes = client.empty_tensor({3}, DType::e4m3);
  CHECK_FAILS(prim::gather(client, x, 2, index), ArgumentError, "gather: f32[2, 3] has no axis 2");
  CHECK_FAILS(prim::gather(client, x, 0, x), ArgumentError, "gather: the index is f32[2, 3], but must hold integers");
  CHECK_FAILS(prim::gather(client, x, 1, index), ArgumentError,
              "gather: the index i32[3, 3] must have the rank of f32[2, 3]");
  CHECK_FAILS(prim::gather_nd(client, x, index), ArgumentError, "gather_nd: the last axis of the index i32[3, 3]");
  CHECK_FAILS(prim::index_select(client, x.slice(0, 0, 0), 0, index), ArgumentError,
              "index_select: f32[0, 3] has no elements");
  CHECK_FAILS(prim::index_select(client, x, 0, index.reshape({1, 1, 1, 1, 1, 1, 3, 3})), ArgumentError,
              "index_select:", "more than 8 axes");
  CHECK_FAILS(prim::scatter(client, x, 0, index, x), ArgumentError,
              "scatter: the values are f32[2, 3], but must hold f32 and broadcast to [3, 3]");
  CHECK_FAILS(prim::scatter(client, x, 0, index, index), ArgumentError, "scatter: the values are i32[3, 3]");
  CHECK_FAILS(prim::index_add(client, x.expand({2, 2, 3}), 0, index, x), ArgumentError,
              "index_add:", "share an address");
  CHECK_FAILS(prim::index_add(client, bytes, 0, index, bytes), ArgumentError, "index_add:", "no arithmetic");
  CHECK_FAILS(prim::concatenate(client, {}), ArgumentError, "concatenate: it needs at least one tensor");
  CHECK_FAILS(prim::concatenate(client, {x, x.transpose()}), ArgumentError,
              "concatenate: cannot join f32[2, 3] and f32[3, 2] along axis 0");
  CHECK_FAILS(prim::pad(client, x, {{1, 1}}), ArgumentError, "pad: f32[2, 3] needs a padding for each axis, not 1");
  CHECK_FAILS(prim::pad(client, x, {{1, -1}, {}}), ArgumentError, "pad: cannot add 1 and -1 elements to axis 0");
  CHECK_FAILS(prim::pad(client, x.slice(0, 0, 0), {{1, 1}, {}}, {prim::PadMode::edge}), ArgumentError,
              "pad:", "no elements");
  CHECK_FAILS(prim::flip(client, x, {0, 0}), ArgumentError, "flip: [0, 0] names axis 0 twice");
  CHECK_FAILS(prim::repeat(client, x, -1, 0), ArgumentError, "repeat: cannot repeat an element -1 times");
  CHECK_FAILS(prim::tile(client, x, {i64{1} << 62}), ArgumentError, "tile:", "2^63");
}

TEST_CASE("indexing passes 2^32 elements", "[.large][index_large]") {
  const ComputeClient client = each_device();
  const i64 count = (i64{1} << 32) + 9;
  const DeviceTensor x = prim::full(client, {count}, 1, DType::u8);
  const DeviceTensor index = client.upload(std::vector<i64>{count - 2, 7, -2}, {3});
  prim::scatter_add(client, x, 0, index, prim::full(client, {}, 3, DType::u8));
  CHECK(client.read<u8>(prim::gather(client, x, 0, index)) == std::vector<u8>{7, 4, 7});
  const DeviceTensor padded = prim::pad(client, x, {{1, 2}}, {prim::PadMode::reflect});
  CHECK(client.read<u8>(padded.slice(0, count - 1, count + 3)) == std::vector<u8>{7, 1, 7, 1});
}

}  // namespace
}  // namespace ruda::test
