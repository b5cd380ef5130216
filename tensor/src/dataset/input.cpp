#include "dataset/input.hpp"

#include <iconv.h>

#include <algorithm>
#include <cerrno>

namespace ruda::dataset {
namespace {

using files::refuse;

usize last_line_of(std::string_view text) { return static_cast<usize>(std::ranges::count(text, '\n')) + 1; }

std::string from_utf16(const files::Path& path, std::string bytes) {
  std::string text(bytes.size() / 2 * 3, '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  const iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) files::refuse_errno(path, "convert it from UTF-16");
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  if (in_left != 0) refuse(path, "line {}: it is not valid UTF-16", last_line_of(text));
  return text;
}

}  // namespace

Input::Input(files::Path path) : path_(std::move(path)), file_(gzopen(path_.c_str(), "rbe"), gzclose) {
  if (!file_) files::refuse_errno(path_, "open it");
}

std::string Input::read(usize count) {
  std::string bytes;
  while (bytes.size() < count) {
    const usize before = bytes.size();
    const auto wanted = static_cast<unsigned>(std::min<usize>(count - before, usize{1} << 18));
    bytes.resize(before + wanted);
    const int got = gzread(file_.get(), &bytes[before], wanted);
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) files::refuse_errno(path_, "read it");
    if (status != Z_OK) refuse(path_, "its gzip data is {}", status == Z_BUF_ERROR ? "truncated" : "damaged");
    bytes.resize(before + static_cast<usize>(got));
    if (got == 0) break;
  }
  return bytes;
}

std::string read_text(const files::Path& path) {
  std::string text = Input(path).read(~usize{0});
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) text = from_utf16(path, std::move(text));
  usize kept = 0;
  for (usize i = text.starts_with("\xef\xbb\xbf") ? 3 : 0; i < text.size(); ++i) {
    if (text[i] == '\0') {
      refuse(path, "line {}: it has a zero byte, so it is not text; save it as UTF-8",
             last_line_of(std::string_view(text).substr(0, kept)));
    }
    if (text[i] != '\r' || text[i + 1] != '\n') text[kept++] = text[i] == '\r' ? '\n' : text[i];
  }
  text.resize(kept);
  return text;
}

}  // namespace ruda::dataset
