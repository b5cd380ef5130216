#include <ruda/ruprim/copy.hpp>
#include <ruda/ruprim/scan.hpp>
#include <ruda/rusparse/combine.hpp>

#include "structure/keys.hpp"
#include "structure/places.hpp"

namespace ruda::sparse {
namespace {

constexpr std::string_view op = "spgemm";

/// Writes out the products of two entries, sorts them by place, and adds up those that meet.
class Multiplier {
 public:
  Multiplier(const ComputeClient& client, const CsrMatrix& a, const CsrMatrix& b, usize most_products)
      : client_(client),
        a_(a),
        b_(b),
        most_products_(most_products),
        a_rows_(Places(client, op, a).rows(holding(a.shape()[0]))) {
    Places(client, op, b).check();
  }

  CsrMatrix multiply() {
    multiply_rows({0, 0}, {a_.shape()[0], a_.entry_count()});
    const Shape shape{a_.shape()[0], b_.shape()[1]};
    const IndexTypes types = IndexTypes::of(a_, b_);
    if (const Keyed& only = batches_[0].sums; batches_.size() == 1 && only.values.dtype() == a_.dtype())
      return Packing(shape).unpack(client_, only, types);

    usize count = 0;
    for (const Batch& batch : batches_) count += batch.sums.keys.element_count();
    CsrMatrix product = types.allocate(client_, shape, client_.empty_tensor({count}, a_.dtype()));
    Bound first{0, 0};
    for (const auto& [packing, sums] : batches_) {
      const Bound end{first.row + packing.shape[0], first.entry + sums.keys.element_count()};
      packing.unpack_into(client_, sums.keys, first.entry, product.row_offsets().slice(0, first.row, end.row + 1),
                          product.column_indices().slice(0, first.entry, end.entry));
      prim::copy(client_, sums.values, product.values().slice(0, first.entry, end.entry));
      first = end;
    }
    return product;
  }

 private:
  /// A row, and its first entry.
  struct Bound {
    usize row;
    usize entry;
  };

  /// Some rows of the result. Their keys count from the first, and so have fewer bits to sort.
  struct Batch {
    Packing packing;
    Keyed sums;
  };

  /// Halves the rows until their products fit a batch.
  void multiply_rows(Bound first, Bound end) {
    if (multiply_batch(first, end)) return;
    const usize row = (first.row + end.row) / 2;
    const Bound middle{row, static_cast<usize>(read_last(client_, a_.row_offsets().slice(0, 0, row + 1)))};
    multiply_rows(first, middle);
    multiply_rows(middle, end);
  }

  bool multiply_batch(Bound first, Bound end) {
    const DeviceTensor starts = client_.empty_tensor({end.entry - first.entry + 1}, DType::i64);
    launch(client_, count_products_kernel(a_.column_indices().dtype(), b_.row_offsets().dtype()),
           Grid::cover(starts.element_count()),
           {a_.column_indices().slice(0, first.entry, end.entry), b_.row_offsets(), starts});
    prim::exclusive_scan_into(client_, starts, starts);
    // This wait also reports a bad matrix, so the next kernel can trust both.
    const auto count = static_cast<usize>(read_last(client_, starts));
    if (count > most_products_ && end.row - first.row > 1) return false;

    const Packing packing({end.row - first.row, b_.shape()[1]});
    const Keyed terms = expand(first, end, starts, count, packing);
    batches_.push_back({packing, sum_runs(client_, packing.sort(client_, terms, terms.values))});
    return true;
  }

  /// The `count` products of those rows, some of which are added up already.
  Keyed expand(Bound first, Bound end, const DeviceTensor& starts, usize count, const Packing& packing) const {
    const auto part = [&](const DeviceTensor& vector) { return vector.slice(0, first.entry, end.entry); };
    const auto room_for = [&](usize length) {
      return Keyed{client_.empty_tensor({length}, packing.dtype),
                   client_.empty_tensor({length}, term_dtype(a_.dtype()))};
    };
    Keyed terms = room_for(count);
    const EntryGrid entries(client_, 0, count, 64);
    const DeviceTensor kept = client_.empty_tensor({entries.grid.groups.count() * (entry_units / 32)}, DType::i64);
    launch(client_, expand_kernel(Types(a_), a_rows_.dtype(), Types(b_), packing.dtype), entries.grid,
           {starts, terms.keys, part(a_rows_), part(a_.column_indices()), part(a_.values()), b_.row_offsets(),
            b_.column_indices(), b_.values(), first.row, packing.shift, terms.values, kept, entries.rounds});
    prim::inclusive_scan_into(client_, kept, kept);
    const auto kept_count = static_cast<usize>(read_last(client_, kept));
    if (kept_count == count) return terms;

    Keyed packed = room_for(kept_count);
    launch(client_, pack_kernel(packing.dtype, terms.values.dtype()), entries.grid,
           {kept, terms.keys, terms.values, packed.keys, packed.values, entries.rounds});
    return packed;
  }

  const ComputeClient& client_;
  const CsrMatrix& a_;
  const CsrMatrix& b_;
  usize most_products_;
  DeviceTensor a_rows_;
  std::vector<Batch> batches_;
};

}  // namespace

CsrMatrix spgemm(const ComputeClient& client, const CsrMatrix& a, const CsrMatrix& b, const SpgemmOptions& options) {
  require_pair(client, op, a, b);
  require_inner_sizes(op, a, b);
  require_matrix_shape(op, {a.shape()[0], b.shape()[1]});
  return Multiplier(client, a, b, options.batch).multiply();
}

}  // namespace ruda::sparse
