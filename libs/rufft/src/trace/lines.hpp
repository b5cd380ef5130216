#pragma once

#include "pass.hpp"
#include "trace/roots.hpp"

BOOST_HANA_ADAPT_STRUCT(ruda::fft::Turn, high, low);
BOOST_HANA_ADAPT_STRUCT(ruda::fft::Side, offset, step, unit, gap, count, imaginary_count, strides);
BOOST_HANA_ADAPT_STRUCT(ruda::fft::Geometry, in, out, lines, extents, weights, point_weight, points, twiddle, tangle,
                        sign, real_scale, imaginary_scale);

// A pass's side of global memory: where its lines are, and all that happens to points on their way in and out.
#pragma GCC visibility push(hidden)
namespace ruda::fft {

struct Line {
  Val<i64> in;
  Val<i64> out;
  Val<u64> index;
};

/// The positions `first`, `first + span` and so on.
struct Run {
  Val<u32> first;
  u32 span;
};

template <class T>
class Lines {
 public:
  Lines(const Pass& pass, const Val<Geometry>& geometry, const Array<T>& in, Array<T>& out, const Array<T>& filter,
        const Array<T>& chirp)
      : count(geometry[&Geometry::lines]),
        points(pass.is_whole && !pass.convolves ? Val<u64>(pass.length) : geometry[&Geometry::points]),
        pass_(pass),
        geometry_(geometry),
        from_(geometry[&Geometry::in]),
        to_(geometry[&Geometry::out]),
        in_(in),
        out_(out),
        filter_(filter),
        chirp_(chirp) {}

  Line find(const Val<u64>& number) const {
    Var<u64> rest = number;
    Var<i64> in = from_[&Side::offset];
    Var<i64> out = to_[&Side::offset];
    Var<u64> index = 0;
    for (u32 axis = 0; axis < pass_.axes; ++axis) {
      const Val<u64> extent = geometry_[&Geometry::extents][axis];
      const Val<u64> outer = axis + 1 == pass_.axes ? Val<u64>(0) : rest / extent;
      const Val<u64> coordinate = rest - outer * extent;
      in += cast<i64>(coordinate) * from_[&Side::strides][axis];
      out += cast<i64>(coordinate) * to_[&Side::strides][axis];
      if (!pass_.is_whole) index += coordinate * geometry_[&Geometry::weights][axis];
      rest = outer;
    }
    return {in, out, index};
  }

  /// `size` points, ready to be transformed.
  Points<T> read(const Line& line, const Run& run, u32 size) const {
    Points<T> direct;
    Points<T> opposite;
    for (u32 m = 0; m < size && !(pass_.chirps_input && is_in_second_half(run, m)); ++m) {
      const Val<i64> place = place_of(line.in, from_, pass_.in, run, m);
      const Val<u64> index = index_of(line, run, m);
      const auto stored = [&](const Val<u64>& wanted) {
        const Point<T> point = fetch(place, index, wanted);
        // A real signal's spectrum is real at both ends, whatever is stored there.
        if (m != 0 || pass_.reading == Reading::plain) return point;
        return Point<T>{point.re, select(index == 0, T{0}, point.im)};
      };
      if (pass_.reading == Reading::mirrored) {
        const Val<bool> is_stored = 2 * index < points;
        const Point<T> point = stored(select(is_stored, index, points - index));
        direct.push_back({point.re, select(is_stored, point.im, -point.im)});
      } else {
        direct.push_back(stored(index));
      }
      if (pass_.is_folded && m == 0) {
        const Point<T> point = fetch(place, index, select(index == 0, 0, points - index)).conjugate();
        opposite.push_back({select(index == 0, point.im, point.re), select(index == 0, T{0}, point.im)});
      } else if (pass_.reading == Reading::tangled) {
        opposite.push_back(stored(points - index).conjugate());
      }
    }
    if (pass_.reading == Reading::tangled) direct = tangled(line, run, direct, opposite);
    if (pass_.chirps_input) direct = chirped(line, run, direct);
    while (direct.size() < size) direct.push_back(Point<T>::zero());
    if (!pass_.is_twiddled) return direct;
    const Val<Turn> turn = geometry_[&Geometry::twiddle];
    return twiddled(direct, phase(line.index * run.first, turn), phase(line.index * run.span, turn));
  }

  /// Multiplies a spectrum by the filter, and conjugates it so that a second forward transform undoes the first.
  Points<T> filtered(const Line& line, const Run& run, const Points<T>& spectrum) const {
    Points<T> result;
    for (u32 m = 0; m < spectrum.size(); ++m)
      result.push_back((spectrum[m] * load_point(filter_, index_in_convolution(line, run, m))).conjugate());
    return result;
  }

  /// What is left to do to the results of the last stage. Those that are not kept may be left out.
  Points<T> finished(const Line& line, const Run& run, const Points<T>& results) const {
    const bool keeps_half = pass_.chirps_output || pass_.writing == Writing::cropped;
    Points<T> kept;
    for (u32 m = 0; m < results.size() && !(keeps_half && is_in_second_half(run, m)); ++m)
      kept.push_back(pass_.chirps_output ? results[m].conjugate() : results[m]);
    return pass_.chirps_output ? chirped(line, run, kept) : kept;
  }

