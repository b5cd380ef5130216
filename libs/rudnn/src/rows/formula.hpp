#pragma once

#include <functional>
#include <map>
#include <optional>

#include <ruda/dsl/any_math.hpp>

// Softmaxes, norms and losses all sum up each row of a tensor in a few numbers, and then make each element's results
// from those. A formula says how, and knows nothing of where the elements are or of which unit has them.
#pragma GCC visibility push(hidden)
namespace ruda::dnn::rows {

/// It refers to a literal.
using Name = std::string_view;

/// Traced numbers by name. Floats have the type of the arithmetic, and integers are `i32`.
using Values = std::map<Name, AnyVal>;

enum class Role : u8 {
  input,      ///< It has the whole shape.
  parameter,  ///< It varies along a row too, but is small enough to be read again.
  position,   ///< Of an element in its row.
  row_input,
  number,
  output,
  row_output,
  column_sum,  ///< Of a result over all rows.
};

constexpr bool is_written(Role role) { return role >= Role::output; }

/// What a formula's code knows of an operand.
struct Slot {
  Name name;
  Role role;
  DType dtype;

  friend auto operator<=>(const Slot&, const Slot&) = default;
};

struct Formula;

/// All that decides what a formula traces.
struct Signature {
  const Formula* formula;
  DType arithmetic;
  std::vector<Slot> slots;

  /// The indices of the slots that have one of those roles.
  std::vector<usize> with(std::initializer_list<Role> roles) const;

  friend auto operator<=>(const Signature&, const Signature&) = default;
};

/// What a formula sees at a row, or at one of its elements.
class Scope {
 public:
  explicit Scope(const Signature& signature) : signature_(&signature) {}

  bool has(Name name) const { return values_.contains(name); }
  AnyVal operator[](Name name) const { return values_.at(name); }

  /// The value, or a constant if there is none.
  AnyVal value_or(Name name, f64 otherwise) const { return has(name) ? (*this)[name] : real(otherwise); }
  AnyVal real(f64 number) const { return constant(signature_->arithmetic, number); }

  /// `value` as that output will hold it.
  AnyVal rounded_for(Name output, const AnyVal& value) const;

  /// Converts it to the type in which formulas take it.
  void set(Name name, const AnyVal& value);
  Scope with(const Values& more) const;

 private:
  const Signature* signature_;
  Values values_;
};

/// Summaries of some parts of a row, which the same few neighbouring lanes of a plane have between them. Each of those
/// lanes gets the same results.
class Summaries {
 public:
  /// Some of a unit's own. They count only where they are `present`, if that is given.
  struct Batch {
    std::vector<Values> summaries;
    std::optional<Val<bool>> present{};
  };

  using Visitor = std::function<void(const Batch&)>;
  using Term = std::function<AnyVal(const Values&)>;

  /// `visit` goes through the unit's batches, as often as it is called. `first` is the unit's first summary.
  Summaries(std::function<void(const Visitor&)> visit, Values first, u32 lanes);

  /// Those of one unit.
  explicit Summaries(const std::vector<Values>& summaries);

  bool has(Name field) const { return first_.contains(field); }

  /// Of the first lane's first summary.
  AnyVal first(Name field) const;

  AnyVal sum(const Term& term) const;
  AnyVal sum(Name field) const;

  /// It ignores NaN, and is at least the lowest finite number.
  AnyVal max(Name field) const;

  /// The sum of each field.
  Values sums() const;

 private:
  AnyVal fold(const Term& term, f64 identity, AnyVal (*combine)(const AnyVal&, const AnyVal&)) const;
  DType dtype() const { return first_.begin()->second.dtype(); }

  std::function<void(const Visitor&)> visit_;
  Values first_;
  u32 lanes_;
};

/// In the summary of no elements, this field is the lowest finite number, and any other is zero.
inline constexpr Name maximum = "maximum";

f64 lowest_of(DType arithmetic);

/// Each step also sees what the steps before it gave. Of its results, those are stored that name an operand.
struct Formula {
  Name name;

  /// The summary of one element, with at most four fields. Without it there is only `apply`.
  Values (*lift)(const Scope& element) = nullptr;

  /// Makes one summary of many, by default by summing each field.
  Values (*merge)(const Summaries& parts) = nullptr;

  /// The same for two, if there is a better way.
  Values (*combine)(const Values& a, const Values& b) = nullptr;

  /// From a row's summary, what its elements need.
  Values (*conclude)(const Scope& row) = nullptr;

  /// The row outputs.
  Values (*report)(const Scope& row) = nullptr;

  /// The outputs, and the terms of the column sums. Of the row it sees the inputs, and what `conclude` gave.
  Values (*apply)(const Scope& element) = nullptr;

  Values merged(const Summaries& parts) const { return merge != nullptr ? merge(parts) : parts.sums(); }
  Values concluded(const Scope& row) const { return conclude != nullptr ? conclude(row) : Values{}; }
};

}  // namespace ruda::dnn::rows
#pragma GCC visibility pop
