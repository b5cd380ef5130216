#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include <ruda/ir/dtype.hpp>
#include <ruda/ir/error.hpp>
#include <ruda/runtime/shape.hpp>

#include "support/format.hpp"

// Reading and replacing files, for `store` and `dataset`.
namespace ruda::files {

using Path = std::filesystem::path;
using Bytes = std::span<const std::byte>;

template <class... Args>
[[noreturn]] void refuse(const Path& file, fmt::format_string<const Args&...> pattern, const Args&... args) {
  throw FileError(file.string() + ": " + detail::format(pattern, args...));
}

/// "cannot `action`", with the cause that `errno` gives.
[[noreturn]] void refuse_errno(const Path& file, std::string_view action);

/// Text from a file for a message: in quotes, escaped, and cut if it is long.
std::string in_quotes(std::string_view text);

/// The first few so, and how many more there are.
std::string list_of(const std::vector<std::string>& texts);

/// "f32[2, 3]".
std::string describe(DType dtype, const Shape& shape);

/// The shape that a header gives for `what`. It is refused if no tensor could have it.
Shape checked_shape(const Path& file, const std::string& what, std::span<const u64> extents, DType dtype);

inline std::string_view text_of(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

/// Turns numbers of `width` bytes each from big-endian to little-endian.
void swap_bytes(std::span<std::byte> bytes, usize width);

/// What a folder holds, sorted, without what is hidden.
std::vector<Path> list_folder(const Path& folder);

/// Closes a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { reset(-1); }

  void reset(int number);
  int get() const { return number_; }

 private:
  int number_;
};

class MappedFile {
 public:
  explicit MappedFile(Path path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const Path& path() const { return path_; }
  Bytes bytes() const { return bytes_; }
  std::string_view text() const { return text_of(bytes_); }

  /// Refuses a file that has been cut short since it was mapped, whose lost pages would raise SIGBUS.
  void require_whole() const;

  /// Takes the pages of `part`, if that lies in the file, out of this process's memory until they are read again.
  void release(Bytes part) const;

 private:
  Path path_;
  Descriptor descriptor_;
  Bytes bytes_;
};

/// A file that takes the place of `path` at `commit`. Until then, whatever is there stays as it is.
class Replacement {
 public:
  explicit Replacement(Path path);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  void write(std::string_view bytes);
  void commit();

 private:
  Path path_;
  Path folder_;
  Path temporary_;
  bool is_named_ = false;
  Descriptor descriptor_;
};

}  // namespace ruda::files
