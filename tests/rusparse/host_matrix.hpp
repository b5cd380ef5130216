#pragma once

#include <map>
#include <numeric>

#include <ruda/rusparse/matrix.hpp>

#include "rublas/placed.hpp"

// Sparse matrices on the host, as plain lists of entries.
namespace ruda::test {

struct Triplet {
  usize row;
  usize column;
  Real value;

  friend bool operator==(const Triplet&, const Triplet&) = default;
};

/// The types of a matrix's vectors, and how they lie in memory.
struct Storage {
  DType values = DType::f32;
  DType indices = DType::i32;
  DType offsets = DType::i32;
  Placing placing = Placing::aligned;

  friend bool operator==(const Storage&, const Storage&) = default;
};

/// Whole numbers from -3 to 3, whose sums are exact in any order.
inline Reals small_numbers(usize count, std::mt19937_64& random) {
  Reals values(count);
  for (Real& value : values) value = static_cast<Real>(random() % 7) - 3;
  return values;
}

inline DeviceTensor vector_of(const ComputeClient& client, DType dtype, const Reals& values,
                              Placing placing = Placing::aligned) {
  return Placed(client, dtype, {values.size()}, values, placing).tensor;
}

struct HostMatrix {
  /// Rows of those lengths, with columns in any order and so with repeats.
  static HostMatrix random(const std::vector<usize>& lengths, usize columns, std::mt19937_64& random) {
    HostMatrix matrix{lengths.size(), columns, {}};
    for (usize row = 0; row < lengths.size(); ++row) {
      for (const Real value : small_numbers(lengths[row], random))
        matrix.entries.push_back({row, random() % columns, value});
    }
    return matrix;
  }

  /// The entries must be in the order of their rows.
  sparse::CsrMatrix csr(const ComputeClient& client, const Storage& storage = {}) const {
    Reals offsets(rows + 1);
    for (const Triplet& entry : entries) ++offsets[entry.row + 1];
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    return {{rows, columns},
            vector_of(client, storage.offsets, offsets, storage.placing),
            vector_of(client, storage.indices, all(&Triplet::column), storage.placing),
            vector_of(client, storage.values, all(&Triplet::value), storage.placing)};
  }

  sparse::CooMatrix coo(const ComputeClient& client, const Storage& storage = {}) const {
    return {{rows, columns},
            vector_of(client, storage.offsets, all(&Triplet::row), storage.placing),
            vector_of(client, storage.indices, all(&Triplet::column), storage.placing),
            vector_of(client, storage.values, all(&Triplet::value), storage.placing)};
  }

  template <class T>
  Reals all(T Triplet::* part) const {
    Reals parts;
    for (const Triplet& entry : entries) parts.push_back(static_cast<Real>(entry.*part));
    return parts;
  }

  usize rows = 0;
  usize columns = 0;
  std::vector<Triplet> entries;
};

/// Lengths of rows that try the edges of every way to share work. `scale` is about the count of entries in the largest.
inline std::vector<std::vector<usize>> awkward_rows(usize scale, std::mt19937_64& random) {
  std::vector<usize> mixed;
  for (usize total = 0; total < scale; total += mixed.back() + 1)
    mixed.push_back(random() % (usize{1} << random() % 11) * (random() % 3));
  std::vector<usize> islands(scale / 2);
  islands[scale / 7] = scale / 3;
  islands[scale / 7 + 1] = 1;
  islands[scale / 3] = 300;
  return {{},
          {0},
          {1},
          {0, 0, 5, 0},
          {255, 256, 257, 247, 248, 249, 8, 7, 1},
          {scale},
          std::vector<usize>(scale / 8, 1),
          std::vector<usize>(scale / 40, 31),
          mixed,
          islands};
}

}  // namespace ruda::test
