// Finds the table in a CSV file: its separator, its header and its decimal mark.
#include <algorithm>
#include <limits>
#include <map>

#include <boost/spirit/home/x3.hpp>

#include "dataset/cells.hpp"

namespace ruda::dataset {
namespace {

using files::in_quotes;
using files::Path;
using files::refuse;
using Record = std::vector<std::string>;

/// The first wins a tie, as a comma is the likeliest to be there for another reason.
constexpr std::array separators{'\t', ';', '|', ','};

/// The cells up to the last that holds anything.
usize filled_width(const Record& record) {
  return static_cast<usize>(record.rend() -
                            std::find_if_not(record.rbegin(), record.rend(), std::mem_fn(&std::string::empty)));
}

/// Gives the records that are not blank.
class Records {
 public:
  Records(const Path& file, const Lines& lines, char separator) : file_(file), lines_(lines), separator_(separator) {}

  bool next(Record& record) {
    while (const std::optional<std::string_view> line = lines_.next()) {
      first_line_ = lines_.number();
      text_ = *line;
      record.clear();
      for (usize at = 0; at <= text_.size(); ++at) record.push_back(take_cell(at));
      if (filled_width(record) != 0) return true;
    }
    return false;
  }

  /// Where the last record started.
  usize line() const { return first_line_; }

 private:
  /// Leaves `at` at the cell's end.
  std::string take_cell(usize& at) {
    namespace x3 = boost::spirit::x3;
    while (text_[at] == ' ') ++at;
    const usize begin = at;
    std::string cell;
    const auto take = [&](const auto& grammar) {
      cell.clear();
      auto next = text_.cbegin() + static_cast<i64>(at);
      x3::parse(next, text_.cend(), grammar, cell);
      at = static_cast<usize>(next - text_.cbegin());
    };
    const auto up_to_separator = *~x3::char_(separator_);
    if (text_[at] != '"') {
      take(up_to_separator);
      return std::string(trimmed(cell));
    }

    // The text is taken piece by piece, so that one of many lines is not read again for each.
    std::string whole;
    for (++at;; add_lines_up_to_a_quote()) {
      take(*(~x3::char_('"') | ('"' >> x3::char_('"'))));
      whole += cell;
      if (at != text_.size()) break;
    }
    ++at;
    take(up_to_separator);
    if (!trimmed(cell).empty())
      refuse(file_, "line {}: {} goes on after its closing quote; write a quote within quotes twice", first_line_,
             in_quotes(trimmed(std::string_view(text_).substr(begin, at - begin))));
    return whole;
  }

  void add_lines_up_to_a_quote() {
    while (const std::optional<std::string_view> line = lines_.next()) {
      (text_ += '\n') += *line;
      if (line->find('"') != std::string_view::npos) return;
    }
    refuse(file_, "line {}: a quote is never closed", first_line_);
  }

