#include "rows.hpp"
#include "structure/kernels.hpp"

namespace ruda::sparse {
namespace {

/// A plane's hash table of sums. Which slot a key gets depends on timing, but no sum does.
template <class T>
class SumTable {
 public:
  /// It writes its sums and their keys from `first` on.
  SumTable(const AnyView& keys, const AnyView& sums, const Val<usize>& first)
      : out_keys_(keys), out_sums_(sums), next_(first) {
    for (u32 i = 0; i < slots; i += plane_size) clear(first_slot_ + UNIT_POS_PLANE + i);
    sync_plane();
  }

  /// All lanes call it. Those with one key add in their order.
  void add(const Val<bool>& exists, const Val<u64>& key, const Val<T>& term) {
    Var<bool> is_new = false;
    Var<u32> slot;
    if_(exists, [&] { slot = claim(key, is_new); });
    Var<u32> earlier = plane_ballot(exists) & ((Val<u32>(1) << UNIT_POS_PLANE) - 1);
    for (u32 bit = 1; bit < slots; bit *= 2) {
      const Val<u32> set = plane_ballot((slot & bit) != 0);
      earlier &= select((slot & bit) != 0, set, ~set);
    }
    const Val<u32> turn = popcount(earlier);
    for_(0, plane_max(turn) + 1, [&](const Val<u32>& now) {
      if_(exists & (turn == now), [&] { sums_[first_slot_ + slot] += term; });
      sync_plane();
    });
    used_ += popcount(plane_ballot(is_new));
    if_(used_ > slots / 2, [&] { flush(); });
  }

  /// Writes and forgets every sum, and gives the end of all that have been written.
  Val<usize> flush() {
    for_(first_slot_ + UNIT_POS_PLANE, first_slot_ + UNIT_POS_PLANE + slots, plane_size, [&](const Val<u32>& slot) {
      const Val<u64> key = keys_[slot].load(MemoryScope::group);
      const Val<u32> found = plane_ballot(key != no_key);
      if_(key != no_key, [&] {
        const Val<usize> place = next_ + popcount(found & ((Val<u32>(1) << UNIT_POS_PLANE) - 1));
        out_keys_.store({place}, key);
        out_sums_.store({place}, sums_[slot]);
        clear(slot);
      });
      next_ += popcount(found);
    });
    used_ = 0;
    sync_plane();
    return next_;
  }

 private:
  static constexpr u32 slots = 256;
  static constexpr u64 no_key = ~u64{0};

  void clear(const Val<u32>& slot) {
    keys_[slot].store(no_key, MemoryScope::group);
    sums_[slot] = 0;
  }

  /// Probes by an odd stride, which reaches every slot.
  Val<u32> claim(const Val<u64>& key, Var<bool>& is_new) {
    const Val<u32> hash = (cast<u32>(key) ^ cast<u32>(key >> 32)) * 0x9e3779b1;
    Var<u32> slot = hash >> 24;
    Var<u64> found;
    while_([&] {
      found = keys_[first_slot_ + slot].compare_exchange(no_key, key, MemoryScope::group);
      return (found != no_key) & (found != key);
    }, [&] { slot = (slot + (hash >> 16 | 1)) % slots; });
    is_new = found == no_key;
    return slot;
  }

