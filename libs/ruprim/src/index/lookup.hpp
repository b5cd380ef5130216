#pragma once

#include <ruda/ruprim/arrange.hpp>

#include "map/elementwise.hpp"

// A gather, a scatter and a padding are all maps in which each point finds an element of a table.
#pragma GCC visibility push(hidden)
namespace ruda::prim::walk {

/// A walk whose operands are the values that move, the table, the place in it that a point has before it is indexed,
/// and then an index for each indexed axis of the table.
class Lookup {
 public:
  enum Slot : u8 { values, table, base, first_index };

  /// `moved` broadcasts to `shape`. It is the output if the table is only read, and else an input.
  Lookup(std::string_view name, std::span<const usize> shape, const DeviceTensor& moved, const DeviceTensor& indexed,
         Role table_role);

  /// Has an axis of the walk go along one of the table.
  void follow(usize axis, usize table_axis);

  /// The operand that was added last is an index along that axis of the table.
  void index_along(usize table_axis);

  /// Moves elements as bits, and neighbours as one where they stay together.
  void widen();

  /// Has atomic additions take neighbours as one vector where they stay together, up to that many bytes.
  void vectorise(usize most_bytes);

  /// Adds the extent and the stride of each indexed axis as values, which is what the codes below expect.
  void add_axes();

  /// What those codes must know.
  struct Form {
    u32 indices;
    bool is_wide;  ///< A place in the table needs 64 bits.
  };
  Form form() const;

  std::string_view op;
  Walk walk;

 private:
  struct Axis {
    usize extent;
    i64 stride;
  };

  /// Returns how many bytes an element then has.
  usize merge_neighbours(usize most_bytes);

  const DeviceTensor& indexed_;
  std::vector<Axis> axes_;
};

/// Reads the element. With a `mode` no index is out of range, and for a constant one the value is the last input.
Code read_code(const Lookup& lookup, std::optional<PadMode> mode = {});

/// Stores the value, or adds it atomically. A half can be added to a table of pairs, in which places still count
/// halves.
Code write_code(const Lookup& lookup, bool adds);

/// Where a unit of the deterministic path takes this many sorted entries in turn.
inline constexpr u32 entries_per_chunk = 16;

/// With the values' place as a position and no table, gives the element's place and that one. The last input is the
/// place to give for an index that is out of range.
Code places_code(const Lookup& lookup);

/// Takes a point's place among the carries, its column's place in the table and in the values, its chunk, the count of
/// entries, the count of columns, and the key that means no entry. Its tables are the sorted keys, the values, the
/// table, if `is_first` the places of the values, and if `carries` the next round's keys and values.
///
/// Each run of equal keys is written by the chunk in which it ends. A chunk's last run, if it goes on, is an entry of
/// the next round. So no two units write one element, and no unit's work depends on how often a key comes.
Code chunk_code(std::string_view op, bool adds, bool is_first, bool carries);

/// What a sum of such elements is kept in.
constexpr DType sum_type(DType dtype) { return is_complex(dtype) ? dtype : comparable(dtype); }

/// Writes or adds the values in the order of their points.
void write_sorted(const ComputeClient& client, Lookup& lookup, bool adds);

}  // namespace ruda::prim::walk
#pragma GCC visibility pop
