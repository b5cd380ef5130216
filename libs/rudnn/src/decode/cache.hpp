#pragma once

#include <ruda/dsl/dsl.hpp>
#include <ruda/dsl/dynamic.hpp>

#include "decode/kernels.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::dnn::decode {

/// One row of a view with four axes.
struct Row {
  Val<usize> batch;
  Val<usize> head;
  Val<usize> position;
};

/// Run number `index` of a row of `size` elements. Past its end, earlier elements repeat, which costs no branch.
std::vector<AnyVal> load_run(const AnyView& view, const Row& row, u32 size, const Val<u32>& index, u32 run);

/// A cache within a kernel. It declares its parameters, and `op` names it in failed assertions.
class TracedCache {
 public:
  TracedCache(Parameters& parameters, const CacheForm& form, std::string_view op);

  /// A sequence's length, or 0 if that is out of range.
  Val<i32> length(const Val<usize>& batch) const;

  struct Page {
    Val<usize> number;  ///< Safe to read, even if it is not the one that the table names.
    Val<bool> exists;
  };

  /// That of a position. Without pages, each sequence is one.
  Page page_of(const Val<usize>& batch, const Val<u32>& position) const;
  Row row_in(const Page& page, const Val<usize>& head, const Val<u32>& position) const;

  /// Starts to fetch what `page_of` will read.
  void prefetch_page(const Val<usize>& batch, const Val<u32>& position) const;

  /// A whole plane copies a row of the new keys and values to a position.
  void append(const Row& from, const Val<u32>& position) const;

  const AnyView keys;
  const AnyView values;
  const AnyView lengths;
  const std::optional<AnyView> pages;
  const std::optional<AnyView> new_keys;
  const std::optional<AnyView> new_values;

 private:
  CacheForm form_;
  std::string_view op_;
};

}  // namespace ruda::dnn::decode
#pragma GCC visibility pop
