#include <ruda/rusparse/matrix_market.hpp>

#include <ruda/ir/error.hpp>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstring>
#include <fstream>
#include <limits>

#include <ruda/ir/text.hpp>

#include "operands.hpp"

namespace ruda::sparse {
namespace {

constexpr std::string_view op = "read_matrix_market";

/// A text as lines of words, in lower case.
class Lines {
 public:
  Lines(std::istream& text, std::string name) : text_(text), name_(std::move(name)) {}

  /// Moves to the next line that has words, and tells whether there is one. Comments have none, but the banner does.
  bool advance() {
    words.clear();
    while (words.empty() && std::getline(text_, line_)) {
      if (++number_ == 1 && line_.starts_with("\xef\xbb\xbf")) line_.erase(0, 3);
      split();
    }
    if (text_.bad()) throw FileError(format("{}: cannot read it: {}", name_, std::generic_category().message(errno)));
    is_past_banner_ = true;
    return !words.empty();
  }

  /// Whether the text ends in this line, with no line break.
  bool is_cut() const { return text_.eof(); }

  /// Whether a carriage return stands before a word of this line.
  bool has_inner_return() const { return line_.find('\r') < line_.find_last_not_of(" \t\r"); }

  [[noreturn]] void fail(std::string_view problem) const {
    throw FileError(format("{}: line {}: {}", name_, std::max<usize>(number_, 1), problem));
  }

  std::vector<std::string_view> words;

 private:
  void split() {
    if (is_past_banner_) line_.resize(std::min(line_.find('%'), line_.size()));
    usize begin = 0;
    for (usize i = 0; i <= line_.size(); ++i) {
      const char c = i < line_.size() ? line_[i] : ' ';
      if (c >= 'A' && c <= 'Z') line_[i] = static_cast<char>(c - 'A' + 'a');
      if (c != ' ' && c != '\t' && c != '\r') continue;
      if (i > begin) words.push_back(std::string_view(line_).substr(begin, i - begin));
      begin = i + 1;
    }
  }

