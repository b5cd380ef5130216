#include <ruda/dsl/any_arithmetic.hpp>

#include "support/format.hpp"

namespace ruda::detail {

AnyVal AnyOperand::as(DType dtype) const {
  if (traced_) {
    if (traced_->dtype() == dtype) return *traced_;
    trace::refuse(format("{0} and {1} do not mix; write x.to(DType::{0})", name_of(dtype), name_of(traced_->dtype())),
                  where);
  }
  if (is_whole_) {
    const WideInteger whole = number_ < 0 ? WideInteger(static_cast<i64>(number_)) : static_cast<u64>(number_);
    return {Adopt{}, trace::integer(dtype, whole, where), dtype};
  }
  if (is_integer(dtype) || dtype == DType::boolean)
    trace::refuse(format("a host float does not mix with {}; convert one of them", name_of(dtype)), where);
  return {Adopt{}, trace::real(dtype, number_, where), dtype};
}

AnyVal operate_any(ir::Op op, const AnyVal& left, const AnyOperand& right) {
  const DType dtype = left.dtype();
  return {Adopt{}, trace::emit(op, ir::Type::of(dtype), {left.handle(), right.as(dtype).handle()}, right.where), dtype};
}

Val<bool> compare_any(ir::Op op, const AnyVal& left, const AnyOperand& right) {
  return {Adopt{}, {trace::emit(op, type_of<bool>, {left.handle(), right.as(left.dtype()).handle()}, right.where)}};
}

AnyVal select_any(const Val<bool>& condition, const AnyVal& a, const AnyOperand& b) {
  const DType dtype = a.dtype();
  const std::array operands{condition.handles()[0], a.handle(), b.as(dtype).handle()};
  return {Adopt{}, trace::emit(ir::Op::select, ir::Type::of(dtype), operands, b.where), dtype};
}

}  // namespace ruda::detail
