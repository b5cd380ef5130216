#pragma once

#include <map>
#include <string>
#include <vector>

#include <ruda/ir/function.hpp>

namespace ruda::detail {

/// The most bytes of arguments that every driver accepts.
inline constexpr usize max_argument_bytes = 4096;

/// The most local memory that a GPU gives one unit.
inline constexpr usize max_local_bytes = usize{512} * 1024;

/// Above this, shared memory is requested at launch instead of being declared in the code.
inline constexpr usize max_static_shared_bytes = usize{48} * 1024;

/// How a kernel uses one parameter, and where the launch puts it among the argument bytes. An array is its address and
/// its length. A view is its address, its extents and its strides. Each of these takes 8 bytes.
struct ParamUse {
  ir::Type type;
  usize offset = 0;
  bool accessed = false;
  bool written = false;
};

/// A tensor map that each launch makes from one of its views.
struct TensorMapUse {
  ir::Id param = 0;
  std::vector<u32> box;  ///< Outermost axis first.
  ir::Swizzle swizzle = ir::Swizzle::none;

  static TensorMapUse of(const ir::Function& function, const ir::Inst& map);

  /// Whether a bulk copy stores to its view.
  bool is_stored(const ir::Function& function) const;

  friend bool operator==(const TensorMapUse&, const TensorMapUse&) = default;
};

/// The registers that each unit starts with in a kernel that changes their limit.
u32 registers_at_entry(const ir::LaunchBounds& bounds, u32 units);

/// What a kernel needs from its launch, whatever the target. The compiler and the runtime both work from this.
struct Footprint {
  /// Throws `CompileError` if the arguments or the local memory are past their limits.
  explicit Footprint(const ir::Function& canonical);

  /// Whether all its shared memory is requested at launch, and how much that is before the grid's own.
  bool is_shared_dynamic() const { return takes_dynamic_shared || shared_bytes > max_static_shared_bytes; }
  usize dynamic_shared_bytes() const { return is_shared_dynamic() ? shared_bytes : 0; }

  std::string entry;  ///< The kernel's name as a PTX identifier.
  std::vector<ParamUse> params;
  /// Where the address of the client's `abi::Status` goes. After it come 32 bits each of the launch's tag and of the
  /// true number of groups along a merged axis.
  usize status_offset = 0;
  usize argument_bytes = 0;
  std::map<ir::Id, usize> shared_offsets;
  usize shared_bytes = 0;  ///< Of the arrays with a fixed size. The grid's dynamic shared memory follows them.
  usize shared_alignment = 0;
  /// Where a GPU has them, these are further parameters of the entry. They are not among the argument bytes.
  std::vector<TensorMapUse> tensor_maps;
  usize local_bytes = 0;
  u32 merged_groups = 0;    ///< The best `Variant::merged_groups` for a large grid, or 0 if groups cannot be merged.
  bool cooperates = false;  ///< Units wait for each other, so the CPU cannot run them one after another.
  bool takes_dynamic_shared = false;
  bool syncs_grid = false;          ///< All its groups must be resident at once.
  bool waits_for_previous = false;  ///< It may start before the previous launch has ended.
};

}  // namespace ruda::detail
