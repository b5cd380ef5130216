#pragma once

#include <variant>

#include <ruda/dsl/function.hpp>

#include "common/checks.hpp"

// Epilogues: what a kernel does with its sums before it stores them.
#pragma GCC visibility push(hidden)
namespace ruda::common {

/// What becomes of the sums. All its tensors have one shape, which for a kernel is `[batch, m, n]`.
struct Finish {
  using Value = std::variant<i64, f64, DeviceTensor>;

  std::vector<DeviceTensor> outputs;
  usize scales = 0;   ///< So many of the first arguments multiply the sum.
  usize addends = 0;  ///< So many of the next are then added to it. The others go to `function`.
  std::vector<Value> arguments{};
  const TracedFunction* function = nullptr;

  /// Calls `use` on each of the outputs and of the tensors among the arguments, which it may replace.
  void for_each_tensor(const std::function<void(DeviceTensor&)>& use);
};

// These check what a user gives, once `finish` has its outputs.

/// Broadcasts `tensor` to the outputs. It may be one of them, but not overlap them in another way.
void add_tensor(const ComputeClient& client, std::string_view op, Finish& finish, std::string_view name,
                const DeviceTensor& tensor);

/// With no function, there must be just one output.
void add_function(const ComputeClient& client, std::string_view op, Finish& finish, const TracedFunction* function,
                  std::span<const Finish::Value> arguments);

/// The same for an optional `blas::EpilogueCall`.
template <class Call>
void add_epilogue(const ComputeClient& client, std::string_view op, Finish& finish, const std::optional<Call>& call) {
  if (!call) return add_function(client, op, finish, nullptr, {});
  std::vector<Finish::Value> arguments;
  arguments.reserve(call->arguments.size());
  for (const auto& argument : call->arguments) arguments.push_back(argument.value());
  add_function(client, op, finish, &call->function, arguments);
}

/// Applies `finish` to the sum of `parts`, `[splits * batch, m, n]`, in order. With no parts the sums are zero. Their
/// rows are padded to a multiple of 4.
void finish_parts(const ComputeClient& client, const DeviceTensor& parts, const Finish& finish);

/// Adds the bytes of values to the key of a kernel.
template <class... T>
void append_bytes(std::string& key, const T&... values) {
  (key.append(static_cast<const char*>(static_cast<const void*>(&values)), sizeof values), ...);
}

/// Adds the arguments that a `Finisher` declares, and all that decides its code.
void describe(const Finish& finish, std::vector<Argument>& arguments, std::string& key);

/// Some sums that one unit holds. Each lies a known way from one element of the output.
struct Fragment {
  Val<usize> batch;
  Val<usize> row;
  Val<usize> column;
  Val<usize> row_end;                         ///< Rows from here on are not to be written.
  std::vector<std::array<u32, 2>> offsets{};  ///< Rows and columns further on.
  std::vector<AnyVal> sums{};
  std::optional<Val<usize>> column_end{};  ///< If it is before the end of the output.
};

/// A `Finish` within a kernel. Constructing it declares its parameters.
class Finisher {
 public:
  Finisher(Parameters& parameters, const Finish& finish);

  const std::vector<AnyView>& views() const { return views_; }

  /// Starts to fetch what `finish` will read of vectors such as a bias, for a tile from `corner` on. Each team's
  /// first plane does it.
  void prefetch(const Fragment& corner, u32 rows, u32 columns) const;

  /// For each output, the values that the sums become. Those outside the output mean nothing.
  std::vector<std::vector<AnyVal>> finish(const Fragment& fragment) const;

  /// Finishes them and stores those within the output. Neighbours in a row go together where they are aligned.
  void store(const Fragment& fragment) const;

 private:
  struct Input {
    std::optional<AnyVal> number;
    std::optional<AnyView> tensor;
    std::array<bool, 2> varies{};  ///< Along the rows, and along the columns.
  };

  /// Calls `use(i)` for each of the offsets that lies within the output.
  void for_each_inside(const Fragment& fragment, const std::vector<std::array<u32, 2>>& offsets,
                       const std::function<void(usize)>& use) const;
  std::vector<AnyVal> read(const Input& input, const Fragment& fragment) const;

  std::vector<AnyView> views_;
  std::vector<Input> inputs_;
  usize scales_;
  usize addends_;
  const TracedFunction* function_;
};

}  // namespace ruda::common
#pragma GCC visibility pop