  std::istream& text_;
  std::string name_;
  std::string line_;
  usize number_ = 0;
  bool is_past_banner_ = false;
};

std::string shown(std::string_view word) {
  constexpr usize longest = 40;
  return ir::quote(word.substr(0, longest)) + (word.size() > longest ? "..." : "");
}

/// The whole of `word`, which may start with a plus sign.
template <class T>
std::optional<T> parse(std::string_view word) {
  if (word.starts_with('+') && !word.starts_with("+-")) word.remove_prefix(1);
  T value{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(value) : std::nullopt;
}

/// It also takes Fortran's `d` for the exponent, and numbers beyond `f64`.
std::optional<long double> parse_real(std::string_view word) {
  if (const std::optional<f64> usual = parse<f64>(word)) return usual;
  std::string spelled(word);
  std::ranges::replace(spelled, 'd', 'e');
  if (const std::optional<f64> respelled = parse<f64>(spelled)) return respelled;
  return parse<long double>(spelled);
}

enum class Field : u8 { real, integer, pattern };
enum class Symmetry : u8 { general, symmetric, skew };

struct Header {
  bool is_array = false;
  Field field = Field::real;
  Symmetry symmetry = Symmetry::general;
  usize rows = 0;
  usize columns = 0;
  usize count = 0;  ///< Of the lines that follow.
};

/// Which of `choices` word `place` of the banner is.
usize choose(const Lines& lines, usize place, std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find(choices, lines.words[place]);
  if (found != choices.end()) return static_cast<usize>(found - choices.begin());
  lines.fail(
      format("the banner has {} where it needs one of: {}", shown(lines.words[place]), ruda::detail::join(choices)));
}

void read_banner(Lines& lines, Header& header) {
  if (!lines.advance()) lines.fail("it is empty");
  if (lines.words[0].starts_with("\x1f\x8b")) lines.fail("it is compressed; unpack it with gunzip first");
  if (lines.words[0].starts_with("\xff\xfe") || lines.words[0].starts_with("\xfe\xff"))
    lines.fail("it is in UTF-16; save it as ASCII or UTF-8");
  constexpr std::string_view example = "\"%%MatrixMarket matrix coordinate real general\"";
  if (lines.words[0] != "%%matrixmarket" && lines.words[0] != "%matrixmarket")
    lines.fail(format("it must start with a banner such as {}, not with {}", example, shown(lines.words[0])));
  if (lines.words.size() != 5) {
    if (lines.has_inner_return()) lines.fail("its lines end in CR alone; save it with LF or CRLF");
    lines.fail(format("the banner has {} words, but needs five, as in {}", lines.words.size(), example));
  }
  choose(lines, 1, {"matrix"});
  header.is_array = choose(lines, 2, {"coordinate", "array"}) == 1;
  if (lines.words[3] == "complex") lines.fail("the values are complex, but a sparse matrix holds real numbers");
  header.field = std::array{Field::real, Field::real, Field::integer,
                            Field::pattern}[choose(lines, 3, {"real", "double", "integer", "pattern"})];
  header.symmetry =
      std::array{Symmetry::general, Symmetry::symmetric, Symmetry::symmetric,
                 Symmetry::skew}[choose(lines, 4, {"general", "symmetric", "hermitian", "skew-symmetric"})];
  if (header.is_array && header.field == Field::pattern) lines.fail("an array cannot be a pattern");
}

void read_sizes(Lines& lines, Header& header) {
  if (!lines.advance()) lines.fail("it is truncated before the sizes");
  if (lines.words.size() != (header.is_array ? 2 : 3)) {
    lines.fail(format("it must give the counts of {}, but has {} words",
                      header.is_array ? "rows and columns" : "rows, columns and entries", lines.words.size()));
  }
  const auto size = [&](usize place) {
    const i64 value = parse<i64>(lines.words[place]).value_or(-1);
    if (value < 0) lines.fail(format("{} is not a count", shown(lines.words[place])));
    return static_cast<usize>(value);
  };
  header.rows = size(0);
  header.columns = size(1);
  if (i64 places = 0; __builtin_mul_overflow(header.rows, header.columns, &places))
    lines.fail(format("a matrix of {} by {} has 2^63 places or more", header.rows, header.columns));
  if (header.symmetry != Symmetry::general && header.rows != header.columns)
    lines.fail(format("a matrix of {} by {} cannot be symmetric", header.rows, header.columns));
  const usize places = header.rows * header.columns;
  header.count = !header.is_array                         ? size(2)
                 : header.symmetry == Symmetry::general   ? places
                 : header.symmetry == Symmetry::symmetric ? (places + header.rows) / 2
                                                          : (places - header.rows) / 2;
}

/// Appends the bytes of `value` as a `T`, and tells whether that holds it.
template <class T>
bool append(long double value, std::vector<u8>& bytes) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (std::trunc(value) != value || value < Limits::min() || value > Limits::max()) return false;
  }
  const auto narrow = static_cast<T>(value);
  bytes.resize(bytes.size() + sizeof narrow);
  std::memcpy(&bytes[bytes.size() - sizeof narrow], &narrow, sizeof narrow);
  return std::isinf(static_cast<f64>(narrow)) == std::isinf(value);
}

using Append = bool (*)(long double, std::vector<u8>&);

Append append_for(DType dtype) {
  switch (dtype) {
    case DType::f16: return append<f16>;
    case DType::bf16: return append<bf16>;
    case DType::f32: return append<f32>;
    case DType::f64: return append<f64>;
    case DType::i32: return append<i32>;
    case DType::i64: return append<i64>;
    default: refuse(op, format("dtype must be f16, bf16, f32, f64, i32 or i64, not {}", name_of(dtype)));
  }
}

/// The lines after the header.
class Entries {
 public:
  Entries(Lines& lines, const Header& header, DType dtype)
      : lines_(lines), header_(header), dtype_(dtype), append_(append_for(dtype)) {
    usize row = top_of(0);
    usize column = 0;
    for (usize done = 0; done < header.count; ++done) {
      read_line(done);
      if (!header.is_array) {
        row = index(0, "row", header.rows);
        add(row, index(1, "column", header.columns));
        continue;
      }
      add(row, column);
      if (++row == header.rows) row = top_of(++column);
    }
    if (lines.advance()) lines.fail(format("it has more than the {} entries that its header counts", header.count));
    if (has_upper_ && has_lower_) refuse_both_triangles();
  }

  CooMatrix upload(const ComputeClient& client, std::optional<DType> index_dtype) const {
    const bool is_small = std::max({header_.rows, header_.columns, rows_.size()}) <= std::numeric_limits<i32>::max();
    if (index_dtype == DType::i32 && !is_small) {
      refuse(op, format("a matrix of {} by {} with {} entries needs an index_dtype of i64", header_.rows,
                        header_.columns, rows_.size()));
    }
    const Shape shape{rows_.size()};
    const auto indices = [&](const std::vector<i64>& wide) {
      return is_small && index_dtype != DType::i64 ? client.upload(std::vector<i32>(wide.begin(), wide.end()), shape)
                                                   : client.upload(wide, shape);
    };
    return {{header_.rows, header_.columns},
            indices(rows_),
            indices(columns_),
            {client.upload(values_).raw(), dtype_, shape}};
  }

