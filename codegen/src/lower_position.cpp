
#include "lowering.hpp"

namespace ruda::codegen {

using ir::Dim;
using ir::Op;

u32 Lowering::known_units() const { return variant_.units[0] * variant_.units[1] * variant_.units[2]; }

/// One axis as 32 bits: a constant if the variant fixes it, and else with the tightest range that the variant proves.
Value* Lowering::coordinate(Op op, unsigned axis) {
  const bool is_count = op == Op::group_dim || op == Op::group_count;
  u64 most = 0;
  bool is_exact = false;
  if (op == Op::unit_pos || op == Op::group_dim) {
    is_exact = known_units() != 0;
    most = is_exact ? variant_.units.at(axis) : 1024;
  } else {
    is_exact = axis != 0 && variant_.flat_grid;
    most = axis == 0 ? (u64{1} << 31) - 1 : (is_exact ? 1 : 65535);
    if (variant_.small_grid) most = std::min(most, small_limit / std::max(known_units(), 1U));
    if (variant_.merged_groups > 1 && axis == variant_.merged_axis) return merged_coordinate(op, most);
  }
  if (is_exact && (is_count || most == 1)) return builder_.getInt32(is_count ? static_cast<u32>(most) : 0);
  return machine_->coordinate(op, axis, static_cast<u32>(most + (is_count ? 1 : 0)));
}

Value* Lowering::merged_coordinate(Op op, u64 most) {
  if (op == Op::group_count) return builder_.CreateTrunc(builder_.CreateLShr(tag_, 32), builder_.getInt32Ty());
  const u32 merged = variant_.merged_groups;
  Value* block = machine_->coordinate(op, variant_.merged_axis, static_cast<u32>((most + merged - 1) / merged));
  return builder_.CreateNUWAdd(builder_.CreateNUWMul(block, builder_.getInt32(merged)), copy_);
}

/// Any position but a plane's, in 32 bits wherever it cannot overflow them.
Value* Lowering::grid_position(Op op, Dim dim) {
  const bool within_group = op == Op::unit_pos || op == Op::group_dim;
  llvm::Type* type = builder_.getIntNTy(within_group || variant_.small_grid ? 32 : 64);
  const bool is_narrow = type->isIntegerTy(32);
  const auto at = [&](Op which, Dim along) { return builder_.CreateZExt(grid_position(which, along), type); };
  const auto multiply = [&](Value* a, Value* b) { return builder_.CreateMul(a, b, "", true, is_narrow); };
  const auto nest = [&](Value* outer, Value* count, Value* inner) {
    return builder_.CreateAdd(multiply(outer, count), inner, "", true, is_narrow);
  };
  if (op == Op::absolute_pos) {
    Value* group = at(Op::group_pos, dim);
    Value* units = at(Op::group_dim, dim);
    return nest(group, units, at(Op::unit_pos, dim));
  }
  if (dim != Dim::flat) return coordinate(op, static_cast<unsigned>(dim) - 1);

  const Op count_op = within_group ? Op::group_dim : Op::group_count;
  Value* flat = at(op, Dim::z);
  for (const Dim inner : {Dim::y, Dim::x}) {
    Value* count = at(count_op, inner);
    flat = op == count_op ? multiply(flat, count) : nest(flat, count, at(op, inner));
  }
  return flat;
}

/// Call where the unit starts. The shuffle shows a GPU's assembler that the plane agrees on it, and so on the
/// descriptors that are computed from it.
Value* Lowering::team_position() {
  Value* team = builder_.CreateUDiv(position(Op::unit_pos), builder_.getInt32(ir::team_size));
  if (!is_gpu() || known_units() <= ir::team_size || known_units() % ir::team_size != 0) return team;
  Value* first = builder_.getInt32(0);
  auto* agreed =
      llvm::cast<llvm::CallInst>(machine_->shuffle(ir::Shuffle::index, builder_.getInt32(~0U), team, first, first));
  agreed->addRangeRetAttr({llvm::APInt(32, 0), llvm::APInt(32, known_units() / ir::team_size)});
  return agreed;
}

/// Clusters tile the grid, and both they and their groups count along x first.
Value* Lowering::cluster_position(Op op) {
  const auto sides = function_.bounds.cluster();
  const bool is_within = op == Op::group_pos_cluster;
  llvm::Type* type = builder_.getIntNTy(is_within ? 32 : 64);
  Value* flat = llvm::ConstantInt::get(type, 0);
  for (unsigned axis = 3; axis-- > 0;) {
    Value* side = builder_.getInt32(sides.at(axis));
    Value* group = coordinate(Op::group_pos, axis);
    Value* count = is_within ? side : builder_.CreateUDiv(coordinate(Op::group_count, axis), side);
    Value* own = is_within ? builder_.CreateURem(group, side) : builder_.CreateUDiv(group, side);
    flat =
        builder_.CreateAdd(builder_.CreateMul(flat, builder_.CreateZExt(count, type)), builder_.CreateZExt(own, type));
  }
  return flat;
}

Value* Lowering::position(Op op, Dim dim) {
  Value* plane_size = builder_.getInt32(abi::plane_size);
  switch (op) {
    case Op::plane_dim: return plane_size;
    case Op::plane_pos: return builder_.CreateUDiv(position(Op::unit_pos), plane_size);
    case Op::unit_pos_plane: return builder_.CreateURem(position(Op::unit_pos), plane_size);
    case Op::plane_count:
      return builder_.CreateUDiv(builder_.CreateAdd(position(Op::group_dim), builder_.getInt32(abi::plane_size - 1)),
                                 plane_size);
    case Op::team_pos: return team_;
    case Op::unit_pos_team: return builder_.CreateURem(position(Op::unit_pos), builder_.getInt32(ir::team_size));
    case Op::cluster_dim: return builder_.getInt32(function_.bounds.cluster_size());
    case Op::cluster_count:
      return builder_.CreateUDiv(position(Op::group_count), builder_.getInt64(function_.bounds.cluster_size()));
    case Op::cluster_pos:
    case Op::group_pos_cluster: return cluster_position(op);
    case Op::unit_pos:
    case Op::group_dim: return grid_position(op, dim);
    default: return builder_.CreateZExt(grid_position(op, dim), builder_.getInt64Ty(), "", true);
  }
}

}  // namespace ruda::codegen
