#include "disk_cache.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "counters.hpp"
#include "files.hpp"
#include "log.hpp"
#include "support/format.hpp"

namespace ruda::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view extension = ".kernel";

/// An entry is this, the code and the binary. The checksum covers everything after itself.
struct Header {
  ir::Hash checksum;
  std::array<char, 8> magic{'r', 'u', 'd', 'a', '-', 'k', 'c', '1'};
  ir::Hash key;
  u64 code_size = 0;
};

ir::Hash checksum_of(std::string_view file) { return ir::Hash::of(file.substr(sizeof(ir::Hash))); }

/// Whether the cache made this file, be it an entry or the remains of one.
bool is_ours(std::string_view name) {
  constexpr usize key_digits = 32;
  if (name.find_first_not_of("0123456789abcdef") != key_digits) return false;
  name.remove_prefix(key_digits);
  return name == extension || name.starts_with(std::string(extension) + ".tmp-");
}

fs::path path_of(const std::string& directory, ir::Hash key) {
  return fs::path(directory) / (key.hex() + std::string(extension));
}

std::optional<DiskCache::Entry> find_in(const std::string& directory, ir::Hash key) {
  if (directory.empty()) return std::nullopt;
  const fs::path path = path_of(directory, key);
  const std::optional<std::string> file = read_file(path);
  if (!file) return std::nullopt;
  Header header;
  if (file->size() >= sizeof header) std::memcpy(&header, file->data(), sizeof header);
  if (file->size() < sizeof header || header.magic != Header{}.magic || header.key != key ||
      header.checksum != checksum_of(*file) || header.code_size > file->size() - sizeof header) {
    count(&cache::Counters::damaged_entries);
    log(LogLevel::info, format("the cache entry {} is damaged, and will be compiled again", path.string()));
    return std::nullopt;
  }
  return DiskCache::Entry{file->substr(sizeof header, header.code_size),
                          file->substr(sizeof header + header.code_size)};
}

}  // namespace

std::optional<DiskCache::Entry> DiskCache::find_shipped(ir::Hash key) const {
  return find_in(config_.shipped_directory, key);
}

std::optional<DiskCache::Entry> DiskCache::find(ir::Hash key) const {
  std::optional<Entry> entry = find_in(config_.directory, key);
  std::error_code ignored;
  if (entry) fs::last_write_time(path_of(config_.directory, key), fs::file_time_type::clock::now(), ignored);
  return entry;
}

void DiskCache::store(ir::Hash key, const Entry& entry) const {
  Header header{.checksum = {}, .key = key, .code_size = entry.code.size()};
  std::string file = std::string(sizeof header, '\0') + entry.code + entry.binary;
  if (config_.directory.empty() || file.size() > config_.max_bytes) return;
  std::memcpy(file.data(), &header, sizeof header);
  header.checksum = checksum_of(file);
  std::memcpy(file.data(), &header, sizeof header);

  // Listing the folder is slow, so each listing makes room for a sixteenth of the limit, which is then used up.
  static std::atomic<i64> room = 0;
  static std::atomic<u64> room_is_for = 0;
  const u64 identity = ir::Hash::of(config_.directory).low + config_.max_bytes;
  const auto size = static_cast<i64>(file.size());
  if (room_is_for.exchange(identity) != identity || room.fetch_sub(size) < size) {
    const u64 wanted = std::max<u64>(config_.max_bytes / 16, file.size());
    shrink_to(config_.max_bytes - wanted);
    room = static_cast<i64>(wanted) - size;
  }
  if (const std::error_code error = replace_file(path_of(config_.directory, key), file)) {
    log(LogLevel::info, format("cannot write to the cache in {}: {}", config_.directory, error.message()));
  }
}

std::vector<DiskCache::File> DiskCache::list() const {
  std::vector<File> files;
  std::error_code error;
  for (fs::directory_iterator entry(config_.directory, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (!is_ours(entry->path().filename().native())) continue;
    std::error_code vanished;
    const auto last_use = entry->last_write_time(vanished);
    const u64 bytes = entry->file_size(vanished);
    if (!vanished) files.push_back({last_use, entry->path(), bytes});
  }
  return files;
}

cache::Usage DiskCache::usage() const {
  cache::Usage usage;
  for (const File& file : list()) usage = {usage.entries + 1, usage.bytes + file.bytes};
  return usage;
}

cache::Usage DiskCache::shrink_to(u64 bytes) const {
  std::vector<File> files = list();
  std::ranges::sort(files, std::greater{}, &File::last_use);
  cache::Usage removed;
  u64 newer_bytes = 0;
  for (const File& file : files) {
    newer_bytes += std::max<u64>(file.bytes, 1);
    std::error_code ignored;
    if (newer_bytes > bytes && fs::remove(file.path, ignored))
      removed = {removed.entries + 1, removed.bytes + file.bytes};
  }
  return removed;
}

}  // namespace ruda::detail
