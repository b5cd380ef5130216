#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <unordered_map>

#include <ruda/codegen/detail/abi.hpp>
#include <ruda/ir/function.hpp>

#include "check/order.hpp"

namespace ruda::detail::check {

/// One access to memory. The first instruction of a function is never an access, so site 0 means none.
struct Touch {
  u32 group;
  u32 time;
  u32 queue : 30;
  u32 reach : 2;  ///< Of an atomic, to whom it is one. To others it is a plain access.
  u32 site : 20;
  u32 unit : 10;
  u32 writes : 1;
  u32 is_atomic : 1;

  Moment moment() const { return {group, unit, time, queue}; }
  bool overwrites() const { return writes != 0 && is_atomic == 0; }

  /// `order` is that of this access's group.
  bool conflicts_with(const Touch& other, const GroupOrder& order) const {
    if (other.site == 0 || (writes | other.writes) == 0) return false;
    if ((is_atomic & other.is_atomic) == 0) return true;
    return !order.reaches(static_cast<Reach>(std::min<u32>(reach, other.reach)), other.group);
  }
};
static_assert(ir::max_instructions < 1U << 20);

/// The accesses to one piece of memory that a later one may race with: the last plain write, and five since then.
/// Those are the latest, and the latest by another unit, plane, group and queue, so no barrier can hide the rest.
class History {
 public:
  /// Calls `race` with each earlier access that conflicts with `touch` and is not ordered before it.
  template <class Race>
  void add(const Touch& touch, const GroupOrder& order, const Race& race) {
    for (const Touch& earlier : touches_) {
      if (!touch.conflicts_with(earlier, order)) continue;
      const bool must_see = earlier.writes != 0 && !touch.overwrites();
      if (!order.precedes(earlier.moment(), touch.unit, must_see)) race(earlier);
    }
    if (touch.overwrites()) {
      touches_ = {touch};
      return;
    }
    if (touches_[latest].site != 0) touches_[slot_for(touches_[latest], touch)] = touches_[latest];
    touches_[latest] = touch;
  }

  /// Its site is 0 if there has been none.
  const Touch& last_plain_write() const { return touches_[last_write]; }

 private:
  enum Slot : u8 { last_write, latest, other_unit, other_plane, other_group, other_queue, slots };

  static Slot slot_for(const Touch& earlier, const Touch& later) {
    if (earlier.group != later.group) return other_group;
    if (earlier.queue != 0 && earlier.queue != later.queue) return other_queue;
    if (earlier.unit / abi::plane_size != later.unit / abi::plane_size) return other_plane;
    return earlier.unit != later.unit ? other_unit : latest;
  }

  std::array<Touch, slots> touches_{};
};

/// A history for each piece of an address space, made when it is first touched.
class Histories {
 public:
  History& at(u64 piece) {
    const u64 number = piece / page_size;
    Recent& recent = recent_[number % recent_.size()];
    if (recent.page == nullptr || recent.number != number) recent = {number, &pages_[number]};
    return (*recent.page)[piece % page_size];
  }

  void clear() {
    pages_.clear();
    recent_ = {};
  }

 private:
  static constexpr u64 page_size = 256;
  using Page = std::array<History, page_size>;

  struct Recent {
    u64 number;
    Page* page;
  };

  std::unordered_map<u64, Page> pages_;
  std::array<Recent, 61> recent_{};
};

}  // namespace ruda::detail::check
