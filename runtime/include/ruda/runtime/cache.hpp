#pragma once

#include <string>

#include <ruda/ir/dtype.hpp>

/// The caches of compiled kernels, which the whole process shares.
namespace ruda::cache {

struct Config {
  /// Where entries are kept. Empty turns the disk cache off.
  std::string directory;

  /// Past this, the entries used least recently are removed. Zero leaves it to `RUDA_CACHE_MAX_MB`, or 1 GiB.
  u64 max_bytes = 0;

  /// A folder of entries that came with the application. It is looked in first, and never changed.
  std::string shipped_directory{};
};

/// Until `configure` is called, this follows `RUDA_CACHE_DIR`, `RUDA_CACHE_MAX_MB` and `RUDA_CACHE_SHIPPED`.
Config config();
void configure(Config config);

/// Counts since the process started. Every launch or `prepare` is one of the first three.
struct Counters {
  u64 memory_hits = 0;
  u64 disk_hits = 0;
  u64 compilations = 0;
  u64 damaged_entries = 0;
};

Counters counters();

struct Usage {
  u64 entries = 0;
  u64 bytes = 0;
};

Usage disk_usage();

/// Removes ruda's own files from the directory, and nothing else. Returns what went.
Usage clear_disk();

/// Forgets loaded code. A `Kernel` that has already run on a client keeps its own.
void clear_memory();

}  // namespace ruda::cache
