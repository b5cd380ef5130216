// From a table's texts to numbers.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "dataset/cells.hpp"

namespace ruda::dataset {
namespace {

using detail::format;
using files::in_quotes;

/// One cell, and where it is.
struct Place {
  const Table::Cells& table;
  const Column& column;
  usize row;

  std::string_view text() const { return trimmed(column[row]); }

  [[noreturn]] void refuse(std::string_view cause) const {
    files::refuse(table.file, "line {}, column {}: {}", table.lines[row], in_quotes(column.name()), cause);
  }
};

std::vector<std::string> names_in(const Table::Cells& table) {
  std::vector<std::string> names;
  for (const Column& column : table.columns) names.push_back(column.name());
  return names;
}

/// Letter case counts only between names that differ in nothing else.
const Column& column_in(const Table::Cells& table, const std::string& name) {
  std::vector<const Column*> found;
  const bool is_exact = std::ranges::count(table.columns, name, &Column::name) != 0;
  for (const Column& column : table.columns) {
    if (is_exact ? column.name() == name : in_lower_case(column.name()) == in_lower_case(name))
      found.push_back(&column);
  }
  if (found.empty())
    files::refuse(table.file, "it has no column {}, only {}", in_quotes(name), files::list_of(names_in(table)));
  if (found.size() > 1) files::refuse(table.file, "it has {} columns named {}", found.size(), in_quotes(name));
  return *found[0];
}

template <class T>
bool holds(long double value) {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::is_integral_v<T>) {
    return value >= Limits::min() && value <= Limits::max() && value == std::trunc(value);
  } else {
    // The largest value, as it is printed, may lie just above itself.
    return !std::isfinite(value) || std::abs(value) < Limits::max() * (1 + Limits::epsilon() / 4.0L);
  }
}

[[noreturn]] void refuse_number(const Place& place, std::string_view text, std::optional<char> decimal_mark) {
  const bool has_other_mark = parse_number(text, '.') || parse_number(text, ',');
  if (!has_other_mark) place.refuse(in_quotes(text) + " is not a number");
  if (!decimal_mark)
    place.refuse(in_quotes(text) + " may have a decimal mark or a mark between thousands; set decimal_mark");
  place.refuse(format("{} is not a number with the decimal_mark '{}'", in_quotes(text), *decimal_mark));
}

/// Collects numbers of one type.
class Numbers {
 public:
  explicit Numbers(const NumberOptions& options) : options_(options) {
    switch (options.dtype) {
      case DType::f32: append_ = append<f32>; break;
      case DType::f64: append_ = append<f64>; break;
      case DType::u8: append_ = append<u8>; break;
      case DType::i32: append_ = append<i32>; break;
      case DType::i64: append_ = append<i64>; break;
      default:
        detail::fail<ArgumentError>("Table: numbers are f32, f64, u8, i32 or i64, not {}", name_of(options.dtype));
    }
  }

  void add_cell(const Place& place) { add(place, place.text(), place.table.decimal_mark); }

  /// Returns how many there were.
  usize add_list(const Place& place) {
    std::string_view rest = place.text();
    if (!rest.starts_with('[') || !rest.ends_with(']')) place.refuse(in_quotes(rest) + " is not a list");
    rest = trimmed(rest.substr(1, rest.size() - 2));
    if (rest.empty()) return 0;
    if (rest.starts_with('[')) place.refuse("a list must hold numbers, not lists");
    for (usize count = 1;; ++count) {
      const usize comma = rest.find(',');
      add(place, trimmed(rest.substr(0, comma)), '.');
      if (comma == std::string_view::npos) return count;
      rest.remove_prefix(comma + 1);
    }
  }

  HostArray take(const Shape& shape) {
    const auto bytes = std::make_shared<const std::string>(std::exchange(bytes_, {}));
    return {bytes, std::as_bytes(std::span(*bytes)), options_.dtype, shape};
  }

 private:
  template <class T>
  static bool append(std::string& bytes, long double value) {
    if (!holds<T>(value)) return false;
    const auto narrowed = static_cast<T>(value);
    bytes.append(reinterpret_cast<const char*>(&narrowed), sizeof narrowed);
    return true;
  }

