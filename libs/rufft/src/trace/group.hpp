#pragma once

#include "plan/tile.hpp"
#include "trace/butterfly.hpp"
#include "trace/lines.hpp"

// A pass's side of shared memory: which unit takes which points of a tile, stage by stage.
#pragma GCC visibility push(hidden)
namespace ruda::fft {

/// A line of the tile, and a position in it.
struct Seat {
  Val<u32> line;
  Val<u32> position;
};

/// The work of one group.
template <class T>
class Group {
 public:
  /// It takes the lines from `first` on, but none from `end` on. It may have more `units` than the tile needs.
  Group(const Pass& pass, const Tile& tile, const Lines<T>& lines, Array<T>& shared, u32 units, const Val<u64>& first,
        const Val<u64>& end)
      : pass_(pass),
        tile_(tile),
        lines_(lines),
        shared_(shared),
        units_(units),
        first_(first),
        present_(cast<u32>(min(end - first, tile.lines))) {}

  void trace() {
    if (tile_.stages_input) copy_in();
    const std::vector<Stage> stages = tile_.stages(pass_);
    for (usize i = 0; i < stages.size(); ++i) {
      if (i != 0 || tile_.stages_input) sync_group();
      transform(stages[i], i == 0, i + 1 == stages.size());
    }
    if (writes_directly()) return;
    sync_group();
    pass_.writing == Writing::untangled ? untangle() : copy_out();
  }

 private:
  bool writes_directly() const { return !tile_.stages_output && pass_.writing != Writing::untangled; }

  Seat own_seat(bool is_across) const {
    if (!is_across) return {UNIT_POS / tile_.units_per_line, UNIT_POS % tile_.units_per_line};
    return {select(UNIT_POS < tile_.units(), UNIT_POS % tile_.lines, tile_.lines), UNIT_POS / tile_.lines};
  }

  Line line_of(const Seat& seat) const { return lines_.find(first_ + seat.line); }

  Val<u32> place(const Seat& seat, std::span<const Digit> digits) const {
    return seat.line * tile_.line_stride + place_of<Val<u32>>(seat.position, digits);
  }

  void transform(const Stage& stage, bool is_first, bool is_last) {
    const u32 butterflies = pass_.length / stage.digit.radix;
    const Seat own = own_seat(stage.is_across);
    if_(own.line < present_, [&] {
      const Line line = line_of(own);
      for (u32 done = 0; done < butterflies; done += tile_.units_per_line) {
        const auto one = [&] { combine(stage, line, {own.line, own.position + done}, is_first, is_last); };
        if (done + tile_.units_per_line <= butterflies) {
          one();
        } else {
          if_(own.position < butterflies - done, one);
        }
      }
    });
  }

  /// One butterfly, whose number is the seat's position.
  void combine(const Stage& stage, const Line& line, const Seat& seat, bool is_first, bool is_last) {
    const auto [radix, stride] = stage.digit;
    const Run run{seat.position, pass_.length / radix};
    const Val<u32> start = place(seat, stage.others);

    Points<T> points;
    if (is_first && !tile_.stages_input) points = lines_.read(line, run, radix);
    for (auto m = static_cast<u32>(points.size()); m < radix; ++m)
      points.push_back(load_point(shared_, start + m * stride));

    points = butterfly(points);
    if (stage.convolves) points = butterfly(lines_.filtered(line, run, points));
    if (stage.remaining > 1) {
      const Turn turn = Turn::one_over(stage.remaining * radix);
      points = twiddled(points, {}, phase_of<T>(seat.position % stage.remaining, turn.high, turn.low));
    }
    if (is_last) points = lines_.finished(line, run, points);

    if (is_last && writes_directly()) return lines_.write(line, run, points);
    for (u32 m = 0; m < points.size(); ++m) store_point(shared_, start + m * stride, points[m]);
  }

  /// Numbers for `count` positions of every line, such that neighbouring units run on from one line into the next.
  /// Those of the last round may lie past the tile.
  std::vector<Val<u32>> running_numbers(u32 count) const {
    std::vector<Val<u32>> numbers;
    for (u32 done = 0; done < tile_.lines * count; done += units_) numbers.emplace_back(UNIT_POS + done);
    return numbers;
  }

  static Seat seat_of(const Val<u32>& number, u32 count) { return {number / count, number % count}; }

  void copy_in() {
    const std::vector<Val<u32>> numbers = running_numbers(pass_.length);
    // With no branch around them, all loads are in flight together.
    Points<T> points;
    for (const Val<u32>& number : numbers) {
      const Val<u32> inside = min(number, present_ * pass_.length - 1);
      const Seat seat = pass_.in.is_gapless ? Seat{0, inside} : seat_of(inside, pass_.length);
      points.push_back(lines_.read(line_of(seat), {seat.position, 1}, 1)[0]);
    }
    for (usize i = 0; i < numbers.size(); ++i) {
      if_(numbers[i] < tile_.lines * pass_.length,
          [&] { store_point(shared_, place(seat_of(numbers[i], pass_.length), tile_.input_digits()), points[i]); });
    }
  }

  Point<T> result_at(const Seat& seat) const { return load_point(shared_, place(seat, tile_.output_digits(pass_))); }

  void copy_out() {
    const u32 count = pass_.writing == Writing::cropped ? (pass_.length + 1) / 2 : pass_.length;
    for (const Val<u32>& number : running_numbers(count)) {
      const Seat from = seat_of(number, count);
      const Seat to = pass_.out.is_gapless ? Seat{0, number} : from;
      if_(number < present_ * count, [&] { lines_.write(line_of(to), {to.position, 1}, {result_at(from)}); });
    }
  }

  void untangle() {
    const u32 most_pairs = (pass_.convolves ? (pass_.length + 1) / 2 : pass_.length) / 2 + 1;
    const Val<u32> points = cast<u32>(lines_.points);
    const auto write_pair = [&](const Line& line, const Seat& seat) {
      if_((seat.line < present_) & (2 * seat.position <= points), [&] {
        const Seat far{seat.line, select(seat.position == 0, 0, points - seat.position)};
        lines_.write_untangled(line.out, seat.position, result_at(seat), result_at(far));
      });
    };
    if (tile_.stages_output) {
      for (const Val<u32>& number : running_numbers(most_pairs)) {
        const Seat seat = seat_of(number, most_pairs);
        write_pair(line_of(seat), seat);
      }
      return;
    }
    const Seat own = own_seat(pass_.out.is_across);
    const Line line = line_of(own);
    for (u32 done = 0; done < most_pairs; done += tile_.units_per_line)
      write_pair(line, {own.line, own.position + done});
  }

  const Pass& pass_;
  const Tile& tile_;
  const Lines<T>& lines_;
  Array<T>& shared_;
  u32 units_;
  const Val<u64> first_;
  const Val<u32> present_;
};

}  // namespace ruda::fft
#pragma GCC visibility pop
