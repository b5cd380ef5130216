#pragma once

#include <filesystem>
#include <iosfwd>
#include <optional>

#include <ruda/rusparse/matrix.hpp>

namespace ruda::sparse {

struct MatrixMarketOptions {
  /// Of the values: a float, `i32` or `i64`. Without it, a file of integers gives `i64` and any other `f64`.
  std::optional<DType> dtype{};

  /// `i32` or `i64`. Without it, the first that holds the shape and the count of entries.
  std::optional<DType> index_dtype{};
};

/// The matrix in a Matrix Market file, with the entries in the file's order. In a symmetric or skew-symmetric file,
/// each entry off the diagonal is followed by its mirror image. A pattern's values are ones, and an array's zeros are
/// left out. Throws `FileError`, with the file and line, on one that is unreadable, truncated, malformed or
/// complex.
CooMatrix read_matrix_market(const ComputeClient& client, const std::filesystem::path& file,
                             const MatrixMarketOptions& options = {});

/// The same for the rest of a stream.
CooMatrix read_matrix_market(const ComputeClient& client, std::istream& text, const MatrixMarketOptions& options = {});

}  // namespace ruda::sparse
