#include "attention/schedule.hpp"

namespace ruda::dnn::attend {

Schedule::Schedule(Parameters& parameters, const Plan& plan, const AnyView& q, const AnyView& k)
    : plan_(plan),
      q_(q),
      k_(k),
      tiles_(parameters.value<u32>("tiles")),
      pairs_(parameters.value<bool>("pairs")),
      before_(parameters.value<i32>("before")),
      after_(parameters.value<i32>("after")),
      aligns_ends_(parameters.value<bool>("aligns_ends")) {
  if (plan.is_ragged)
    starts_ = {parameters.input(DType::i32, "query_starts"), parameters.input(DType::i32, "key_starts")};
}

/// Wrong starts are reported elsewhere. Here they only must not lead outside the views.
Span Schedule::span_of(bool of_keys, const Val<u32>& sequence) const {
  const Val<u32> length = cast<u32>((of_keys ? k_ : q_).shape(2));
  if (!plan_.is_ragged) return {0, length};
  const auto start_of = [&](const Val<u32>& i) { return min(starts_[of_keys ? 1 : 0].load({i}).to<u32>(), length); };
  const Val<u32> start = start_of(sequence);
  return {start, max(start_of(sequence + 1), start) - start};
}

Work Schedule::work_at(const Val<u32>& batch, const Val<u32>& sequence, const Val<u32>& head,
                       const Val<u32>& tile) const {
  const bool of_keys = owns_keys(plan_.pass);
  const Span queries = span_of(false, sequence);
  const Span keys = span_of(true, sequence);
  const Span& other = of_keys ? queries : keys;
  const Val<i32> shift = select(aligns_ends_, cast<i32>(keys.length - queries.length), 0);
  const Val<i32> low = of_keys ? Val<i32>(-shift - after_) : Val<i32>(shift - before_);
  const Val<i32> high = of_keys ? Val<i32>(before_ - shift) : Val<i32>(shift + after_);
  const Val<u32> first = tile * plan_.rows();
  const u32 block = std::max(plan_.block, 1U);
  const Val<u32> begin = cast<u32>(max(min(cast<i32>(first) + low, cast<i32>(other.length) - 1), 0)) / block * block;
  const Val<u32> end =
      cast<u32>(max(min(cast<i32>(first + plan_.rows()) + high, cast<i32>(other.length)), cast<i32>(begin) + 1));
  const Val<u32> statistics_start =
      plan_.is_ragged ? (queries.start / statistics_rows + sequence) * statistics_rows : Val<u32>(0);
  return {batch, sequence, head, of_keys ? keys : queries, other, first, low, high,
          shift, begin,    end,  statistics_start};
}

/// The tiles of sequence `s` are numbered from `start / rows + s` on, which leaves room for each one's last.
void Schedule::for_ragged_tile(const Val<u32>& head, const Val<u32>& tile,
                               const std::function<void(const Work&)>& body) const {
  const auto first_tile = [&](const Val<u32>& sequence) -> Val<u32> {
    return span_of(owns_keys(plan_.pass), sequence).start / plan_.rows() + sequence;
  };
  Var<u32> found = 0;
  Var<u32> past = cast<u32>(starts_[0].shape(0)) - 1;
  while_([&] { return found + 1 < past; }, [&] {
    const Val<u32> middle = (found + past) / 2;
    if_(first_tile(middle) <= tile, [&] { found = middle; }).else_([&] { past = middle; });
  });
  if_(found < past && first_tile(found) <= tile, [&] {
    const Work work = work_at(0, found, head, tile - first_tile(found));
    // The statistics of a sequence with no queries are read all the same.
    if_(work.first < max(work.own.length, plan_.pass == Pass::statistics ? 1U : 0U), [&] { body(work); });
  });
}

void Schedule::for_each(const std::function<void(const Work&)>& body) const {
  const AnyView& own = owns_keys(plan_.pass) ? k_ : q_;
  const Val<u32> heads = cast<u32>(own.shape(1));
  if (plan_.is_ragged)
    return for_ragged_tile(cast<u32>(GROUP_POS) / tiles_, tiles_ - 1 - cast<u32>(GROUP_POS) % tiles_, body);

  // Under a causal mask, a tile and its mirror image together take as long as any other such pair.
  const Val<u32> items = select(pairs_, (tiles_ + 1) / 2, tiles_);
  const Val<u32> count = cast<u32>(own.shape(0)) * heads * items;
  Var<u32> item = cast<u32>(GROUP_POS);
  Var<bool> is_second = false;
  while_([&] { return item < count; }, [&] {
    const Val<u32> matrix = item / items;
    const Val<u32> near = item - matrix * items;
    const Val<u32> far = tiles_ - 1 - near;
    const Val<u32> tile = select(is_second, near, far);
    const Val<u32> batch = matrix / heads;
    is_second = pairs_ & !is_second & (near != far);
    item += select(is_second, 0, cast<u32>(GROUP_COUNT));
    body(work_at(batch, batch, matrix - batch * heads, tile));
  });
}

void check_starts(const ComputeClient& client, std::string_view name, const DeviceTensor& starts, usize length) {
  static library::Kernels<std::string> kernels;
  const Program& program = kernels.get(std::string(name), [&]() -> Program {
    return Kernel{"dnn.check_starts", [&](const View<i32>& all, const Val<i32>& total) {
      if_(ABSOLUTE_POS >= all.shape(0), [] { return_(); });
      const Val<i32> start = all(ABSOLUTE_POS);
      const Val<bool> is_first = ABSOLUTE_POS == 0;
      const Val<i32> previous = all(select(is_first, 0, ABSOLUTE_POS - 1));
      assert_(select(is_first, start == 0, start >= previous) & ((ABSOLUTE_POS + 1 < all.shape(0)) | (start == total)),
              format("attention: {}[{{}}] is {{}}, but the starts rise from 0 to the length, {{}}", name), ABSOLUTE_POS,
              start, total);
    }};
  });
  library::launch(client, program, Grid::cover(starts.element_count()),
                  std::array<Argument, 2>{starts, static_cast<i32>(length)});
}

}  // namespace ruda::dnn::attend
