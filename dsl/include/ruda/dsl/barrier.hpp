#pragma once

#include <ruda/dsl/val.hpp>

namespace ruda {

/// A barrier in shared memory, PTX's mbarrier. It goes through phases 0, 1, 2 and on. A phase ends when all its
/// arrivals have come and all the bytes that it expects have landed. Copying one gives another name for it.
class Barrier {
 public:
  /// Declares one and initialises it. Every unit of the group, or of its cluster, must come here.
  explicit Barrier(const detail::Operand<u32>& arrivals);

  Barrier(detail::Adopt, detail::Handle memory, detail::Handle index) : operands_{memory, index} {}

  /// Counts one arrival, and shows this unit's earlier writes to those who wait.
  void arrive(detail::Where where = detail::Where::current()) const;

  /// As `arrive`, but to another group it shows no writes, and so is cheaper. It suits "I have read it".
  void signal(detail::Where where = detail::Where::current()) const;

  /// Makes the present phase wait for that many more bytes of `bulk_load`s. The second also arrives.
  void expect(const detail::Operand<u32>& bytes) const;
  void arrive_expecting(const detail::Operand<u32>& bytes) const;

  /// Counts one arrival once this unit's earlier `copy_async`s have landed.
  void arrive_after_copies(detail::Where where = detail::Where::current()) const;

  /// Waits for the end of `phase`, or says whether it has come. Only its parity counts, so it must be the present phase
  /// or the one before. At the start, odd phases count as ended.
  void wait(const detail::Operand<u32>& phase) const;
  Val<bool> test(const detail::Operand<u32>& phase) const;

  /// The same barrier in another group of the cluster, for arriving and expecting.
  Barrier of_group(const detail::Operand<u32>& group) const;

  /// The memory and the index, for code that extends the DSL.
  std::span<const detail::Handle> handles() const { return operands_; }

 private:
  std::array<detail::Handle, 2> operands_;
};

/// Several barriers with the same count of arrivals.
class Barriers {
 public:
  /// Declares and initialises them. Every unit of the group, or of its cluster, must come here.
  Barriers(const detail::HostIndex& count, const detail::Operand<u32>& arrivals);

  /// For code that extends the DSL: it leaves out the wait that shows them to the other units.
  Barriers(detail::Adopt, const detail::HostIndex& count, const detail::Operand<u32>& arrivals);

  Barrier operator[](const detail::Index& index) const { return {detail::Adopt{}, memory_, index.handle}; }

 private:
  detail::Handle memory_;
};

}  // namespace ruda
