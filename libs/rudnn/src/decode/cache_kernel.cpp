#include "common/checks.hpp"
#include "common/launch_order.hpp"
#include "decode/cache.hpp"
#include "layers/lookup.hpp"

namespace ruda::dnn::decode {
namespace {

std::optional<AnyView> input_if(bool is_there, Parameters& parameters, DType dtype, std::string_view name) {
  return is_there ? std::optional(parameters.input(dtype, name)) : std::nullopt;
}

AnyView declare(Parameters& parameters, const CacheForm& form, std::string_view name) {
  return form.appends ? parameters.output(form.dtype, name) : parameters.input(form.dtype, name);
}

}  // namespace

std::vector<AnyVal> load_run(const AnyView& view, const Row& row, u32 size, const Val<u32>& index, u32 run) {
  std::vector<AnyVal> elements;
  for (u32 i = 0; i < run; ++i) {
    const Val<usize> column = size % run == 0 ? cast<usize>(min(index, size / run - 1)) * run + i
                                              : cast<usize>(min(index * run + i, size - 1));
    elements.push_back(view.load({row.batch, row.head, row.position, column}));
  }
  return elements;
}

TracedCache::TracedCache(Parameters& parameters, const CacheForm& form, std::string_view op)
    : keys(declare(parameters, form, "keys")),
      values(declare(parameters, form, "values")),
      lengths(parameters.input(DType::i32, "lengths")),
      pages(input_if(form.page_size != 0, parameters, DType::i32, "pages")),
      new_keys(input_if(form.appends, parameters, form.dtype, "k")),
      new_values(input_if(form.appends, parameters, form.dtype, "v")),
      form_(form),
      op_(op) {}

Val<i32> TracedCache::length(const Val<usize>& batch) const {
  const Val<i32> given = lengths.load({batch}).to<i32>();
  const Val<u32> capacity = cast<u32>(pages ? pages->shape(1) * form_.page_size : keys.shape(2));
  const Val<bool> fits = cast<u32>(given) <= capacity;
  assert_(fits, format("{}: sequence {{}} has the length {{}}, but the cache holds from 0 to {{}} positions", op_),
          batch, given, capacity);
  return select(fits, given, 0);
}

TracedCache::Page TracedCache::page_of(const Val<usize>& batch, const Val<u32>& position) const {
  if (!pages) return {batch, true};
  const Val<i32> given = pages->load({batch, position / form_.page_size}).to<i32>();
  const Val<bool> exists = cast<usize>(given) < keys.shape(0);
  assert_(exists, format("{}: sequence {{}} names page {{}}, but the cache has {{}} pages", op_), batch, given,
          keys.shape(0));
  return {select(exists, cast<u32>(given), 0), exists};
}

Row TracedCache::row_in(const Page& page, const Val<usize>& head, const Val<u32>& position) const {
  return {page.number, head, pages ? position % form_.page_size : position};
}

void TracedCache::prefetch_page(const Val<usize>& batch, const Val<u32>& position) const {
  if (pages) prefetch(pages->as<i32>()(batch, position / form_.page_size));
}

void TracedCache::append(const Row& from, const Val<u32>& position) const {
  const u32 run = layers::run_for(form_.key_size | form_.value_size, form_.dtype);
  const Page page = page_of(from.batch, position);
  const Row to = row_in(page, from.head, position);
  for (u32 first = 0; first * run < std::max(form_.key_size, form_.value_size); first += plane_size) {
    const Val<u32> index = UNIT_POS_PLANE + first;
    const std::vector<AnyVal> key = load_run(*new_keys, from, form_.key_size, index, run);
    const std::vector<AnyVal> value = load_run(*new_values, from, form_.value_size, index, run);
    const auto store = [&](const AnyView& view, u32 size, const std::vector<AnyVal>& elements) {
      if_(page.exists & (index < size / run), [&] {
        for (u32 i = 0; i < run; ++i)
          view.store({to.batch, to.head, to.position, cast<usize>(index) * run + i}, elements[i]);
      });
    };
    store(keys, form_.key_size, key);
    store(values, form_.value_size, value);
  }
}

const Program& append_kernel(const CacheForm& form) {
  static library::Kernels<CacheForm> kernels;
  return kernels.get(form, [&] {
    return trace_program("dnn.append_to_cache", {.max_units = append_planes * plane_size}, [&](Parameters& parameters) {
      const TracedCache cache(parameters, form, "append_to_cache");
      const Val<usize> heads = cache.new_keys->shape(1);
      const Val<usize> count = cache.new_keys->shape(2);
      const Val<usize> index = GROUP_POS * append_planes + PLANE_POS;
      const Row from{index / count / heads, index / count % heads, index % count};
      follow_previous_launch();
      if_(from.batch < cache.lengths.shape(0), [&] {
        const Val<i32> position = cache.length(from.batch) - cast<i32>(count - from.position);
        if_(position >= 0, [&] { cache.append(from, cast<u32>(position)); });
      });
    });
  });
}

}  // namespace ruda::dnn::decode
