#include "convolution/wgmma.hpp"

#include "common/launch_order.hpp"
#include "convolution/geometry.hpp"

namespace ruda::dnn::conv::by_wgmma {
namespace {

/// The sides of a box in the order of a view's axes, for one that is `height` high.
std::vector<u32> view_sides(const Box& box, usize rank, u32 height) {
  std::vector<u32> sides{height, box.images};
  sides.insert(sides.end(), box.sides.begin() + 1, box.sides.begin() + static_cast<i64>(rank));
  return sides;
}

/// A corner in such a view. Its indices are signed, so that a box can start in the padding.
detail::Indices corner_of(const Point& pixel, const Val<u32>& channel) {
  std::vector<Val<i32>> indices{cast<i32>(pixel.at[0]), cast<i32>(pixel.outer)};
  for (usize axis = 1; axis < pixel.at.size(); ++axis) indices.push_back(cast<i32>(pixel.at[axis]));
  indices.push_back(cast<i32>(channel));
  return {indices, {}};
}

Point first_of_box(const Box& box, const Geometry& geometry, const Val<u32>& number) {
  const Point counted = geometry.position(number);
  Point first{counted.outer * box.images, {}};
  for (usize axis = 0; axis < geometry.rank(); ++axis) first.at.push_back(counted.at[axis] * box.sides.at(axis));
  return first;
}

/// The position of one of a box's pixels.
Point pixel_of(const Box& box, const Point& first, const Val<u32>& pixel) {
  Point point{first.outer + pixel / (box.sides[1] * box.sides[2]) % box.images, {first.at[0] + pixel / box.line()}};
  if (first.at.size() > 1) point.at.push_back(first.at[1] + pixel / box.sides[2] % box.sides[1]);
  if (first.at.size() > 2) point.at.push_back(first.at[2] + pixel % box.sides[2]);
  return point;
}

/// Where a box's patch starts in `x`. `tap` is the first of those that share it.
Point patch_of(const Box& box, const Geometry& geometry, const Point& first, std::span<const Val<u32>> tap) {
  Point patch{first.outer, {geometry.source(0, first.at[0], tap[0] + (box.dilation < 0 ? box.taps - 1 : 0))}};
  for (usize axis = 1; axis < geometry.rank(); ++axis)
    patch.at.push_back(geometry.source(axis, first.at[axis], tap[axis]));
  return patch;
}

struct Tile {
  Point first;
  Val<u32> filter;
  Val<u32> channel;  ///< The first of the filters' group.
};

/// Finishes a team's sums, and stores them a part at a time.
class Exits {
 public:
  Exits(const Plan& plan, const Geometry& geometry, const Finisher& output, const std::vector<AnyView>& targets)
      : plan_(plan), geometry_(geometry), output_(output) {
    for (const AnyView& view : targets) {
      writers_.push_back(view.dtype() == DType::f16    ? make_writer<f16>(view)
                         : view.dtype() == DType::bf16 ? make_writer<bf16>(view)
                                                       : make_writer<f32>(view));
    }
  }

  void write(const Tile& tile, const RegisterTile<f32>& sums) const {
    for (u32 top = 0; top < sums.rows(); top += block) {
      for (u32 left = 0; left < sums.columns(); left += plan_.part_columns) write_part(tile, sums, top, left);
    }
  }

 private:
  /// The value for each of the part's elements that a unit holds, by its row and column from the unit's first.
  using Values = std::map<std::array<u32, 2>, AnyVal>;
  using Writer = std::function<void(const detail::Indices& corner, const Values&)>;

  template <class T>
  Writer make_writer(const AnyView& view) const {
    const u32 columns = plan_.part_columns;
    const bool is_turned = plan_.has_filter_rows;
    const SharedTiles<T> tiles(2, is_turned ? columns : block, is_turned ? block : columns);
    // Neighbouring pixels of a box make a smaller box, because all sides are powers of two.
    std::vector<u32> sides = view_sides(plan_.box, plan_.rank, plan_.box.sides[0]);
    u32 pixels = is_turned ? columns : block;
    for (usize axis = sides.size(); axis-- > 0; pixels /= sides[axis]) sides[axis] = std::min(sides[axis], pixels);
    return [=](const detail::Indices& corner, const Values& values) {
      RegisterTile<T> held(block, columns);
      for (u32 i = 0; i < held.held_count(); ++i) held.set_held(i, values.at(held.held_offset(i)).template to<T>());
      const SharedTile<T> staged = tiles[TEAM_POS];
      held.store(is_turned ? staged.transposed() : staged);
      View<T> out = view.as<T>();
      staged.store_box(out, corner, sides);
    };
  }

