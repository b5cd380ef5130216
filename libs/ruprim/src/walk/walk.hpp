#pragma once

#include <bitset>

#include <ruda/ruprim/axes.hpp>

#include "walk/values.hpp"

// Maps, reductions and indexing all visit the points of one box, at each of which each operand has an element. So they
// share the work of putting its axes in a good order, and of describing the operands to a kernel.
#pragma GCC visibility push(hidden)
namespace ruda::prim::walk {

/// `tile` splits each of a tensor's axes in two.
inline constexpr usize max_axes = 2 * ir::max_rank;

enum class Role : u8 {
  input,
  late_input,  ///< Of a reduction, read once for each result.
  setting,     ///< Of a reduction: the value that its operator needs.
  output,
  table,  ///< Memory that the kernel indexes for itself.
  written_table,
};

enum class Source : u8 { memory, value, position };

/// The element at a point is number `origin + sum(point * strides)` of the memory. For a position, it is that number.
struct Operand {
  Role role;
  Source source;
  ItemType type;
  Buffer<std::byte> memory{};  ///< From the lowest element to the highest.
  std::optional<Value> value{};
  i64 origin = 0;
  std::array<i64, max_axes> strides{};
};

struct Walk {
  explicit Walk(std::span<const usize> shape);

  /// A tensor that broadcasts to the box, seen as items of `type`. Unless that is a number, the tensor is their words.
  Operand& add(Role role, const DeviceTensor& tensor, const ItemType& type);
  Operand& add(Role role, const ItemTensor& tensor) { return add(role, tensor.words(), tensor.type()); }
  Operand& add(Role role, const Value& value);

  /// It is zero everywhere until it is given strides.
  Operand& add_position(Role role = Role::input);

  /// Gives an operand row-major strides along the axes from `first` up to `last`.
  void count_points(Operand& operand, usize first, usize last) const;

  usize count(usize first, usize last) const;
  usize count() const { return count(0, rank); }

  void move_axis(usize from, usize to);
  void insert_axis(usize at, usize extent);
  void erase_axis(usize at);

  /// Leaves the fewest axes from `first` up to `last`, but at least one, with those of the operand's longest steps
  /// first. Returns how many those are.
  usize simplify(usize first, usize last, usize leader);

  usize rank;
  std::array<usize, max_axes> extents{};
  std::vector<Operand> operands;
};

/// How far apart in memory an operand's neighbours along an axis are. Repeats count as furthest, so they go outermost.
inline u64 distance(const Operand& operand, usize axis) {
  return operand.strides[axis] == 0 ? ~u64{0} : static_cast<u64>(std::abs(operand.strides[axis]));
}

/// How many items fill the widest access, or 1.
u32 widest_run(const ItemType& type);

/// Whether an operand's elements come in runs of `lanes` neighbours along `axis`, each at a multiple of `lanes`.
bool has_runs(const Walk& walk, const Operand& operand, usize axis, u32 lanes);

/// The type through which a copy moves elements of that size. It keeps their bits, and lets types share kernels.
constexpr DType carrier_of(usize size) {
  return size == 16 ? DType::complex128 : ruda::detail::integer_dtype(size, false);
}

/// The shape to which both broadcast, if there is one.
std::optional<Shape> broadcast(std::span<const usize> a, std::span<const usize> b);
bool broadcasts_to(std::span<const usize> from, std::span<const usize> to);

/// An axis counted from the front. Refuses one that the shape does not have.
usize axis_of(std::string_view op, std::span<const usize> shape, int axis);

/// Also refuses an axis that is named twice.
std::bitset<ir::max_rank> axes_of(std::string_view op, std::span<const usize> shape, const Axes& axes);

inline std::span<const usize> extents_of(const ItemTensor& tensor) {
  return {tensor.words().shape().begin(), tensor.rank()};
}

}  // namespace ruda::prim::walk
#pragma GCC visibility pop
