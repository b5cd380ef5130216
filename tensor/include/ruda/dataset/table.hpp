#pragma once

#include <filesystem>

#include <ruda/ir/error.hpp>
#include <ruda/tensor/host_array.hpp>

namespace ruda::dataset {

struct NumberOptions {
  /// `f32`, `f64`, `u8`, `i32` or `i64`.
  DType dtype = DType::f32;

  /// What stands in for an empty cell, `NA`, `N/A` or `null`. Without it those are errors.
  std::optional<f64> missing{};
};

struct Labels {
  HostArray indices;  ///< `i64[rows]`, into `classes`.
  std::vector<std::string> classes;
};

/// The cells of a text file, by column. A cell that is not what is asked for, or a column that is not there, is a
/// `FileError` that names the file, the line and the column. It never changes, and copying it is cheap.
class Table {
 public:
  struct Cells;

  explicit Table(std::shared_ptr<const Cells> cells) : cells_(std::move(cells)) {}

  // Moving copies, so that every table has cells.
  Table(const Table&) = default;
  Table& operator=(const Table&) = default;
  ~Table() = default;

  usize rows() const;
  std::vector<std::string> names() const;

  std::vector<std::string> texts(const std::string& name) const;

  /// Of shape `[rows]`, or `[rows, n]` if each cell is a list of `n` numbers, as in "[1, 2, 3]".
  HostArray column(const std::string& name, const NumberOptions& options = {}) const;

  /// Of shape `[rows, names.size()]`.
  HostArray columns(const std::vector<std::string>& names, const NumberOptions& options = {}) const;

  /// One array for each row, from lists of any lengths.
  std::vector<HostArray> lists(const std::string& name, const NumberOptions& options = {}) const;

  /// Numbers the texts of a column by their places in `classes`, which by default are those that occur, sorted.
  Labels labels(const std::string& name, std::vector<std::string> classes = {}) const;

 private:
  std::shared_ptr<const Cells> cells_;
};

/// What is left unset is found from the file.
struct CsvOptions {
  /// A comma, a semicolon, a tab or `|`.
  std::optional<char> separator{};

  /// A point or a comma.
  std::optional<char> decimal_mark{};

  /// Without a header, the columns are named "0", "1" and so on. Unset, a header is expected, and one that looks like
  /// data is an error.
  std::optional<bool> has_header{};

  /// How many lines come before the table.
  std::optional<usize> title_lines{};
};

/// Both read UTF-8, or UTF-16 with a byte order mark, gzipped or not.
Table read_csv(const std::filesystem::path& file, const CsvOptions& options = {});

/// Each line is an object, whose keys are the columns. Keys of inner objects are joined with dots.
Table read_json_lines(const std::filesystem::path& file);

}  // namespace ruda::dataset
