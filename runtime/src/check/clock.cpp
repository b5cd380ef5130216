#include "check/clock.hpp"

#include <array>
#include <bit>
#include <vector>

#include <ruda/codegen/detail/abi.hpp>

namespace ruda::detail::check {

/// A binary trie that is never changed. A leaf holds the time of one key, and a branch parts its keys by `bit`.
struct Clock::Node {
  u64 key = 0;  // in a branch, any that lies under it
  u64 bit = 0;
  u32 time = 0;
  std::array<std::shared_ptr<const Node>, 2> sides;

  usize side_of(u64 other) const { return (other & bit) != 0 ? 1 : 0; }
};

namespace {

using Tree = std::shared_ptr<const Clock::Node>;

// Within a group, the units are numbered first, then the planes, the whole, and the queues.
constexpr u32 first_plane = 1U << 16;
constexpr u32 whole_group = 1U << 17;

u64 key_of(u32 group, u32 member) { return u64{group} << 32 | member; }

struct Merged {
  Tree a;
  Tree b;
  Tree both;
};

constexpr unsigned memo_bits = 15;

/// Thousands of units may each merge two large clocks that are nearly the same as their neighbour's. With the recent
/// merges of branches at hand, each pays only for that difference.
std::vector<Merged>& memo() {
  thread_local std::vector<Merged> recent;
  return recent;
}

Tree merge_anew(const Tree& a, const Tree& b);

/// Is `a` or `b` itself wherever one holds all that the other does.
Tree merge(const Tree& a, const Tree& b) {
  if (a == b || !b) return a;
  if (!a) return b;
  if (a->bit < b->bit) return merge(b, a);
  if (b->bit == 0) return merge_anew(a, b);
  constexpr u64 scatter = 0x9e3779b97f4a7c15;
  const u64 hash = (reinterpret_cast<u64>(a.get()) * scatter ^ reinterpret_cast<u64>(b.get())) * scatter;
  memo().resize(usize{1} << memo_bits);
  Merged& known = memo()[hash >> (64 - memo_bits)];
  if (known.a != a || known.b != b) known = {a, b, merge_anew(a, b)};
  return known.both;
}

/// `a` parts its keys at a bit no lower than `b` does.
Tree merge_anew(const Tree& a, const Tree& b) {
  Clock::Node both = *a;
  if (const u64 parting = std::bit_floor(a->key ^ b->key); parting > a->bit) {
    both.bit = parting;
    both.sides[both.side_of(a->key)] = a;
    both.sides[both.side_of(b->key)] = b;
  } else if (a->bit == 0) {
    return a->time > b->time ? a : b;
  } else if (a->bit == b->bit) {
    both.sides = {merge(a->sides[0], b->sides[0]), merge(a->sides[1], b->sides[1])};
  } else {
    both.sides[a->side_of(b->key)] = merge(a->sides[a->side_of(b->key)], b);
  }
  if (both.sides == b->sides) return b;
  return both.sides == a->sides ? a : std::make_shared<Clock::Node>(std::move(both));
}

}  // namespace

Clock::Clock(u32 group, u32 member, u32 time)
    : root_(std::make_shared<Node>(Node{key_of(group, member), 0, time, {}})) {}

Clock Clock::of_unit(u32 group, u32 unit, u32 time) { return {group, unit, time}; }
Clock Clock::of_plane(u32 group, u32 plane, u32 time) { return {group, first_plane + plane, time}; }
Clock Clock::of_group(u32 group, u32 time) { return {group, whole_group, time}; }
Clock Clock::of_queue(u32 group, u32 queue, u32 time) { return {group, queue, time}; }

bool Clock::contains(Moment moment) const {
  if (!root_) return false;
  const auto has = [&](u32 member) {
    const u64 key = key_of(moment.group, member);
    const Node* node = root_.get();
    while (node->bit != 0) node = node->sides[node->side_of(key)].get();
    return node->key == key && moment.time < node->time;
  };
  if (moment.queue != 0) return has(moment.queue);
  return has(whole_group) || has(first_plane + moment.unit / abi::plane_size) || has(moment.unit);
}

void Clock::release_memo() { memo() = std::vector<Merged>(); }

void Clock::add(const Clock& other) { root_ = merge(root_, other.root_); }

}  // namespace ruda::detail::check
