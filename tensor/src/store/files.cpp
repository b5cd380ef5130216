#include "store/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>

namespace ruda::files {

using detail::format;

void refuse_errno(const Path& file, std::string_view action) {
  refuse(file, "cannot {}: {}", action, std::generic_category().message(errno));
}

std::string in_quotes(std::string_view text) {
  constexpr usize longest = 120;
  return format("{:?}{}", text.substr(0, longest), text.size() > longest ? "..." : "");
}

std::string list_of(const std::vector<std::string>& texts) {
  const usize shown = std::min<usize>(texts.size(), 8);
  std::string list;
  for (usize i = 0; i < shown; ++i) list += (i == 0 ? "" : ", ") + in_quotes(texts[i]);
  return shown == texts.size() ? list : format("{} and {} more", list, texts.size() - shown);
}

std::string describe(DType dtype, const Shape& shape) { return std::string(name_of(dtype)) + to_string(shape); }

Shape checked_shape(const Path& file, const std::string& what, std::span<const u64> extents, DType dtype) {
  if (extents.size() > ir::max_rank)
    refuse(file, "{} has {} axes, but a tensor has at most {}", what, extents.size(), ir::max_rank);
  auto bytes = static_cast<i64>(size_of(dtype));
  for (const u64 extent : extents) {
    if (__builtin_mul_overflow(bytes, std::max<u64>(extent, 1), &bytes))
      refuse(file, "{} has the shape [{}], with more bytes than 63 bits can count", what, detail::join(extents));
  }
  return Shape(extents);
}

void swap_bytes(std::span<std::byte> bytes, usize width) {
  for (usize at = 0; width > 1 && at < bytes.size(); at += width) std::ranges::reverse(bytes.subspan(at, width));
}

std::vector<Path> list_folder(const Path& folder) {
  std::vector<Path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    if (!at->path().filename().string().starts_with('.')) paths.push_back(at->path());
  }
  if (error) refuse(folder, "cannot list it: {}", error.message());
  std::ranges::sort(paths);
  return paths;
}

void Descriptor::reset(int number) {
  if (number_ >= 0) ::close(number_);
  number_ = number;
}

// Without O_NONBLOCK, opening a pipe would wait for a writer.
MappedFile::MappedFile(Path path)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (descriptor_.get() < 0 || ::fstat(descriptor_.get(), &status) != 0) refuse_errno(path_, "open it");
  if (!S_ISREG(status.st_mode)) refuse(path_, "it is not a regular file");
  const auto size = static_cast<usize>(status.st_size);
  if (size == 0) return;
  const void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor_.get(), 0);
  if (start == MAP_FAILED) refuse_errno(path_, "map it");
  bytes_ = {static_cast<const std::byte*>(start), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void MappedFile::require_whole() const {
  struct stat status{};
  if (::fstat(descriptor_.get(), &status) != 0) refuse_errno(path_, "read it");
  if (static_cast<usize>(status.st_size) < bytes_.size())
    refuse(path_, "it was truncated from {} to {} bytes after it was opened", bytes_.size(), status.st_size);
}

void MappedFile::release(Bytes part) const {
  const usize begin = reinterpret_cast<usize>(part.data()) - reinterpret_cast<usize>(bytes_.data());
  if (begin >= bytes_.size()) return;
  // A fault also maps the pages around it, which may be ones that were released before.
  constexpr usize around = usize{2} << 20;
  const usize first = begin / around * around;
  ::madvise(const_cast<std::byte*>(bytes_.data()) + first, begin + part.size() - first, MADV_DONTNEED);
}

Replacement::Replacement(Path path)
    : path_(std::move(path)), folder_(path_.has_parent_path() ? path_.parent_path() : ".") {
  struct stat old{};
  const bool exists = ::stat(path_.c_str(), &old) == 0;
  if (!path_.has_filename() || (exists && !S_ISREG(old.st_mode)))
    refuse(path_, "cannot write it: it is not a regular file");
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (error) refuse(path_, "cannot make its folder: {}", error.message());

  std::random_device random;
  temporary_ = folder_ / format(".ruda-{:08x}{:08x}.tmp", random(), random());
  // A file with no name leaves nothing behind when the process is killed. Naming it later needs /proc.
  if (::access("/proc/self/fd", X_OK) == 0)
    descriptor_.reset(::open(folder_.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  if (descriptor_.get() < 0) {
    descriptor_.reset(::open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
    if (descriptor_.get() < 0) refuse_errno(path_, "write it");
    is_named_ = true;
  }
  if (exists) ::fchmod(descriptor_.get(), old.st_mode & 0777);
}

Replacement::~Replacement() {
  if (is_named_) ::unlink(temporary_.c_str());
}

void Replacement::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) refuse_errno(path_, "write it");
    if (written > 0) bytes.remove_prefix(static_cast<usize>(written));
  }
}

void Replacement::commit() {
  if (::fsync(descriptor_.get()) != 0) refuse_errno(path_, "write it");
  if (!is_named_) {
    const std::string unnamed = format("/proc/self/fd/{}", descriptor_.get());
    if (::linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0)
      refuse_errno(path_, "write it");
    is_named_ = true;
  }
  if (::rename(temporary_.c_str(), path_.c_str()) != 0) refuse_errno(path_, "replace it");
  is_named_ = false;
  // Not every file system can sync a folder, and the file is whole either way.
  const Descriptor folder(::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder.get() >= 0) ::fsync(folder.get());
}

}  // namespace ruda::files