  void add(const Place& place, std::string_view text, std::optional<char> decimal_mark) {
    std::optional<long double> value = parse_number(text, decimal_mark.value_or('\0'));
    if (!value) {
      const std::string word = in_lower_case(text);
      if (word.empty() || word == "na" || word == "n/a" || word == "#n/a" || word == "null") {
        if (!options_.missing) place.refuse("the value is missing; set `missing` to stand in for it");
        value = *options_.missing;
      } else if (word == "true" || word == "false") {
        value = word == "true" ? 1 : 0;
      } else {
        refuse_number(place, text, decimal_mark);
      }
    }
    if (!append_(bytes_, *value)) place.refuse(format("{} cannot hold {}", name_of(options_.dtype), *value));
  }

  NumberOptions options_;
  bool (*append_)(std::string&, long double) = nullptr;
  std::string bytes_;
};

template <class T>
std::optional<long double> parse_all(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace

std::optional<long double> parse_number(std::string_view text, char decimal_mark) {
  constexpr std::string_view typeset_minus = "\xe2\x88\x92";
  std::string with_hyphen;
  if (text.starts_with(typeset_minus)) text = with_hyphen.append("-").append(text.substr(typeset_minus.size()));
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  if (const auto whole = parse_all<i64>(text)) return whole;
  if (decimal_mark == '.') return parse_all<f64>(text);
  if (text.find('.') != std::string_view::npos) return std::nullopt;
  std::string with_point(text);
  std::ranges::replace(with_point, decimal_mark, '.');
  return parse_all<f64>(with_point);
}

usize Table::rows() const { return cells_->lines.size(); }

std::vector<std::string> Table::names() const { return names_in(*cells_); }

std::vector<std::string> Table::texts(const std::string& name) const {
  const Column& column = column_in(*cells_, name);
  std::vector<std::string> texts;
  for (usize row = 0; row < rows(); ++row) texts.emplace_back(column[row]);
  return texts;
}

HostArray Table::column(const std::string& name, const NumberOptions& options) const {
  const Column& column = column_in(*cells_, name);
  if (!trimmed(column[0]).starts_with('[')) return columns({name}, options).reshape({rows()});
  Numbers numbers(options);
  const usize length = numbers.add_list({*cells_, column, 0});
  for (usize row = 1; row < rows(); ++row) {
    const Place place{*cells_, column, row};
    if (const usize count = numbers.add_list(place); count != length)
      place.refuse(format("the list has {} numbers, but the first has {}; `lists` takes any lengths", count, length));
  }
  return numbers.take({rows(), length});
}

HostArray Table::columns(const std::vector<std::string>& names, const NumberOptions& options) const {
  std::vector<const Column*> chosen;
  for (const std::string& name : names) chosen.push_back(&column_in(*cells_, name));
  Numbers numbers(options);
  for (usize row = 0; row < rows(); ++row) {
    for (const Column* column : chosen) numbers.add_cell({*cells_, *column, row});
  }
  return numbers.take({rows(), names.size()});
}

std::vector<HostArray> Table::lists(const std::string& name, const NumberOptions& options) const {
  const Column& column = column_in(*cells_, name);
  Numbers numbers(options);
  std::vector<HostArray> lists;
  for (usize row = 0; row < rows(); ++row) lists.push_back(numbers.take({numbers.add_list({*cells_, column, row})}));
  return lists;
}

Labels Table::labels(const std::string& name, std::vector<std::string> classes) const {
  const Column& column = column_in(*cells_, name);
  if (classes.empty()) {
    std::set<std::string_view> seen;
    for (usize row = 0; row < rows(); ++row) seen.insert(trimmed(column[row]));
    seen.erase("");
    classes = std::vector<std::string>(seen.begin(), seen.end());
  }
  std::map<std::string_view, i64> index_of;
  for (usize i = 0; i < classes.size(); ++i) index_of.emplace(classes[i], static_cast<i64>(i));
  std::vector<i64> indices;
  for (usize row = 0; row < rows(); ++row) {
    const Place place{*cells_, column, row};
    const auto found = index_of.find(place.text());
    if (found == index_of.end())
      place.refuse(place.text().empty() ? "the label is missing"
                                        : in_quotes(place.text()) + " is not among " + files::list_of(classes));
    indices.push_back(found->second);
  }
  return {HostArray::from(std::move(indices)), std::move(classes)};
}

}  // namespace ruda::dataset
