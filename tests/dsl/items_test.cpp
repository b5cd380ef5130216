// Structs, vectors and complex numbers whose type is a run-time value.
#include <ruda/dsl/function.hpp>

#include "support/kernels.hpp"

namespace ruda::test {
namespace {

struct Padded {
  BOOST_HANA_DEFINE_STRUCT(Padded, (bool, flag), (f64, weight), (i16, rank));

  friend bool operator==(const Padded&, const Padded&) = default;
};

struct Dense {
  BOOST_HANA_DEFINE_STRUCT(Dense, (Vector<i8, 4>, bytes), (f32, value));
};

/// Applies `function` to pairs of neighbours, each of which passes through words and shared memory first.
template <class To, class From>
std::vector<To> mapped(const ComputeClient& client, const std::vector<From>& values, const TracedFunction& function) {
  const ItemTensor in = client.upload(values);
  const ItemTensor out = ItemTensor::empty(client, in.shape(), function.result_types().back());
  const Program program = trace_program("mapped", {}, [&](Parameters& parameters) {
    const AnyArray from = AnyArray::input(parameters, in.type(), "in");
    const AnyArray to = AnyArray::output(parameters, out.type(), "out");
    const AnyArray staged = AnyArray::shared(in.type(), values.size());
    staged.store(2 * UNIT_POS, from.load(2 * UNIT_POS, 2));
    std::vector<AnyItem> results;
    for (const AnyItem& item : staged.load(2 * UNIT_POS, 2)) {
      const AnyItemVar slot(AnyItem::from_words(in.type(), item.to_words(DType::u32, 6)));
      results.push_back(function.call({slot.get()}).back());
    }
    to.store(2 * UNIT_POS, results);
  });
  program.launch(client, {.units = values.size() / 2}, std::array<Argument, 2>{in.words(), out.words()});
  return client.read(out.as<Buffer<To>>());
}

TEST_CASE("a traced function takes and gives structs, vectors and complex numbers", "[dsl][items]") {
  const ComputeClient client = each_device();
  const TracedFunction flip = [](const Val<Padded>& p) {
    return std::tuple{p[&Padded::rank], p[&Padded::flag],
                      Val<Padded>{!p[&Padded::flag], -p[&Padded::weight], p[&Padded::rank] - 1}};
  };
  CHECK(flip.parameters() == std::vector{DType::boolean, DType::f64, DType::i16});
  CHECK(flip.result_types() == std::vector<ItemType>{DType::i16, DType::boolean, ItemType::of<Padded>()});
  CHECK(mapped<Padded, Padded>(client, {{true, 1.5, -3}, {false, -0.25, 9}}, flip) ==
        std::vector<Padded>{{false, -1.5, -4}, {true, 0.25, 8}});

  const auto to_complex = [](const Val<Dense>& d) {
    return Val<complex64>{cast<f32>(d[&Dense::bytes].sum()), d[&Dense::value]};
  };
  CHECK(mapped<complex64, Dense>(client, {{{1, -2, 3, -4}, 0.5}, {{5, 6, 7, 8}, -1}}, to_complex) ==
        std::vector<complex64>{{-2, 0.5}, {26, -1}});
  CHECK(mapped<complex128, i8>(client, {-3, 4}, [](const Val<complex128>& z) { return z * z; }) ==
        std::vector<complex128>{{9, 0}, {16, 0}});
  CHECK_FAILS((mapped<Padded, f32>(client, {1, 2}, flip)), TraceError, "f32 does not convert to {bool, f64, i16}");
}

TEST_CASE("a tensor of structs is a tensor of their words", "[dsl][items]") {
  const ComputeClient client = ComputeClient::open("cpu");
  const ItemTensor all(client.empty<Padded>(6), {2, 3});
  CHECK(to_string(all) == "{bool, f64, i16}[2, 3]");
  CHECK(to_string(all.words()) == "u64[2, 3, 3]");
  CHECK(all.slice(-1, 1, 3).strides() == Strides{3, 1});
  CHECK(all.slice(0, 1, 2).as<Buffer<Padded>>().raw().address() == all.words().address() + 3 * sizeof(Padded));
  CHECK(ItemType::pair(ItemType::pair(DType::boolean, DType::f64), DType::i16) == all.type());
  CHECK_FAILS(all.slice(1, 0, 2).as<Buffer<Padded>>(), ArgumentError, "cannot hold", "[3, 1]");
  CHECK_FAILS(all.as<DeviceTensor>(), ArgumentError, "use a Buffer");
  CHECK_FAILS(all.slice(2, 0, 1), ArgumentError, "has no axis 2");
  CHECK_FAILS(ItemTensor(all.type(), all.words().transpose()), ArgumentError, "whole items");
}

}  // namespace
}  // namespace ruda::test