  /// For the sums in this row of the tile, from this column on.
  Fragment fragment_at(const Tile& tile, const Val<u32>& row, const Val<u32>& column) const {
    // With the filters as rows, nothing that the epilogue reads depends on the pixel.
    if (plan_.has_filter_rows) return {0, 0, tile.filter + row, 1};
    const AnyView& out = output_.views()[0];
    const Point pixel = pixel_of(plan_.box, tile.first, row);
    Var<bool> exists = pixel.outer < out.shape(0);
    for (usize axis = 0; axis < plan_.rank; ++axis) exists = exists & (pixel.at[axis] < geometry_.targets(axis));
    return {select(exists, pixel.outer, 0), select(exists, cast<usize>(geometry_.target(pixel.at)), out.shape(1)),
            tile.filter + column, out.shape(1)};
  }

  void write_part(const Tile& tile, const RegisterTile<f32>& sums, u32 top, u32 left) const {
    const std::array origin = sums.held_origin();
    std::vector<Values> values(writers_.size());
    for (const u32 down : {0U, 8U}) {
      Fragment fragment = fragment_at(tile, origin[0] + top + down, origin[1] + left);
      std::vector<u32> columns;
      for (u32 i = 0; i < sums.held_count(); ++i) {
        const auto [row, column] = sums.held_offset(i);
        if (row != top + down || column - left >= plan_.part_columns) continue;
        columns.push_back(column - left);
        fragment.offsets.push_back({0, plan_.has_filter_rows ? 0 : column - left});
        fragment.sums.emplace_back(sums.held(i));
      }
      const std::vector<std::vector<AnyVal>> finished = output_.finish(fragment);
      for (usize output = 0; output < writers_.size(); ++output) {
        for (usize i = 0; i < columns.size(); ++i)
          values[output].emplace(std::array{down, columns[i]}, finished[output][i]);
      }
    }
    const Point first = pixel_of(plan_.box, tile.first, plan_.has_filter_rows ? left : top);
    const detail::Indices corner = corner_of(first, tile.filter + (plan_.has_filter_rows ? top : left));
    for (usize output = 0; output < writers_.size(); ++output) writers_[output](corner, values[output]);
  }

  const Plan& plan_;
  const Geometry& geometry_;
  const Finisher& output_;
  std::vector<Writer> writers_;
};

/// The stages of both factors of a convolution.
template <class T>
class Factors {
 public:
  Factors(const Plan& plan, const AnyView& weight, const std::vector<AnyView>& sources)
      : plan_(plan),
        weight_(weight),
        sources_(sources),
        patches_(plan.patch_stages, plan.box.patch_pixels(), block),
        weights_(plan.weight_stages, plan.has_filters_last ? block : plan.filters,
                 plan.has_filters_last ? plan.filters : block) {}

  void load_patch(const ProducerStage& stage, const Point& patch, const Val<u32>& channel) const {
    Point within{patch.outer, {}};
    Var<u32> which = 0;
    for (usize axis = 0; axis < plan_.rank; ++axis) {
      const auto stride = static_cast<i32>(plan_.strides.at(axis));
      const Val<i32> index = cast<i32>(patch.at[axis]);
      const Val<i32> remainder = (index % stride + stride) % stride;
      within.at.push_back(cast<u32>((index - remainder) / stride));
      which = which * plan_.strides.at(axis) + cast<u32>(remainder);
    }
    for (u32 i = 0; i < sources_.size(); ++i) {
      if_(which == i, [&] {
        stage.load_box(patches_[stage], sources_[i].as<T>(), corner_of(within, channel),
                       view_sides(plan_.box, plan_.rank, plan_.box.patch_height()));
      });
    }
  }

  void load_weight(const ProducerStage& stage, std::span<const Val<u32>> tap, u32 further, const Val<u32>& filter,
                   const Val<u32>& channel) const {
    const bool is_last = plan_.has_filters_last;
    stage.load_together(
        weights_[stage], weight_.as<T>(),
        join_indices({tap[0] + further}, tap.subspan(1), {is_last ? channel : filter, is_last ? filter : channel}));
  }

