#include "sort/traced.hpp"

namespace ruda::prim::sorting {

TracedCode::TracedCode(Parameters& parameters, KeyCode::Form form)
    : form_(form),
      bits_(parameters.value<u32>("bits")),
      shift_(parameters.value<u32>("shift")),
      flip_(parameters.value<i64>("flip")),
      last_key_(parameters.value<i64>("last_key")) {
  if (!form.is_float) return;
  sign_.emplace(parameters.value<i64>("sign"));
  infinity_.emplace(parameters.value<i64>("infinity"));
}

template <class Word>
Val<Word> TracedCode::code_of(const Val<Word>& key) const {
  Var<Word> ordered = key;
  if (form_.is_float) {
    // Counting from minus infinity gives both zeros one code, and the lowest key the lowest of each digit.
    const Val<Word> sign = sign_->to<Word>();
    const Val<Word> infinity = infinity_->to<Word>();
    const Val<Word> magnitude = key & (sign - 1);
    ordered = select(magnitude > infinity, ~Word{0}, infinity + select((key & sign) != 0, 0 - magnitude, magnitude));
  }
  return ((ordered >> shift_.to<u32>() % (8 * sizeof(Word))) ^ cast<Word>(flip_)) & ~(Val<Word>(~Word{0}) << bits_);
}

AnyVal TracedCode::operator()(const AnyItem& key) const {
  const AnyVal& bits = key.fields()[0];
  return form_.word == DType::u64 ? AnyVal(code_of(bits.to<u64>())) : AnyVal(code_of(bits.to<u32>()));
}

TracedCode TracedCode::afresh() const {
  TracedCode same = *this;
  AnyVal& first_used = form_.is_float ? *same.sign_ : same.shift_;
  first_used = plane_shuffle(first_used, 0).fields()[0];
  return same;
}

TracedTiles::TracedTiles(Parameters& parameters, bool has_table) {
  if (has_table) {
    table_ = {parameters.input(DType::u64, "table"), parameters.input(DType::u32, "counters")};
  } else {
    length_.emplace(parameters.value<usize>("length"));
    per_row_.emplace(parameters.value<u32>("tiles_per_row"));
  }
}

Val<bool> TracedTiles::has(const Val<usize>& number) const {
  if (table_.empty()) return true;
  return (number < table_[1].load({0}).to<u32>()) & (table_[1].load({1}).to<u32>() == 0);
}

Tile TracedTiles::at(const Val<u32>& number, const Val<usize>& tile_size) const {
  if (table_.empty()) {
    const Val<usize> row = number / *per_row_;
    return {row * *length_, *length_, number % *per_row_, row, 0};
  }
  const auto column = [&](int which) { return table_[0].load({number, which}).to<usize>(); };
  return {column(0), column(1), column(2), column(0) / tile_size, column(0)};
}

const Program& plan_kernel(DType offset_dtype) {
  static library::Kernels<DType> kernels;
  return kernels.get(offset_dtype, [&] {
    return trace_program("prim.sort_plan", {.max_units = plan_units}, [&](Parameters& parameters) {
      const AnyView offsets = parameters.input(offset_dtype, "offsets");
      View<u64> windows = parameters.output(DType::u64, "windows").as<u64>();
      View<u64> table = parameters.output(DType::u64, "table").as<u64>();
      View<Atomic<u32>> counters = parameters.output(DType::u32, "counters").as<Atomic<u32>>();
      const Val<usize> count = parameters.value<usize>("count");
      const Val<usize> window = parameters.value<usize>("window");
      const Val<usize> tile_size = parameters.value<usize>("tile_size");
      follow_previous_launch();
      const auto offset = [&](const Val<usize>& i) { return offsets.load({i}).to<usize>(); };
      const Val<usize> i = ABSOLUTE_POS;
      const Val<usize> segments = offsets.shape(0) - 1;

      if_(i < windows.shape(0), [&] {
        windows(i) = first_failing<usize>(0, segments, [&](const Val<usize>& s) { return offset(s) < i * window; });
      });
      if_(i > segments, [] { return_(); });
      const Val<usize> begin = offset(i);
      const Val<usize> end = offset(min(i + 1, segments));
      const Val<bool> is_placed = (begin <= count) & ((i != 0) | (begin == 0)) & ((i != segments) | (begin == count));
      const Val<bool> rises = (begin <= end) | (end > count);
      assert_(is_placed, "sort: offset {} is {}, but the segments' offsets must run from 0 to {}", i, cast<i64>(begin),
              count);
      assert_(rises | !is_placed, "sort: the segments' offsets fall from {} to {} at index {}", begin, end, i + 1);
      if_(!(is_placed & rises & (end <= count)), [&] {
        counters(1).store(1);
        return_();
      });
      if_(end - begin <= window, [] { return_(); });
      const Val<usize> tiles = count_parts(end - begin, tile_size);
      const Val<usize> first = counters(0).fetch_add(cast<u32>(tiles));
      // Only bad offsets, which another unit reports, can ask for more rows than there are.
      for_(first, min(first + tiles, table.shape(0)), [&](const Val<usize>& row) {
        table(row, 0) = begin;
        table(row, 1) = end - begin;
        table(row, 2) = row - first;
      });
    });
  });
}

}  // namespace ruda::prim::sorting
