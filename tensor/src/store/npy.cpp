// A .npy file is a magic string, a version, the length of a header, a Python dictionary, and then the elements.
#include <algorithm>
#include <charconv>

#include "store/formats.hpp"

namespace ruda::store::formats {
namespace {

using files::in_quotes;
using files::Path;
using files::refuse;

using NamedType = std::pair<std::string_view, DType>;

constexpr auto types = std::to_array<NamedType>({
    {"b1", DType::boolean},
    {"i1", DType::i8},
    {"i2", DType::i16},
    {"i4", DType::i32},
    {"i8", DType::i64},
    {"u1", DType::u8},
    {"u2", DType::u16},
    {"u4", DType::u32},
    {"u8", DType::u64},
    {"f2", DType::f16},
    {"f4", DType::f32},
    {"f8", DType::f64},
    {"c8", DType::complex64},
    {"c16", DType::complex128},
});

/// The dictionary, whose three values are a string, a truth value and a tuple of sizes.
class Dictionary {
 public:
  Dictionary(Path file, std::string_view text) : file_(std::move(file)), text_(text) {
    std::erase(text_, ' ');
    std::ranges::replace(text_, '"', '\'');
  }

  std::string_view type() const {
    const std::string_view value = after("descr");
    if (!value.starts_with('\'')) refuse(file_, "its array has named fields, which a tensor cannot have");
    return value.substr(1, value.find('\'', 1) - 1);
  }

  bool is_column_major() const {
    const std::string_view value = after("fortran_order");
    if (!value.starts_with("True") && !value.starts_with("False")) refuse_value("fortran_order");
    return value.starts_with("True");
  }

  std::vector<u64> extents() const {
    std::string_view rest = after("shape");
    const auto take = [&](char mark) {
      const bool is_next = rest.starts_with(mark);
      rest.remove_prefix(is_next ? 1 : 0);
      return is_next;
    };
    if (!take('(')) refuse_value("shape");
    std::vector<u64> extents;
    while (!take(')')) {
      const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), extents.emplace_back());
      if (error != std::errc()) refuse_value("shape");
      rest.remove_prefix(static_cast<usize>(end - rest.data()));
      take('L');  // as Python 2 wrote it
      take(',');
    }
    return extents;
  }

 private:
  std::string_view after(std::string_view key) const {
    const std::string start = detail::format("'{}':", key);
    const usize at = text_.find(start);
    if (at == std::string::npos) refuse_value(key);
    return std::string_view(text_).substr(at + start.size());
  }

  [[noreturn]] void refuse_value(std::string_view key) const {
    refuse(file_, "its header has no valid {}: {}", key, in_quotes(text_));
  }

  Path file_;
  std::string text_;
};

std::vector<std::byte> to_row_major(files::Bytes columns, const Shape& shape, usize width) {
  std::vector<std::byte> rows(columns.size());
  const Strides strides = shape.contiguous_strides();
  for (usize from = 0; from < columns.size() / width; ++from) {
    usize to = 0;
    usize rest = from;
    const i64* stride = strides.begin();
    for (const usize extent : shape) {
      to += rest % extent * static_cast<usize>(*stride++);
      rest /= extent;
    }
    std::memcpy(&rows[to * width], &columns[from * width], width);
  }
  return rows;
}

}  // namespace

Stored list_npy(const std::shared_ptr<const files::MappedFile>& file) {
  const Path& path = file->path();
  std::string_view rest = file->text();
  if (!rest.starts_with(npy_magic)) refuse(path, "it is not a .npy file");
  const auto take = [&](usize count) {
    if (count > rest.size()) refuse(path, "it is truncated within its header");
    return std::exchange(rest, rest.substr(count)).substr(0, count);
  };
  const int version = static_cast<u8>(take(npy_magic.size() + 2)[npy_magic.size()]);
  if (version < 1 || version > 3) refuse(path, "it has version {} of the .npy format, but ruda reads 1 to 3", version);
  const std::string_view length_bytes = take(version == 1 ? 2 : 4);
  u32 length = 0;
  std::ranges::copy(length_bytes, reinterpret_cast<char*>(&length));
  const Dictionary header(path, take(length));

  const std::string_view code = header.type();
  const bool has_order = code.find_first_of("<>|=") == 0;
  const auto* type = std::ranges::find(types, code.substr(has_order ? 1 : 0), &NamedType::first);
  if (type == types.end()) refuse(path, "its array has the dtype {}, which ruda lacks", in_quotes(code));
  const Shape shape = files::checked_shape(path, "its array", header.extents(), type->second);
  const Entry entry{path.stem(), type->second, shape, path};
  if (entry.size_bytes() != rest.size()) {
    refuse(path, "{}its array is {}, which needs {} bytes, but {} follow the header",
           entry.size_bytes() > rest.size() ? "it is truncated: " : "", files::describe(entry.dtype, shape),
           entry.size_bytes(), rest.size());
  }
  return {entry, file, file->bytes().size() - rest.size(), code.starts_with('>'), header.is_column_major()};
}

std::string npy_header(DType dtype, const Shape& shape) {
  const auto* type = std::ranges::find(types, dtype, &NamedType::second);
  if (type == types.end())
    detail::fail<ArgumentError>("save_npy: NumPy has no {}; convert it with to, or use safetensors", name_of(dtype));
  std::string text =
      detail::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", size_of(dtype) == 1 ? '|' : '<',
                     type->first, detail::join(shape), shape.rank() == 1 ? "," : "");
  // The elements start at a multiple of 64 bytes.
  constexpr usize around_text = npy_magic.size() + 5;
  text.append(-(text.size() + around_text) % 64, ' ') += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(text.size() % 256),
                                       static_cast<char>(text.size() / 256)};
  return std::string(npy_magic) + version_and_length + text;
}

HostArray elements_of(const Stored& stored) {
  const Entry& entry = stored.entry;
  stored.file->require_whole();
  const files::Bytes bytes = stored.file->bytes().subspan(stored.offset, entry.size_bytes());
  if (!stored.is_big_endian && !stored.is_column_major) return {stored.file, bytes, entry.dtype, entry.shape};
  const auto copy = std::make_shared<std::vector<std::byte>>(
      stored.is_column_major ? to_row_major(bytes, entry.shape, size_of(entry.dtype))
                             : std::vector(bytes.begin(), bytes.end()));
  stored.file->release(bytes);
  if (stored.is_big_endian) files::swap_bytes(*copy, size_of(real_dtype(entry.dtype)));
  return {copy, *copy, entry.dtype, entry.shape};
}

}  // namespace ruda::store::formats
