#pragma once

#include <memory>

#include <zlib.h>

#include "store/files.hpp"

namespace ruda::dataset {

/// Reads a file from its start, and inflates it if it is gzipped.
class Input {
 public:
  explicit Input(files::Path path);

  /// Up to `count` bytes. The result grows only as they arrive, so a header's claim may be passed as it is.
  std::string read(usize count);

 private:
  files::Path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

/// A text file as UTF-8, with no byte order mark, and with "\n" for every end of a line.
std::string read_text(const files::Path& path);

/// Gives the lines of a text, and counts them.
class Lines {
 public:
  explicit Lines(std::string_view text) : rest_(text) {}

  std::optional<std::string_view> next() {
    if (rest_.empty()) return std::nullopt;
    const std::string_view line = rest_.substr(0, rest_.find('\n'));
    rest_.remove_prefix(std::min(line.size() + 1, rest_.size()));
    ++number_;
    return line;
  }

  /// That of the last line given, from 1.
  usize number() const { return number_; }

 private:
  std::string_view rest_;
  usize number_ = 0;
};

inline std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

inline std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

}  // namespace ruda::dataset
