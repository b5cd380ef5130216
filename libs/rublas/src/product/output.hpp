#pragma once

#include "product/product.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::blas {

/// Adds the arguments that an `Output` declares, and all that decides its code.
void describe(const Finish& finish, std::vector<Argument>& arguments, std::string& key);

/// Some sums that one unit holds. Each lies a known way from one element of the output.
struct Fragment {
  Val<usize> batch;
  Val<usize> row;
  Val<usize> column;
  Val<usize> row_end;                         ///< Rows from here on are not to be written.
  std::vector<std::array<u32, 2>> offsets{};  ///< Rows and columns further on.
  std::vector<AnyVal> sums{};
};

/// A `Finish` within a kernel. Constructing it declares its parameters.
class Output {
 public:
  Output(Parameters& parameters, const Finish& finish);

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
  const TracedFunction* function_;
};

}  // namespace ruda::blas
#pragma GCC visibility pop
