#pragma once

#include <filesystem>

#include <ruda/dataset/dataset.hpp>
#include <ruda/ir/error.hpp>

// Binary files of data. Whatever is wrong with one is a `FileError`. For text, see <ruda/dataset/table.hpp>.
namespace ruda::dataset {

/// A file in MNIST's format, gzipped or not.
HostArray read_idx(const std::filesystem::path& file);

/// Maps a file that holds nothing but little-endian integers of `dtype`, which for `u8` is any file. A .npy file
/// gives its own type.
HostArray read_tokens(const std::filesystem::path& file, DType dtype = DType::u16);

struct ImageOptions {
  /// Images are stretched to this size. With zeros they keep their own.
  usize height = 0;
  usize width = 0;

  /// 1 for grey, 3 for RGB, or 4 for RGBA.
  usize channels = 3;
};

/// A PNG, JPEG or BMP file, as `u8[channels, height, width]`.
HostArray read_image(const std::filesystem::path& file, const ImageOptions& options = {});

struct ImageFolder {
  /// An image, which is read when it is asked for, and the `i64` index of its class.
  Dataset samples;
  std::vector<std::string> classes;

  /// That of each sample.
  std::vector<std::filesystem::path> files;

  /// Files that are in no class's folder, or whose extension is not that of a PNG, JPEG or BMP.
  std::vector<std::filesystem::path> ignored;
};

/// A folder with one folder of images for each class. Classes and files are in the order of their names.
ImageFolder read_image_folder(const std::filesystem::path& folder, const ImageOptions& options = {});

}  // namespace ruda::dataset
