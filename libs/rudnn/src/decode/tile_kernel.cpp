#include <ruda/dsl/any_arithmetic.hpp>

#include "common/checks.hpp"
#include "common/launch_order.hpp"
#include "decode/tile.hpp"

namespace ruda::dnn::decode {
namespace {

/// Between the rows of sums in shared memory. It spreads them over the banks.
u32 pitch_of(const Plan& plan) { return plan.cache.value_size + 4; }

template <class T>
void prefetch_rows(const View<T>& view, const Row& first, u32 count, u32 size) {
  constexpr u32 line = 128 / sizeof(T);
  const auto lines = static_cast<u32>(divide_up(size, line));
  for (u32 done = 0; done < count * lines; done += plane_size) {
    const Val<u32> index = min(UNIT_POS_PLANE + done, count * lines - 1);
    const Val<usize> position = min(first.position + index / lines, view.shape(2) - 1);
    prefetch(view.with_cache(Cache::l2_only)(first.batch, first.head, position, index % lines * line));
  }
}

void prefetch_rows(const AnyView& view, const Row& first, u32 count, u32 size) {
  if (view.dtype() == DType::f32) return prefetch_rows(view.as<f32>(), first, count, size);
  if (view.dtype() == DType::f16) return prefetch_rows(view.as<f16>(), first, count, size);
  prefetch_rows(view.as<bf16>(), first, count, size);
}

}  // namespace

Tile::Tile(Parameters& parameters, const Plan& planned)
    : plan(planned),
      cache(parameters, plan.cache, "decode_attention"),
      q_(parameters.input(plan.cache.dtype, "q")),
      out_(parameters.output(plan.gives_parts ? DType::f32 : plan.cache.dtype, "out")),
      scale_(parameters.value<f32>("scale")),
      splits_(parameters.value<i32>("splits")),
      fewest_splits_(parameters.value<i32>("fewest splits")),
      before_(parameters.value<i32>("before")),
      after_(parameters.value<i32>("after")),
      queries_(cast<u32>(q_.shape(2))),
      sharing_(cast<u32>(q_.shape(1)) / cast<u32>(cache.keys.shape(1))),
      tiles_((sharing_ * queries_ + (plan.rows - 1)) / plan.rows),
      split_(cast<u32>(GROUP_POS) % cast<u32>(splits_)),
      tile_(cast<u32>(GROUP_POS) / cast<u32>(splits_)),
      first_row_(tile_ % tiles_ * plan.rows),
      head_(tile_ / tiles_ % cast<u32>(cache.keys.shape(1))),
      batch_(tile_ / tiles_ / cast<u32>(cache.keys.shape(1))),
      received_(plan.cluster > 1 ? std::optional(Barriers({}, 1, 1)) : std::nullopt),
      length_(start()),
      weights_(2 * plan.planes * plan.rows, "weights"),
      sums_(plan.planes * plan.rows * pitch_of(plan), "sums") {}

Val<i32> Tile::start() const {
  if (plan.cluster > 1) cluster_signal();  // Shows the other groups the barrier.
  // Without a window, the first block does not depend on the length. L2 is coherent, so it can fetch that block while
  // the previous launch ends.
  if (!cache.pages) {
    if_((cast<usize>(before_) >= cache.keys.shape(2)) & (cast<i32>(split_) < fewest_splits_), [&] {
      const Row first{batch_, head_, (split_ * plan.planes + PLANE_POS) * plan.block};
      prefetch_rows(cache.keys, first, plan.block, plan.cache.key_size);
      prefetch_rows(cache.values, first, plan.block, plan.cache.value_size);
    });
  }
  if (plan.cluster > 1) cluster_wait();
  follow_previous_launch();
  return cache.length(batch_);
}

Val<i32> Tile::first_seen() const { return max(length_ - cast<i32>(queries_) - before_, 0); }

Val<i32> Tile::used_splits() const {
  if (!plan.gives_parts) return splits_;
  constexpr auto keys = static_cast<i32>(keys_of_split);
  return clamp((length_ - first_seen() + (keys - 1)) / keys, fewest_splits_, splits_);
}

Val<u32> Tile::row_count() const { return min(sharing_ * queries_ - first_row_, plan.rows); }

void Tile::leave_if_idle() const {
  if (!plan.gives_parts) return;
  if_(cast<i32>(split_) >= used_splits(), [&] {
    if_(UNIT_POS < row_count(), [&] {
      const Row at = query(UNIT_POS);
      out_.store({at.batch, at.head, at.position, split_, plan.cache.value_size}, Val<f32>(unseen));
    });
    return_();
  });
}

Row Tile::query(const Val<u32>& row) const {
  const Val<u32> index = min(first_row_ + row, sharing_ * queries_ - 1);
  return {batch_, head_ * sharing_ + index / queries_, index % queries_};
}

std::vector<AnyVal> Tile::load_query(const Val<u32>& row, const Val<u32>& index, u32 run) const {
  std::vector<AnyVal> elements = load_run(q_, query(row), plan.cache.key_size, index, run);
  for (u32 i = 0; i < run; ++i)
    elements[i] = select(index * run + i < plan.cache.key_size, elements[i], constant(plan.cache.dtype, 0));
  return elements;
}

Tile::Sight Tile::sight(const Val<u32>& row) const {
  const Val<i32> position = length_ - cast<i32>(queries_ - query(row).position);
  return {position - before_, min(position + after_, length_ - 1)};
}

Val<f32> Tile::score(const Val<f32>& product, const Sight& sight, const Val<i32>& key) const {
  return select((key >= sight.first) & (key <= sight.last), product * scale_, unseen);
}

void Tile::for_each_block(const std::function<void(const Val<i32>&, const Locate&)>& body) const {
  const auto block = static_cast<i32>(plan.block);
  const Val<i32> first_new = length_ - cast<i32>(queries_);
  const Val<i32> first = first_seen();
  const Val<i32> step = used_splits() * cast<i32>(plan.planes) * block;
  Var<i32> start = (first / block + cast<i32>(split_ * plan.planes + PLANE_POS)) * block;
  while_([&] { return start < length_; }, [&] {
    if (plan.cache.appends) {
      // No other plane reads this block.
      if_(start + block > first_new, [&] {
        for_(max(start, first_new), min(start + block, length_), [&](const Val<i32>& position) {
          cache.append({batch_, head_, cast<u32>(position - first_new)}, cast<u32>(position));
        });
        sync_plane();
      });
    }
    std::optional<TracedCache::Page> page;
    if (plan.cache.page_size % plan.block == 0) page.emplace(cache.page_of(batch_, cast<u32>(start)));
    cache.prefetch_page(batch_, cast<u32>(min(start + step, length_ - 1)));
    body(start, [&](const Val<i32>& key) {
      const Val<u32> position = cast<u32>(clamp(key, first, length_ - 1));
      return cache.row_in(page ? *page : cache.page_of(batch_, position), head_, position);
    });
    start += step;
  });
}

void Tile::keep_weights(const Val<u32>& row, const Val<f32>& peak, const Val<f32>& total) {
  if_(row < plan.rows, [&] { weights_.store<2>(2 * (PLANE_POS * plan.rows + row), {peak, total}); });
}

void Tile::keep_sum(const Val<u32>& row, const Val<u32>& column, const Val<f32>& sum) {
  if_((row < plan.rows) & (column < plan.cache.value_size),
      [&] { sums_[(PLANE_POS * plan.rows + row) * pitch_of(plan) + column] = sum; });
}

Partial Tile::merge_planes(const Val<u32>& element) const {
  std::vector<Partial> parts;
  for (u32 plane = 0; plane < plan.planes; ++plane) {
    const Val<u32> row = element / plan.cache.value_size + plane * plan.rows;
    const auto weights = weights_.load<2>(2 * row);
    parts.push_back({weights[0], weights[1], sums_[row * pitch_of(plan) + element % plan.cache.value_size]});
  }
  return merge(parts);
}

void Tile::store(const Val<u32>& element, const Partial& partial) const {
  const u32 size = plan.cache.value_size;
  const Row at = query(element / size);
  if (!plan.gives_parts) return out_.store({at.batch, at.head, at.position, element % size}, partial.result());
  out_.store({at.batch, at.head, at.position, split_, element % size}, partial.result());
  if_(element % size == 0, [&] { out_.store({at.batch, at.head, at.position, split_, size}, partial.log_total()); });
}

// Each group is sent all the parts of some elements. Bulk copies need none of the fence that `sync_cluster` has.
void Tile::merge_cluster(const Val<u32>& count) const {
  const u32 units = plan.planes * plane_size;
  const auto share = static_cast<u32>(2 * divide_up(plan.rows * plan.cache.value_size, 2 * plan.cluster));
  const u32 inbox = 2 * share * plan.cluster;  // It follows the outbox, in which a group's own part stays.
  Shared<f32> mail(2 * inbox, "mail");
  const Barrier received = (*received_)[0];
  for_(UNIT_POS, share * plan.cluster, units, [&](const Val<u32>& element) {
    const Partial part = merge_planes(min(element, count - 1));
    mail.store<2>(2 * element, {part.log_total(), part.result()});
  });
  async_fence();
  sync_group();
  if_((UNIT_POS < plan.cluster) & (UNIT_POS != split_), [&] {
    bulk_load(mail.of_group(UNIT_POS)[inbox + 2 * share * split_], mail[2 * share * UNIT_POS], 2 * share,
              received.of_group(UNIT_POS));
  });
  if_(UNIT_POS == 0, [&] { received.arrive_expecting((inbox - 2 * share) * sizeof(f32)); });
  received.wait(0);
  cluster_signal();
  for_(split_ * share + UNIT_POS, min(split_ * share + share, count), units, [&](const Val<u32>& element) {
    std::vector<Partial> parts;
    for (u32 split = 0; split < plan.cluster; ++split) {
      const auto sent =
          mail.load<2>(select(split == split_, 0, Val<u32>(inbox)) + 2 * (element % share + split * share));
      parts.push_back(Partial::from(sent[0], sent[1]));
    }
    store(element, merge(parts));
  });
  cluster_wait();  // The outbox must last until it has been read.
}

void Tile::finish() const {
  const Val<u32> count = row_count() * plan.cache.value_size;
  sync_group();
  if (plan.cluster > 1) return merge_cluster(count);
  for_(UNIT_POS, count, plan.planes * plane_size,
       [&](const Val<u32>& element) { store(element, merge_planes(element)); });
}

const Program& attend_kernel(const Plan& plan) {
  static library::Kernels<Plan> kernels;
  return kernels.get(plan, [&] {
    const KernelOptions options{.max_units = plan.planes * plane_size, .cluster = plan.cluster};
    return trace_program("dnn.decode_attention", options, [&](Parameters& parameters) {
      Tile tile(parameters, plan);
      tile.leave_if_idle();
      plan.uses_tensor_cores ? attend_on_tensor_cores(tile) : attend_in_registers(tile);
      tile.finish();
    });
  });
}

}  // namespace ruda::dnn::decode
