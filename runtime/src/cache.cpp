#include <ruda/runtime/cache.hpp>

#include <charconv>
#include <mutex>
#include <optional>

#include "backend.hpp"
#include "counters.hpp"
#include "disk_cache.hpp"
#include "environment.hpp"
#include "known_programs.hpp"
#include "log.hpp"
#include "support/format.hpp"

namespace ruda {

cache::Counters detail::cache_counters;

namespace cache {
namespace {

using detail::environment;

struct Chosen {
  std::mutex mutex;
  std::optional<Config> config;
};

/// Never destroyed, because a destructor may launch a kernel while the process exits.
Chosen& chosen() {
  static Chosen* const instance = std::make_unique<Chosen>().release();
  return *instance;
}

std::string default_directory() {
  if (const std::string given = environment("RUDA_CACHE_DIR"); !given.empty()) return given == "off" ? "" : given;
  if (const std::string caches = environment("XDG_CACHE_HOME"); !caches.empty()) return caches + "/ruda";
  const std::string home = environment("HOME");
  return home.empty() ? "" : home + "/.cache/ruda";
}

u64 default_max_bytes() {
  u32 megabytes = 1024;
  if (const std::string given = environment("RUDA_CACHE_MAX_MB"); !given.empty()) {
    u32 parsed = 0;
    const auto [end, error] = std::from_chars(given.data(), given.data() + given.size(), parsed);
    if (error == std::errc{} && *end == '\0') {
      megabytes = parsed;
    } else {
      detail::log(detail::LogLevel::warning, detail::format("RUDA_CACHE_MAX_MB is \"{}\", not a whole number", given));
    }
  }
  return u64{megabytes} << 20;
}

}  // namespace

Config config() {
  const std::scoped_lock lock(chosen().mutex);
  const std::optional<Config>& given = chosen().config;
  return given ? *given : Config{default_directory(), default_max_bytes(), environment("RUDA_CACHE_SHIPPED")};
}

void configure(Config config) {
  if (config.max_bytes == 0) config.max_bytes = default_max_bytes();
  const std::scoped_lock lock(chosen().mutex);
  chosen().config = std::move(config);
}

Counters counters() {
  const auto read = [](u64& counter) { return std::atomic_ref(counter).load(std::memory_order_relaxed); };
  Counters& live = detail::cache_counters;
  return {read(live.memory_hits) + detail::KnownPrograms::all_hits(), read(live.disk_hits), read(live.compilations),
          read(live.damaged_entries)};
}

Usage disk_usage() { return detail::DiskCache(config()).usage(); }

Usage clear_disk() { return detail::DiskCache(config()).shrink_to(0); }

void clear_memory() {
  for (const auto& device : detail::opened_devices()) device->loaded().clear();
}

}  // namespace cache
}  // namespace ruda