  AnyView out_keys_;
  AnyView out_sums_;
  Var<usize> next_;
  Var<u32> used_;
  Val<u32> first_slot_ = PLANE_POS * slots;
  Shared<Atomic<u64>> keys_{entry_units / plane_size * slots, "keys"};
  Shared<T> sums_{entry_units / plane_size * slots, "sums"};
};

}  // namespace

const Program& count_products_kernel(DType a_indices, DType b_offsets) {
  static library::Kernels<std::pair<DType, DType>> kernels;
  return kernels.get({a_indices, b_offsets}, [&] {
    return trace_program("sparse.spgemm_counts", {}, [&](Parameters& parameters) {
      const AnyView indices = parameters.input(a_indices, "a_indices");
      const AnyView offsets = parameters.input(b_offsets, "b_offsets");
      const AnyView counts = parameters.output(DType::i64, "counts");
      Var<i64> count;
      if_(ABSOLUTE_POS < indices.shape(0), [&] {
        const Val<usize> row =
            checked_index(ABSOLUTE_POS, indices.load({ABSOLUTE_POS}).to<usize>(), offsets.shape(0) - 1);
        count = offsets.load({row + 1}).to<i64>() - offsets.load({row}).to<i64>();
      });
      if_(ABSOLUTE_POS < counts.shape(0), [&] { counts.store({ABSOLUTE_POS}, count); });
    });
  });
}

const Program& expand_kernel(const Types& a, DType a_rows, const Types& b, DType keys) {
  static library::Kernels<std::tuple<Types, DType, Types, DType>> kernels;
  return kernels.get({a, a_rows, b, keys}, [&] {
    return trace_program("sparse.spgemm_products", {.max_units = entry_units}, [&](Parameters& parameters) {
      // The products are the entries of a matrix with a row for each entry of `a`, and their keys are its indices.
      const AnyView starts = parameters.input(DType::i64, "starts");
      const Rows products(starts, parameters.output(keys, "keys"));
      const AnyView rows = parameters.input(a_rows, "a_rows");
      const AnyView a_indices = parameters.input(a.indices, "a_indices");
      const AnyView a_values = parameters.input(a.values, "a_values");
      const Rows b_rows(parameters, b.offsets, b.indices, "b_");
      const AnyView b_values = parameters.input(b.values, "b_values");
      const Val<usize> first_row = parameters.value<usize>("first_row");
      const Val<u32> shift = parameters.value<u32>("shift");
      const AnyView terms = parameters.output(term_dtype(a.values), "terms");
      const AnyView kept = parameters.output(DType::i64, "kept");
      const Val<u32> rounds = parameters.value<u32>("rounds");
      in_arithmetic_of(a.values, [&]<class T>(T) {
        const Val<usize> first = own_plane() * rounds * plane_size;
        SumTable<T> table(products.indices, terms, first);
        products.for_each_entry(rounds, [&](const Place& at) {
          const Val<usize> in_b =
              b_rows.begin(a_indices.load({at.row}).to<usize>()) + (at.entry - products.begin(at.row));
          table.add(at.exists, (rows.load({at.row}).to<usize>() - first_row) << shift | b_rows.index(in_b),
                    a_values.load({at.row}).to<T>() * b_values.load({in_b}).to<T>());
        });
        const Val<usize> end = table.flush();
        if_(UNIT_POS_PLANE == 0, [&] { kept.store({own_plane()}, end - first); });
      });
    });
  });
}

const Program& pack_kernel(DType keys, DType terms) {
  static library::Kernels<std::pair<DType, DType>> kernels;
  return kernels.get({keys, terms}, [&] {
    return trace_program("sparse.spgemm_pack", {.max_units = entry_units}, [&](Parameters& parameters) {
      const AnyView ends = parameters.input(DType::i64, "ends");
      const std::array from{parameters.input(keys, "keys"), parameters.input(terms, "terms")};
      const std::array to{parameters.output(keys, "packed_keys"), parameters.output(terms, "packed_terms")};
      const Val<u32> rounds = parameters.value<u32>("rounds");
      const Val<usize> first = own_plane() * rounds * plane_size;
      Var<usize> begin;
      if_(own_plane() > 0, [&] { begin = ends.load({own_plane() - 1}).to<usize>(); });
      for_(UNIT_POS_PLANE, ends.load({own_plane()}).to<usize>() - begin, plane_size, [&](const Val<usize>& i) {
        const std::array pair{from[0].load({first + i}), from[1].load({first + i})};
        for (usize part = 0; part < 2; ++part) to[part].store({begin + i}, pair[part]);
      });
    });
  });
}

}  // namespace ruda::sparse
