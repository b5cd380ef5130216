#pragma once

#include <ruda/dsl/any_arithmetic.hpp>
#include <ruda/dsl/items.hpp>

#include "common/launch_order.hpp"
#include "walk/binding.hpp"

// The kernel's half of passing a walk. Indices are `u32`, or `u64` in a wide walk.
#pragma GCC visibility push(hidden)
namespace ruda::prim::walk {

using Items = std::vector<AnyItem>;

/// An index for each axis. That along an operand's own axis counts its runs.
using Point = std::vector<AnyVal>;

/// The numbers of a `Binding`. They are converted only where they are used, because parameters come before all code.
class Number {
 public:
  Number(Parameters& parameters, std::string_view name) : value_(parameters.value(DType::i64, name)) {}

  AnyVal as(DType dtype) const { return value_.to(dtype); }
  Val<u32> small() const { return value_.to<u32>(); }

 private:
  AnyVal value_;
};

/// Splits a row-major index into a point, multiplying where it would divide.
class Unravel {
 public:
  Unravel(Parameters& parameters, usize rank);

  Point operator()(const AnyVal& index) const;

 private:
  struct Divisor {
    Number extent;
    Number multiplier;
    Number shift;
  };

  std::vector<Divisor> divisors_;
};

class Operands {
 public:
  Operands(Parameters& parameters, const Signature& signature);

  DType index_type() const { return signature_.is_wide ? DType::u64 : DType::u32; }

  usize size() const { return operands_.size(); }
  const Access& access(usize operand) const { return signature_.accesses[operand]; }

  /// The operands that have that role, in order.
  std::vector<usize> with(Role role) const;

  std::vector<AnyArray> tables() const;

  /// The lanes of a run, or with `lane` only that one.
  Items read(usize operand, const Point& point, const std::optional<AnyVal>& lane = {}) const;
  void write(usize operand, const Point& point, const Items& items, const std::optional<AnyVal>& lane = {}) const;

  /// For each lane, the elements of the operands with that role.
  std::vector<Items> read_all(Role role, const Point& point, u32 lanes, const std::optional<AnyVal>& lane = {}) const;

  /// Takes the results of each lane.
  void write_all(const Point& point, const std::vector<Items>& results, const std::optional<AnyVal>& lane = {}) const;

 private:
  struct Passed {
    std::optional<AnyArray> memory;
    std::vector<Number> numbers;
  };

  AnyVal index_of(usize operand, const Point& point, const AnyVal& lane) const;

  const Signature& signature_;
  std::vector<Passed> operands_;
};

}  // namespace ruda::prim::walk
#pragma GCC visibility pop