  const Path& file_;
  Lines lines_;
  char separator_;
  std::string text_;
  usize first_line_ = 0;
};

/// The most frequent width among the first records, and how many have it.
struct UsualWidth {
  usize width = 0;
  usize records = 0;
};

template <class WidthOf>
UsualWidth usual_width(Records records, WidthOf width_of) {
  std::map<usize, usize> counts;
  Record record;
  try {
    for (int i = 0; i < 200 && records.next(record); ++i) ++counts[width_of(record)];
  } catch (const FileError&) {  // NOLINT(bugprone-empty-catch): a wrong separator, or else the real reading reports it
  }
  UsualWidth usual;
  for (const auto& [width, count] : counts) {
    if (count >= usual.records) usual = {width, count};
  }
  return usual;
}

char find_separator(const Path& file, const Lines& lines, std::optional<char> separator) {
  if (separator) {
    if (std::ranges::count(separators, *separator) == 0)
      detail::fail<ArgumentError>("read_csv: the separator is a comma, a semicolon, a tab or |, not {:?}", *separator);
    return *separator;
  }
  char best = separators.back();
  usize most = 0;
  for (const char candidate : separators) {
    const UsualWidth usual = usual_width({file, lines, candidate}, [](const Record& record) { return record.size(); });
    if (usual.width < 2 || usual.records <= most) continue;
    best = candidate;
    most = usual.records;
  }
  return best;
}

bool is_number(const std::string& cell) { return parse_number(cell, '.') || parse_number(cell, ','); }

/// A line above the table is much narrower than the table. With no header to follow it, it must not look like data.
bool is_title(const Record& record, usize table_width, bool has_header) {
  const usize width = filled_width(record);
  return 2 * width <= table_width && (has_header || (record.size() == 1 && !is_number(record[0])));
}

/// Whether a number's mark could as well stand between thousands, as in 1,234.
bool may_be_grouped(std::string_view number) {
  if (number.starts_with('-') || number.starts_with('+')) number.remove_prefix(1);
  const usize mark = number.find_first_of(".,");
  return mark >= 1 && mark <= 3 && number[0] != '0' && number.size() == mark + 4 &&
         number.find_first_not_of("0123456789", mark + 1) == std::string_view::npos;
}

std::optional<char> find_decimal_mark(const Table::Cells& table, char separator) {
  bool has_commas = false;
  for (const Column& column : table.columns) {
    for (usize row = 0; row < table.lines.size(); ++row) {
      const std::string_view cell = trimmed(column[row]);
      const usize at = cell.find_first_of(".,");
      if (at == std::string_view::npos || may_be_grouped(cell) || !parse_number(cell, cell[at])) continue;
      if (cell[at] == '.') return '.';
      has_commas = true;
    }
  }
  if (has_commas) return ',';
  // Semicolons are usual where a point stands between thousands.
  return separator == ';' ? std::nullopt : std::optional('.');
}

}  // namespace

Table read_csv(const Path& file, const CsvOptions& options) {
  if (const char mark = options.decimal_mark.value_or('.'); mark != '.' && mark != ',')
    detail::fail<ArgumentError>("read_csv: the decimal mark is a point or a comma, not {:?}", mark);
  const std::string text = read_text(file);
  Lines lines(text);
  while (lines.number() < options.title_lines.value_or(0) && lines.next()) continue;
  const char separator = find_separator(file, lines, options.separator);
  const bool has_header = options.has_header.value_or(true);

  Records records(file, lines, separator);
  const usize table_width = usual_width(records, filled_width).width;
  Record record;
  do {
    if (!records.next(record)) refuse(file, "it has no table");
  } while (!options.title_lines && is_title(record, table_width, has_header));
  const usize first_line = records.line();
  const usize width = has_header ? filled_width(record) : record.size();
  if (!options.has_header && 2 * static_cast<usize>(std::ranges::count_if(record, is_number)) >= width)
    refuse(file, "line {}: it looks like data, not like the names of columns; set has_header", first_line);

  const auto table = std::make_shared<Table::Cells>(Table::Cells{file});
  for (usize i = 0; i < width; ++i) table->columns.emplace_back(has_header ? record[i] : std::to_string(i));
  const Record header = has_header ? record : Record();
  for (bool has_row = !has_header || records.next(record); has_row; has_row = records.next(record)) {
    if (record == header) refuse(file, "line {}: it repeats the header of line {}", records.line(), first_line);
    if (record.size() < width || filled_width(record) > width) {
      refuse(file, "line {}: it has {} cells, but line {} has {}{}", records.line(), record.size(), first_line, width,
             table->lines.empty() ? "; if that is a title, set title_lines" : "");
    }
    for (usize i = 0; i < width; ++i) table->columns[i].set(table->lines.size(), record[i]);
    table->lines.push_back(records.line());
  }
  if (table->lines.empty()) refuse(file, "it has no rows after the header in line {}", first_line);
  table->decimal_mark = options.decimal_mark ? options.decimal_mark : find_decimal_mark(*table, separator);
  return Table(table);
}

}  // namespace ruda::dataset
