#pragma once

#include <functional>

#include "decode/cache.hpp"
#include "decode/partial.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::dnn::decode {

/// A group's tile of rows, and this plane's share of their keys. It declares the parameters of `attend_kernel`.
class Tile {
 public:
  Tile(Parameters& parameters, const Plan& planned);

  /// Ends the group if its sequence is too short to use its split.
  void leave_if_idle() const;

  /// Where a row is in `q` and in the output. Those past the end repeat the last.
  Row query(const Val<u32>& row) const;

  /// As `load_run`, but with zeros past the end.
  std::vector<AnyVal> load_query(const Val<u32>& row, const Val<u32>& index, u32 run) const;

  /// The keys that a row sees.
  struct Sight {
    Val<i32> first;
    Val<i32> last;
  };
  Sight sight(const Val<u32>& row) const;

  /// A product of a query and a key, scaled for `exp2`, or `unseen`.
  Val<f32> score(const Val<f32>& product, const Sight& sight, const Val<i32>& key) const;

  /// Gives a key's row in the cache. A key that no query sees gives that of one in its block that some query does.
  using Locate = std::function<Row(const Val<i32>& key)>;

  /// Calls `body` with the first key of each of this plane's blocks.
  void for_each_block(const std::function<void(const Val<i32>&, const Locate&)>& body) const;

  /// A plane hands over each row's fields of a `Partial` once. Places outside the tile are ignored.
  void keep_weights(const Val<u32>& row, const Val<f32>& peak, const Val<f32>& total);
  void keep_sum(const Val<u32>& row, const Val<u32>& column, const Val<f32>& sum);

  /// Merges what the planes kept, and then what the cluster's groups have, and stores it.
  void finish() const;

  const Plan& plan;
  const TracedCache cache;

 private:
  Val<i32> start() const;
  Val<i32> first_seen() const;
  Val<i32> used_splits() const;
  Val<u32> row_count() const;
  Partial merge_planes(const Val<u32>& element) const;
  void merge_cluster(const Val<u32>& count) const;
  void store(const Val<u32>& element, const Partial& partial) const;

  AnyView q_;
  AnyView out_;
  Val<f32> scale_;
  Val<i32> splits_;
  Val<i32> fewest_splits_;
  Val<i32> before_;
  Val<i32> after_;

  Val<u32> queries_;
  Val<u32> sharing_;  ///< Heads of queries for one of the cache.
  Val<u32> tiles_;    ///< For one head of the cache.
  Val<u32> split_;
  Val<u32> tile_;  ///< Among all.
  Val<u32> first_row_;
  Val<usize> head_;
  Val<usize> batch_;
  std::optional<Barriers> received_;
  Val<i32> length_;

  Shared<f32> weights_;
  Shared<f32> sums_;
};

/// Each goes through the plane's blocks, and has the tile keep the result.
void attend_in_registers(Tile& tile);
void attend_on_tensor_cores(Tile& tile);

}  // namespace ruda::dnn::decode
#pragma GCC visibility pop
