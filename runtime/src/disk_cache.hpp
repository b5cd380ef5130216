#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include <ruda/ir/hash.hpp>
#include <ruda/runtime/cache.hpp>

namespace ruda::detail {

/// A folder of compiled kernels that any number of processes share. Whatever goes wrong with it costs only speed.
class DiskCache {
 public:
  struct Entry {
    std::string code;    ///< PTX or a host object.
    std::string binary;  ///< The cubin, for a GPU.
  };

  explicit DiskCache(cache::Config config) : config_(std::move(config)) {}

  std::optional<Entry> find_shipped(ir::Hash key) const;
  std::optional<Entry> find(ir::Hash key) const;
  void store(ir::Hash key, const Entry& entry) const;

  cache::Usage usage() const;

  /// Removes the entries used least recently until at most `bytes` remain, and returns what went.
  cache::Usage shrink_to(u64 bytes) const;

 private:
  struct File {
    std::filesystem::file_time_type last_use;
    std::filesystem::path path;
    u64 bytes;
  };

  std::vector<File> list() const;

  cache::Config config_;
};

}  // namespace ruda::detail
