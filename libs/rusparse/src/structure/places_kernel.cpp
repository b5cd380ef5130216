#include <limits>

#include "rows.hpp"
#include "structure/kernels.hpp"

namespace ruda::sparse {
namespace {

/// The arguments of `Places`. A bad index stands for zero, so that what follows stays within its memory.
class Reader {
 public:
  Reader(Parameters& parameters, const Reading& reading)
      : is_compressed_(reading.is_compressed),
        matrix_(parameters, reading.rows, reading.columns),
        row_count_(parameters.value<usize>("rows")),
        column_count_(parameters.value<usize>("columns")),
        rounds_(parameters.value<u32>("rounds")) {}

  void for_each(const std::function<void(const Val<usize>& entry, const Val<usize>& row)>& body) const {
    follow_previous_launch();
    if (is_compressed_) {
      matrix_.for_each_entry(rounds_, [&](const Place& at) { if_(at.exists, [&] { body(at.entry, at.row); }); });
      return matrix_.check_offsets();
    }
    for_(ABSOLUTE_POS, matrix_.entry_count(), GROUP_COUNT * GROUP_DIM, [&](const Val<usize>& entry) {
      body(entry, checked_index(entry, matrix_.offsets.load({entry}).to<usize>(), row_count_));
    });
  }

  Val<usize> column(const Val<usize>& entry) const { return checked_index(entry, matrix_.index(entry), column_count_); }

 private:
  bool is_compressed_;
  Rows matrix_;  ///< Coordinates have their rows in place of the offsets.
  Val<usize> row_count_;
  Val<usize> column_count_;
  Val<u32> rounds_;
};

Program trace_reading(const Reading& reading, const std::function<void(Parameters&, const Reader&)>& body) {
  return trace_program(format("sparse.{}", reading.op), {.max_units = entry_units},
                       [&](Parameters& parameters) { body(parameters, Reader(parameters, reading)); });
}

template <class T>
void add_to(View<Atomic<T>> dense, const Val<usize>& row, const Val<usize>& column, const Val<T>& value) {
  if constexpr (std::is_same_v<T, f32>) {
    // An atomic sum would flush a subnormal number.
    const Val<bool> is_subnormal = (abs(value) < std::numeric_limits<f32>::min()) & (value != 0);
    if_(!is_subnormal || dense(row, column).compare_exchange(0, value) != 0,
        [&] { dense(row, column).fetch_add(value); });
  } else {
    dense(row, column).fetch_add(value);
  }
}

template <class... T>
void add_to_any(const AnyView& dense, const Val<usize>& row, const Val<usize>& column, const AnyVal& value) {
  ((dense.dtype() == dtype_of<T> ? add_to<T>(dense.as<Atomic<T>>(), row, column, value.to<T>()) : void()), ...);
}

}  // namespace

const Program& check_kernel(const Reading& reading) {
  static library::Kernels<Reading> kernels;
  return kernels.get(reading, [&] {
    return trace_reading(reading, [](Parameters&, const Reader& reader) {
      reader.for_each([&](const Val<usize>& entry, const Val<usize>&) { reader.column(entry); });
    });
  });
}

const Program& rows_kernel(const Reading& reading, DType rows) {
  static library::Kernels<std::pair<Reading, DType>> kernels;
  return kernels.get({reading, rows}, [&] {
    return trace_reading(reading, [&](Parameters& parameters, const Reader& reader) {
      const AnyView out = parameters.output(rows, "row_indices");
      reader.for_each([&](const Val<usize>& entry, const Val<usize>& row) { out.store({entry}, row); });
    });
  });
}

const Program& keys_kernel(const Reading& reading, DType keys) {
  static library::Kernels<std::pair<Reading, DType>> kernels;
  return kernels.get({reading, keys}, [&] {
    return trace_reading(reading, [&](Parameters& parameters, const Reader& reader) {
      const Val<usize> row_weight = parameters.value<usize>("row_weight");
      const Val<usize> column_weight = parameters.value<usize>("column_weight");
      const AnyView out = parameters.output(keys, "keys");
      reader.for_each([&](const Val<usize>& entry, const Val<usize>& row) {
        out.store({entry}, row * row_weight + reader.column(entry) * column_weight);
      });
    });
  });
}

const Program& scatter_kernel(const Reading& reading, DType values, DType dense) {
  static library::Kernels<std::tuple<Reading, DType, DType>> kernels;
  return kernels.get({reading, values, dense}, [&] {
    return trace_reading(reading, [&](Parameters& parameters, const Reader& reader) {
      const AnyView in = parameters.input(values, "values");
      const AnyView out = parameters.output(dense, "dense");
      reader.for_each([&](const Val<usize>& entry, const Val<usize>& row) {
        const AnyVal value = in.load({entry});
        add_to_any<f16, bf16, f32, f64, i32, u32, i64, u64>(out, row, reader.column(entry), value);
      });
    });
  });
}

}  // namespace ruda::sparse
