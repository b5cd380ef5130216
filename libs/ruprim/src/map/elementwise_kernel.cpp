#include <ruda/dsl/control.hpp>
#include <ruda/dsl/position.hpp>

#include "map/elementwise.hpp"
#include "walk/operands.hpp"

namespace ruda::prim::walk {
namespace {

std::vector<Items> results_of(const Code& code, const Operands& operands, const std::vector<Items>& lanes) {
  std::vector<Items> results;
  results.reserve(lanes.size());
  for (const Items& inputs : lanes) results.push_back(code.trace(inputs, operands.tables()));
  return results;
}

void trace_flat(Parameters& parameters, const MapKernel& kernel, const Code& code) {
  const Operands operands(parameters, kernel.signature);
  const Unravel unravel(parameters, kernel.signature.rank);
  const Number run_count(parameters, "runs");
  const Number tail(parameters, "tail");
  follow_previous_launch();

  const DType type = operands.index_type();
  const u32 lanes = operands.access(0).lanes;
  const AnyVal count = run_count.as(type);
  const AnyVal first = AnyVal(GROUP_POS).to(type) * (units * kernel.runs) + AnyVal(UNIT_POS).to(type);
  if_(first < count, [&] {
    // Past the end, a unit does its first run again. With no branch, all of its loads are in flight together.
    std::vector<Point> points;
    std::vector<std::vector<Items>> inputs;
    for (u32 run = 0; run < kernel.runs; ++run) {
      const AnyVal index = first + run * units;
      points.push_back(unravel(run == 0 ? first : select(index < count, index, first)));
      inputs.push_back(operands.read_all(Role::input, points.back(), lanes));
    }
    std::vector<std::vector<Items>> results;
    for (u32 run = 0; run < kernel.runs; ++run) {
      const auto compute = [&] { results.push_back(results_of(code, operands, inputs[run])); };
      operands.with(Role::output).empty() ? void(if_(first + run * units < count, compute)) : compute();
    }
    for (u32 run = 0; run < kernel.runs; ++run) operands.write_all(points[run], results[run]);
  });

  if (lanes == 1 || kernel.signature.rank > 1) return;
  if_(first < tail.as(type), [&] {
    const Point point{count};
    operands.write_all(point, results_of(code, operands, operands.read_all(Role::input, point, lanes, first)), first);
  });
}

class Tiles {
 public:
  Tiles(Parameters& parameters, const MapKernel& kernel)
      : kernel_(kernel),
        operands_(parameters, kernel.signature),
        unravel_(parameters, kernel.signature.rank),
        rows_(parameters, "rows"),
        columns_(parameters, "columns"),
        type_(operands_.index_type()),
        last_(kernel.signature.rank - 1),
        corner_(unravel_(AnyVal(GROUP_POS).to(type_))) {}

  /// Past the edges, units read the last element again, so that no branch parts their loads.
  void load() {
    for (const usize operand : operands_.with(Role::input)) {
      const Access& access = operands_.access(operand);
      if (access.axis == last_) continue;
      const usize size = kernel_.tile_columns * pitch(access);
      const AnyArray& tile = tiles_.emplace(operand, AnyArray::shared(access.type, size, "tile")).first->second;
      const u32 runs_down = kernel_.tile_rows / access.lanes;
      for (u32 first = 0; first < runs_down * kernel_.tile_columns; first += units) {
        const Val<u32> run = (UNIT_POS + first) % runs_down;
        const Val<u32> column = (UNIT_POS + first) / runs_down;
        Point point = corner_;
        point[last_ - 1] = min(place(last_ - 1, runs_down, run), rows_.as(type_) / access.lanes - 1);
        point[last_] = min(place(last_, kernel_.tile_columns, column), columns_.as(type_) - 1);
        loaded_.push_back({&tile, column * pitch(access) + run * access.lanes, operands_.read(operand, point)});
      }
    }
    for (const auto& [tile, slot, items] : loaded_) {
      for (u32 lane = 0; lane < items.size(); ++lane) tile->store(slot + lane, items[lane]);
    }
    sync_group();
  }

  void compute(const Code& code) const {
    const u32 lanes = operands_.access(operands_.with(Role::output)[0]).lanes;
    const u32 runs_across = kernel_.tile_columns / lanes;
    for_<u32>(0, runs_across * kernel_.tile_rows, units, [&](const Val<u32>& first) {
      const Val<u32> run = (UNIT_POS + first) % runs_across;
      const Val<u32> row = (UNIT_POS + first) / runs_across;
      Point point = corner_;
      point[last_ - 1] = place(last_ - 1, kernel_.tile_rows, row);
      point[last_] = place(last_, runs_across, run);
      if_((point[last_ - 1] < rows_.as(type_)) & (point[last_] < columns_.as(type_) / lanes), [&] {
        std::vector<Items> inputs(lanes);
        for (const usize operand : operands_.with(Role::input)) {
          const auto tile = tiles_.find(operand);
          Items items = tile == tiles_.end() ? operands_.read(operand, point) : Items{};
          for (auto lane = static_cast<u32>(items.size()); lane < lanes; ++lane)
            items.push_back(tile->second.load((run * lanes + lane) * pitch(operands_.access(operand)) + row));
          for (u32 lane = 0; lane < lanes; ++lane) inputs[lane].push_back(items[lane]);
        }
        operands_.write_all(point, results_of(code, operands_, inputs));
      });
    });
  }

 private:
  struct Loaded {
    const AnyArray* tile;
    Val<u32> slot;
    Items items;
  };

  /// A bank more than a column, so that a row too is spread over the banks.
  u32 pitch(const Access& access) const {
    return kernel_.tile_rows + static_cast<u32>(divide_up(4, access.type.size()));
  }

  AnyVal place(usize axis, u32 per_tile, const Val<u32>& within) const {
    return corner_[axis] * per_tile + AnyVal(within).to(type_);
  }

  const MapKernel& kernel_;
  Operands operands_;
  Unravel unravel_;
  Number rows_;
  Number columns_;
  DType type_;
  usize last_;
  Point corner_;
  std::map<usize, AnyArray> tiles_;
  std::vector<Loaded> loaded_;
};

}  // namespace

Code identity_code(std::string_view name) {
  return {name, {}, [](const Items& inputs, const std::vector<AnyArray>&) { return inputs; }};
}

Program trace_map(const MapKernel& kernel, const Code& code) {
  const std::string name = format("prim.{}{}", kernel.name, kernel.tile_rows != 0 ? "_tiled" : "");
  return trace_program(name, {.max_units = units}, [&](Parameters& parameters) {
    if (kernel.tile_rows == 0) return trace_flat(parameters, kernel, code);
    Tiles tiles(parameters, kernel);
    follow_previous_launch();
    tiles.load();
    tiles.compute(code);
  });
}

}  // namespace ruda::prim::walk
