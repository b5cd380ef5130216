#pragma once

#include <ruda/dataset/table.hpp>

#include "dataset/input.hpp"

namespace ruda::dataset {

/// The texts of one column, end to end.
class Column {
 public:
  explicit Column(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }

  /// Rows past the last that was set are empty.
  std::string_view operator[](usize row) const {
    if (row >= ends_.size()) return {};
    const usize begin = row == 0 ? 0 : ends_[row - 1];
    return std::string_view(text_).substr(begin, ends_[row] - begin);
  }

  /// Rows are set in order, and any that are passed over are empty.
  void set(usize row, std::string_view cell) {
    ends_.resize(row, text_.size());
    ends_.push_back((text_ += cell).size());
  }

  bool has(usize row) const { return row < ends_.size(); }

 private:
  std::string name_;
  std::string text_;
  std::vector<usize> ends_;
};

struct Table::Cells {
  files::Path file;
  std::vector<Column> columns{};
  std::vector<usize> lines{};  ///< Where each row starts.

  /// Unset if the file does not tell.
  std::optional<char> decimal_mark = '.';
};

/// The number that all of `text` spells, with `decimal_mark` and no other. It is wide enough for any `i64`.
std::optional<long double> parse_number(std::string_view text, char decimal_mark);

}  // namespace ruda::dataset
