#pragma once

#include <filesystem>
#include <functional>
#include <map>

#include <ruda/ir/error.hpp>
#include <ruda/tensor/host_array.hpp>
#include <ruda/tensor/named.hpp>

/// Tensors in safetensors and .npy files. Whatever is wrong with a file is a `FileError`.
namespace ruda::store {

using Metadata = std::map<std::string, std::string>;

/// What a file says of one tensor.
struct Entry {
  std::string name;
  DType dtype;
  Shape shape;
  std::filesystem::path file;

  usize size_bytes() const { return shape.element_count() * size_of(dtype); }
};

struct LoadOptions {
  /// From a name in the file to one of the tensors'. An empty result leaves the entry out.
  std::function<std::string(const std::string&)> rename{};

  /// Whether a tensor may be absent from the file. It then stays as it is.
  bool allows_missing = false;

  /// Whether the file may hold entries that no tensor takes.
  bool allows_unused = false;
};

struct LoadReport {
  std::vector<std::string> loaded;   ///< The tensors' names.
  std::vector<std::string> missing;  ///< The tensors' names.
  std::vector<std::string> unused;   ///< The file's names, but for those that `rename` left out.
};

/// "loaded 3 tensors; missing: ...; unused: ...".
std::string to_string(const LoadReport& report);

/// The tensors of a file, which is mapped into memory. It is a handle, and any thread may use it.
class Archive {
 public:
  /// Opens a safetensors file, the index of a sharded one, a folder with one of those, or a .npy file, whose one entry
  /// is named as the file is without its extension. It checks all headers, and reads no elements.
  explicit Archive(const std::filesystem::path& path);

  // Moving copies, so that no archive is ever empty.
  Archive(const Archive&) = default;
  Archive& operator=(const Archive&) = default;
  ~Archive() = default;

  /// In the order in which they are stored.
  const std::vector<Entry>& entries() const;
  const Metadata& metadata() const;
  bool contains(const std::string& name) const;

  /// An entry's elements where they are mapped. The result keeps the mapping alive.
  HostArray array(const std::string& name) const;

  Tensor read(const ComputeClient& client, const std::string& name) const;
  NamedTensors read_all(const ComputeClient& client) const;

  /// Overwrites the elements of `tensors`, which may be views, once all names, shapes and types have been checked.
  /// Floats convert to other floats, and integers only to wider ones. Of several names of one tensor, the file needs
  /// only one.
  LoadReport load(const NamedTensors& tensors, const LoadOptions& options = {}) const;

 private:
  struct Contents;

  std::shared_ptr<const Contents> contents_;
};

inline LoadReport load(const std::filesystem::path& path, const NamedTensors& tensors,
                       const LoadOptions& options = {}) {
  return Archive(path).load(tensors, options);
}

/// Writes a safetensors file. Like every function that saves, it makes missing folders, and replaces an older file only
/// once the new one is whole and on the disk.
void save(const std::filesystem::path& file, const NamedTensors& tensors, const Metadata& metadata = {});

/// Writes model.safetensors.index.json in `folder`, and shards with up to `shard_bytes` of elements, or else one
/// tensor. It then removes the shards of the index that it replaced.
void save_sharded(const std::filesystem::path& folder, const NamedTensors& tensors, usize shard_bytes,
                  const Metadata& metadata = {});

Tensor read_npy(const ComputeClient& client, const std::filesystem::path& file);
void save_npy(const std::filesystem::path& file, const Tensor& tensor);

}  // namespace ruda::store