 private:
  /// The first row that an array stores of a column.
  usize top_of(usize column) const {
    return header_.symmetry == Symmetry::general ? 0 : column + (header_.symmetry == Symmetry::skew ? 1 : 0);
  }

  void read_line(usize done) {
    const usize needed = header_.is_array ? 1 : (header_.field == Field::pattern ? 2 : 3);
    if (!lines_.advance() || (lines_.is_cut() && (lines_.words.size() < needed || done + 1 < header_.count)))
      lines_.fail(format("it is truncated after {} of its {} entries", done, header_.count));
    if (lines_.words.size() == needed) return;
    constexpr std::array forms{"a value", "a row and a column", "a row, a column and a value"};
    lines_.fail(format("an entry must be {}, with spaces between, but this has {} words", forms.at(needed - 1),
                       lines_.words.size()));
  }

  usize index(usize place, std::string_view name, usize extent) const {
    const i64 number = parse<i64>(lines_.words[place]).value_or(0);
    if (number >= 1 && static_cast<usize>(number) <= extent) return static_cast<usize>(number - 1);
    lines_.fail(format("the {} is {}, but must be from 1 to {}", name, shown(lines_.words[place]), extent));
  }

  /// Wide enough for every `i64` and every `f64`.
  long double number() const {
    if (header_.field == Field::pattern) return 1;
    const std::string_view word = lines_.words.back();
    if (const std::optional<i64> whole = header_.field == Field::integer ? parse<i64>(word) : std::nullopt)
      return static_cast<long double>(*whole);
    const std::optional<long double> real = parse_real(word);
    if (!real) lines_.fail(format("{} is not a number", shown(word)));
    if (header_.field == Field::integer && std::trunc(*real) != *real)
      lines_.fail(format("the banner says integer, but this value is {}", shown(word)));
    return *real;
  }

  void add(usize row, usize column) {
    const long double value = number();
    if (header_.is_array && value == 0) return;
    if (header_.symmetry == Symmetry::skew && row == column && value != 0)
      lines_.fail("the diagonal of a skew-symmetric matrix must be zero");
    push(row, column, value);
    if (header_.symmetry == Symmetry::general || row == column) return;
    push(column, row, header_.symmetry == Symmetry::skew ? -value : value);
    (row < column ? has_upper_ : has_lower_) = true;
  }

  void push(usize row, usize column, long double value) {
    rows_.push_back(static_cast<i64>(row));
    columns_.push_back(static_cast<i64>(column));
    if (!append_(value, values_))
      lines_.fail(format("{} cannot hold the value {}", name_of(dtype_), shown(lines_.words.back())));
  }

  /// A whole matrix that is labelled symmetric would come out with all but its diagonal doubled.
  void refuse_both_triangles() const {
    std::vector<std::pair<i64, i64>> given;
    for (usize i = 0; i < rows_.size(); i += rows_[i] == columns_[i] ? 1 : 2) given.emplace_back(rows_[i], columns_[i]);
    std::sort(given.begin(), given.end());
    for (const auto& [row, column] : given) {
      if (row >= column || !std::binary_search(given.begin(), given.end(), std::pair(column, row))) continue;
      lines_.fail(format("it has both ({0}, {1}) and ({1}, {0}); keep one triangle, or call the matrix general",
                         row + 1, column + 1));
    }
  }

  Lines& lines_;
  const Header& header_;
  DType dtype_;
  Append append_;
  std::vector<i64> rows_;
  std::vector<i64> columns_;
  std::vector<u8> values_;
  bool has_upper_ = false;
  bool has_lower_ = false;
};

CooMatrix read(const ComputeClient& client, Lines lines, const MatrixMarketOptions& options) {
  if (options.index_dtype) require_index_type(op, "index_dtype", *options.index_dtype);
  Header header;
  read_banner(lines, header);
  read_sizes(lines, header);
  const DType dtype = options.dtype.value_or(header.field == Field::integer ? DType::i64 : DType::f64);
  return Entries(lines, header, dtype).upload(client, options.index_dtype);
}

}  // namespace

CooMatrix read_matrix_market(const ComputeClient& client, const std::filesystem::path& file,
                             const MatrixMarketOptions& options) {
  std::ifstream text(file, std::ios::binary);
  const int error = errno;
  const std::string name = ir::quote(file.string());
  if (!text) throw FileError(format("{}: cannot open it: {}", name, std::generic_category().message(error)));
  return read(client, {text, name}, options);
}

CooMatrix read_matrix_market(const ComputeClient& client, std::istream& text, const MatrixMarketOptions& options) {
  return read(client, {text, "the stream"}, options);
}

}  // namespace ruda::sparse