  void write(const Line& line, const Run& run, const Points<T>& results) const {
    for (u32 m = 0; m < results.size(); ++m) {
      const auto put = [&] { store(place_of(line.out, to_, pass_.out, run, m), results[m]); };
      if (pass_.writing == Writing::cropped) {
        if_(index_of(line, run, m) < to_[&Side::count], put);
      } else {
        put();
      }
    }
  }

  /// Writes the elements `k` and `n - k` of the spectrum of `2 n` reals, from those of the spectrum of their pairs.
  /// `start` is the place of element zero. The scales include the half that this needs.
  void write_untangled(const Val<i64>& start, const Val<u64>& k, const Point<T>& near, const Point<T>& far) const {
    const Val<i64> unit = pass_.is_whole && pass_.out.is_dense ? Val<i64>(1) : to_[&Side::unit];
    const Point<T> even = near + far.conjugate();
    const Point<T> odd = ((near - far.conjugate()) * root<T>(phase(k, geometry_[&Geometry::tangle]))).times_minus_i();
    store(start + cast<i64>(k) * unit, even + odd);
    store(start + cast<i64>(points - k) * unit, (even - odd).conjugate());
  }

  const Val<u64> count;
  const Val<u64> points;

 private:
  static Val<u64> phase(const Val<u64>& k, const Val<Turn>& turn) {
    return phase_of<T>(k, turn[&Turn::high], turn[&Turn::low]);
  }

  static Val<i64> place_of(const Val<i64>& start, const Val<Side>& side, const Access& access, const Run& run, u32 m) {
    const Val<i64> step = access.is_dense ? Val<i64>(1) : side[&Side::step];
    return start + cast<i64>(run.first) * step + step * (m * run.span);
  }

  Val<u64> weight() const { return pass_.is_whole ? Val<u64>(1) : geometry_[&Geometry::point_weight]; }

  Val<u64> index_of(const Line& line, const Run& run, u32 m) const {
    return line.index + cast<u64>(run.first) * weight() + weight() * (m * run.span);
  }

  Val<u64> index_in_convolution(const Line& line, const Run& run, u32 m) const {
    return pass_.chirps_input && pass_.chirps_output ? cast<u64>(run.first) + m * run.span : index_of(line, run, m);
  }

  bool is_in_second_half(const Run& run, u32 m) const { return 2 * m * run.span >= pass_.length; }

  /// The stored element `wanted`, given the place of another.
  Point<T> fetch(const Val<i64>& place, const Val<u64>& index, const Val<u64>& wanted) const {
    const Val<bool> is_present = pass_.is_padded ? wanted < from_[&Side::count] : Val<bool>(true);
    const Val<i64> unit = pass_.is_whole && pass_.in.is_dense ? Val<i64>(1) : from_[&Side::unit];
    // Reading element zero in place of an absent one needs no branch, so all loads are in flight together.
    const Val<i64> at = place + cast<i64>(select(is_present, wanted, 0) - index) * unit;
    const Val<T> sign = pass_.is_twiddled ? Val<T>(1) : cast<T>(geometry_[&Geometry::sign]);
    if (pass_.in.storage == Storage::paired) {
      const Point<T> point = load_point(in_, at);
      return Point<T>{point.re, point.im * sign}.or_zero_unless(is_present);
    }
    const Val<T> re = select(is_present, in_[at], T{0});
    if (pass_.in.storage == Storage::real) return {re, T{0}};
    const Val<bool> has_both = pass_.is_padded ? wanted < from_[&Side::imaginary_count] : Val<bool>(true);
    return {re, select(has_both, in_[at + select(has_both, from_[&Side::gap], 0)] * sign, T{0})};
  }

  void store(const Val<i64>& at, const Point<T>& result) const {
    const Point<T> point{result.re * cast<T>(geometry_[&Geometry::real_scale]),
                         result.im * cast<T>(geometry_[&Geometry::imaginary_scale])};
    if (pass_.out.storage == Storage::paired) return store_point(out_, at, point);
    out_[at] = point.re;
    if (pass_.out.storage == Storage::split) out_[at + to_[&Side::gap]] = point.im;
  }

  /// The inverse of `write_untangled`, for a conjugated spectrum.
  Points<T> tangled(const Line& line, const Run& run, const Points<T>& direct, const Points<T>& opposite) const {
    Points<T> odd;
    for (usize m = 0; m < direct.size(); ++m) odd.push_back((direct[m] - opposite[m]).times_minus_i());
    const Val<Turn> turn = geometry_[&Geometry::tangle];
    odd = twiddled(odd, phase(index_of(line, run, 0), turn), phase(weight() * run.span, turn));
    Points<T> result;
    for (usize m = 0; m < direct.size(); ++m) result.push_back(direct[m] + opposite[m] + odd[m]);
    return result;
  }

  Points<T> chirped(const Line& line, const Run& run, const Points<T>& values) const {
    Points<T> result;
    for (u32 m = 0; m < values.size(); ++m) {
      const Val<u64> index = index_in_convolution(line, run, m);
      const Val<bool> is_inside = index < chirp_.len() / 2;
      result.push_back((values[m] * load_point(chirp_, select(is_inside, index, 0))).or_zero_unless(is_inside));
    }
    return result;
  }

  const Pass& pass_;
  const Val<Geometry>& geometry_;
  const Val<Side> from_;
  const Val<Side> to_;
  const Array<T>& in_;
  Array<T>& out_;
  const Array<T>& filter_;
  const Array<T>& chirp_;
};

}  // namespace ruda::fft
#pragma GCC visibility pop
