#pragma once

#include "walk/walk.hpp"

// The host's half of passing a walk to a kernel. walk/operands.hpp is the kernel's, and takes things in the same order.
#pragma GCC visibility push(hidden)
namespace ruda::prim::walk {

inline constexpr u32 units = 256;

enum class Step : u8 {
  run,       ///< The lanes are neighbours in memory, and move together.
  repeated,  ///< They are one element.
  strided,
};

/// What a kernel's code knows of an operand. A unit takes `lanes` neighbours along `axis` at a time.
struct Access {
  ItemType type;
  Role role;
  Source source;
  Step step;
  u8 axis;
  u8 lanes;

  friend auto operator<=>(const Access&, const Access&) = default;
};

/// What a kernel's code knows of a walk.
struct Signature {
  usize rank = 0;
  bool is_wide = false;  ///< Indices need 64 bits.
  std::vector<Access> accesses;

  friend auto operator<=>(const Signature&, const Signature&) = default;
};

/// All of a launch but its memory.
struct Launch {
  const Program* program = nullptr;  ///< None if there is nothing to do.
  usize groups = 0;
  std::vector<i64> numbers{};
  std::vector<usize> value_starts{};  ///< Where among those each value is.

  /// On the memory of the walk for which it was made.
  void operator()(const ComputeClient& client, const Walk& walk) const;
};

/// Writes a value over its words among the numbers.
void put_value(const Value& value, i64* words);

/// The arguments of one launch: the operands' memory, and then numbers. All are `i64`, because for that type a launch
/// proves no facts, so that their values choose no other code.
class Binding {
 public:
  /// The walk must outlive this.
  explicit Binding(const Walk& walk);

  /// Call it for each operand, in order.
  void add(const Operand& operand, usize axis, u32 lanes);

  void add(usize number) { numbers_.push_back(static_cast<i64>(number)); }

  /// For an `Unravel`. The first extent is not needed.
  void add_extents(std::span<const usize> extents);

  Launch finish(const Program& program, usize groups) {
    return {&program, groups, std::move(numbers_), std::move(value_starts_)};
  }

  Signature signature;

 private:
  const Walk& walk_;
  std::vector<i64> numbers_;
  std::vector<usize> value_starts_;
};

}  // namespace ruda::prim::walk
#pragma GCC visibility pop
