#pragma once

#include <ruda/store/store.hpp>

#include "store/files.hpp"

// The headers of the file formats. Nothing here touches a device.
namespace ruda::store::formats {

/// An entry, and where its elements are.
struct Stored {
  Entry entry;
  std::shared_ptr<const files::MappedFile> file;
  usize offset = 0;
  bool is_big_endian = false;
  bool is_column_major = false;
};

struct Listing {
  std::vector<Stored> tensors;
  Metadata metadata;
};

Listing list_safetensors(const std::shared_ptr<const files::MappedFile>& file);

/// Opens and lists the shards of an index.
Listing list_shards(const files::MappedFile& index);

/// The names of an index's shards.
std::vector<std::string> shards_of(const files::MappedFile& index);

/// All that comes before the elements of `tensors`. Throws `ArgumentError` on what the format cannot hold.
std::string safetensors_header(const NamedTensors& tensors, const Metadata& metadata);

/// The text of an index, given the shard of each tensor.
std::string index_text(const std::map<std::string, std::string>& shards, usize total_bytes);

inline constexpr std::string_view npy_magic = "\x93NUMPY";

Stored list_npy(const std::shared_ptr<const files::MappedFile>& file);
std::string npy_header(DType dtype, const Shape& shape);

/// The elements in row-major order and little-endian: a copy if they are not stored so.
HostArray elements_of(const Stored& stored);

}  // namespace ruda::store::formats
