#pragma once

#include <algorithm>
#include <map>
#include <mutex>

#include <ruda/ir/dtype.hpp>

#pragma GCC visibility push(hidden)
namespace ruda::fft {

/// The values that were used last, up to a total of their `cost()`. The very last is kept whatever it costs. Any thread
/// may use it.
template <class Key, class Value>
class Recent {
 public:
  explicit Recent(usize budget) : budget_(budget) {}

  template <class Make>
  Value get(const Key& key, const Make& make) {
    std::unique_lock lock(mutex_);
    auto found = entries_.find(key);
    if (found == entries_.end()) {
      lock.unlock();  // Making one takes long, and others need not wait for it.
      Value made = make();
      lock.lock();
      const auto [entry, is_new] = entries_.try_emplace(key, Entry{std::move(made), 0});
      found = entry;
      if (is_new) total_ += found->second.value.cost();
    }
    found->second.last_use = ++clock_;
    while (total_ > budget_ && entries_.size() > 1) {
      const auto oldest = std::ranges::min_element(entries_, {}, [](const auto& each) { return each.second.last_use; });
      total_ -= oldest->second.value.cost();
      entries_.erase(oldest);
    }
    return found->second.value;
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    entries_.clear();
    total_ = 0;
  }

 private:
  struct Entry {
    Value value;
    u64 last_use;
  };

  usize budget_;
  std::mutex mutex_;
  std::map<Key, Entry> entries_;
  usize total_ = 0;
  u64 clock_ = 0;
};

}  // namespace ruda::fft
#pragma GCC visibility pop