  void start_product(RegisterTile<f32>& sums, const Val<u32>& patch, u32 tap, const Val<u32>& weight, bool adds) const {
    const Box& box = plan_.box;
    const u32 down = (box.dilation < 0 ? box.taps - 1 - tap : tap) * static_cast<u32>(std::abs(box.dilation));
    const SharedTile<T> pixels = patches_[patch].row_window(down * box.line(), box.pixels());
    const SharedTile<T> filters = plan_.has_filters_last ? weights_[weight].transposed() : weights_[weight];
    plan_.has_filter_rows ? sums.start_product(filters, pixels.transposed(), adds)
                          : sums.start_product(pixels, filters.transposed(), adds);
  }

 private:
  const Plan& plan_;
  AnyView weight_;
  const std::vector<AnyView>& sources_;
  SharedTiles<T> patches_;
  SharedTiles<T> weights_;
};

template <class T>
void convolution_with(Parameters& parameters, const Plan& plan, const Finish& finish) {
  const AnyView weight = parameters.input(plan.dtype, "weight");
  std::vector<AnyView> sources;
  while (sources.size() < usize{plan.strides[0]} * plan.strides[1] * plan.strides[2])
    sources.push_back(parameters.input(plan.dtype, "x"));
  std::vector<AnyView> targets;
  for (const DeviceTensor& out : finish.outputs) targets.push_back(parameters.output(out.dtype(), "targets"));
  const Finisher output(parameters, finish);
  const Geometry geometry(parameters, plan.rank);
  const Divisor across(parameters, "across");
  const Divisor group_tiles(parameters, "group_tiles");
  const Val<u32> channels = parameters.value<u32>("channels");
  const Val<u32> tiles = parameters.value<u32>("tiles");
  const Val<u32> steps = parameters.value<u32>("steps");
  const Val<u32> weight_stays = parameters.value<u32>("weight_stays");

  const Box& box = plan.box;
  const Factors<T> factors(plan, weight, sources);
  const Exits exits(plan, geometry, output, targets);
  Pipeline patches(plan.patch_stages, 2, 1);
  const Ring weights = patches.add_ring(plan.weight_stages, 1);
  follow_previous_launch();

  const auto for_each_tile = [&](const std::function<void(const Tile&)>& body) {
    for_(cast<u32>(CLUSTER_POS), tiles, cast<u32>(CLUSTER_COUNT), [&](const Val<u32>& index) {
      const auto [below, right] = across.divide(index);
      body({first_of_box(box, geometry, below * plan.cluster + GROUP_POS_CLUSTER), right * plan.filters,
            group_tiles.divide(right)[0] * channels});
    });
  };

  Var<bool> loads_weights = true;
  const auto load = [&](const Tile& tile) {
    for_(0, steps, [&](const Val<u32>& step) {
      const Point tap = geometry.tap(step);
      const Val<u32> channel = tap.outer * block;
      patches.produce([&](const ProducerStage& stage) {
        factors.load_patch(stage, patch_of(box, geometry, tile.first, tap.at), tile.channel + channel);
      });
      for (u32 further = 0; further < box.taps; ++further) {
        weights.produce([&](const ProducerStage& stage) {
          if_(loads_weights, [&] { factors.load_weight(stage, tap.at, further, tile.filter, channel); });
        });
      }
    });
    loads_weights = weight_stays == 0;
  };

  // Each product starts before the last has ended, so the stages of that one are freed late.
  const auto multiply = [&](const Tile& tile, const Turns& turns) {
    RegisterTile<f32> sums(plan.has_filter_rows ? plan.filters : box.pixels(),
                           plan.has_filter_rows ? box.pixels() : plan.filters);
    Var<u32> held_patch;
    Var<u32> held_weight;
    const auto take_step = [&](bool is_first) {
      const Val<u32> patch = patches.acquire();
      for (u32 tap = 0; tap < box.taps; ++tap) {
        const Val<u32> stage = weights.acquire();
        const bool adds = !is_first || tap != 0;
        factors.start_product(sums, patch, tap, stage, adds);
        if (adds) {
          wait_products(1);
          weights.release(held_weight);
          if (tap == 0) patches.release(held_patch);
        }
        held_weight = stage;
      }
      held_patch = patch;
    };
    turns.take();
    take_step(true);
    for_(1, steps, [&] { take_step(false); });
    turns.pass();
    wait_products();
    weights.release(held_weight);
    patches.release(held_patch);
    exits.write(tile, sums);
  };

  patches.run([&] { for_each_tile(load); }, [&] {
    const Turns turns(2);
    Var<u32> owner = 0;
    for_each_tile([&](const Tile& tile) {
      if_(owner == TEAM_POS, [&] { multiply(tile, turns); }).else_([&] {
        patches.skip(steps);
        weights.skip(steps * box.taps);
      });
      owner ^= 1;
    });
  });
}

/// The rows of a team's sums are a block of filters. Its columns are a block of channels for each tap that shares a
/// patch.
template <class T>
void weight_parts_with(Parameters& parameters, const WeightPlan& plan) {
  const View<T> x = parameters.input(plan.dtype, "x").as<T>();
  const View<T> given = parameters.input(plan.dtype, "output_gradient").as<T>();
  View<f32> parts = parameters.output(DType::f32, "parts").as<f32>();  // [parts, taps..., filters, channels]
  const Geometry geometry(parameters, plan.rank);
  const Divisor across(parameters, "across");
  const Divisor down(parameters, "down");
  const Divisor group_tiles(parameters, "group_tiles");
  const Val<u32> boxes = parameters.value<u32>("boxes");
  const Val<u32> part_boxes = parameters.value<u32>("part_boxes");

  const Box& box = plan.box;
  const std::array column = across.divide(cast<u32>(GROUP_POS));
  const std::array row = down.divide(column[0]);
  const Val<u32>& part = row[0];
  const Val<u32> filter = row[1] * block;
  const Val<u32> channel = group_tiles.divide(row[1])[0] * cast<u32>(parts.shape(plan.rank + 2));
  const auto tap_of = [&](const Val<u32>& team) { return geometry.tap(column[1] * plan.teams + team); };
  const Val<u32> end = min((part + 1) * part_boxes, boxes);
  const SharedTiles<T> gradients(plan.stages, box.pixels(), block);
  const SharedTiles<T> patches(plan.stages * plan.teams, box.patch_pixels(), block);
  Pipeline pipeline(plan.stages, plan.teams);
  follow_previous_launch();

  pipeline.run([&] {
    for_(part * part_boxes, end, [&](const Val<u32>& number) {
      const Point first = first_of_box(box, geometry, number);
      pipeline.produce([&](const ProducerStage& stage) {
        stage.load_box(gradients[stage], given, corner_of(first, filter), view_sides(box, plan.rank, box.sides[0]));
        for (u32 team = 0; team < plan.teams; ++team) {
          const Point tap = tap_of(team);
          stage.load_box(patches[stage * plan.teams + team], x,
                         corner_of(patch_of(box, geometry, first, tap.at), channel + tap.outer * block),
                         view_sides(box, plan.rank, box.patch_height()));
        }
      });
    });
  }, [&] {
    const Val<u32> team = min(TEAM_POS, plan.teams - 1U);
    RegisterTile<f32> sums(block, box.taps * block);
    for_(part * part_boxes, end, [&] {
      pipeline.consume([&](const Val<u32>& stage) {
        const u32 step = static_cast<u32>(box.dilation) * box.line();
        sums.add_product(gradients[stage].transposed(),
                         patches[stage * plan.teams + team].row_windows(box.taps, box.pixels(), step));
      });
    });
    const Point tap = tap_of(team);
    for (u32 further = 0; further < box.taps; ++further) {
      sums.column_block(further, block)
          .store(parts, join_indices({part, further}, std::span(tap.at).subspan(1), {filter, tap.outer * block}));
    }
  });
}

}  // namespace

void trace_convolution(Parameters& parameters, const Plan& plan, const Finish& finish) {
  (plan.dtype == DType::f16 ? convolution_with<f16> : convolution_with<bf16>)(parameters, plan, finish);
}

void trace_weight_parts(Parameters& parameters, const WeightPlan& plan) {
  (plan.dtype == DType::f16 ? weight_parts_with<f16> : weight_parts_with<bf16>)(parameters, plan);
}

}  // namespace ruda::dnn::conv::by_wgmma
