#include <algorithm>
#include <limits>

#include <stb_image.h>
#include <stb_image_resize.h>

#include <ruda/dataset/readers.hpp>

#include "dataset/input.hpp"
#include "store/formats.hpp"

namespace ruda::dataset {
namespace {

using files::MappedFile;
using files::Path;
using files::refuse;

constexpr usize max_pixels = usize{1} << 27;  // stb counts bytes in an int

std::optional<DType> idx_type(char code) {
  switch (code) {
    case 0x08: return DType::u8;
    case 0x09: return DType::i8;
    case 0x0b: return DType::i16;
    case 0x0c: return DType::i32;
    case 0x0d: return DType::f32;
    case 0x0e: return DType::f64;
    default: return std::nullopt;
  }
}

void require_valid(const ImageOptions& options) {
  if (options.channels != 1 && options.channels != 3 && options.channels != 4)
    detail::fail<ArgumentError>("read_image: an image has 1, 3 or 4 channels, not {}", options.channels);
  if ((options.height == 0) != (options.width == 0) || options.height > max_pixels / std::max<usize>(options.width, 1))
    detail::fail<ArgumentError>("read_image: cannot resize to {} by {}", options.height, options.width);
}

/// stb takes the pixels that a BMP file lacks for black.
void require_whole_bmp(const MappedFile& file, usize width, usize height) {
  const auto field = [&](usize at, usize size) {
    u32 value = 0;
    if (at + size <= file.bytes().size()) std::memcpy(&value, &file.bytes()[at], size);
    return usize{value};
  };
  const usize bits = field(field(14, 4) == 12 ? 24 : 28, 2);
  const usize needed = field(10, 4) + (width * bits + 31) / 32 * 4 * height;
  if (file.bytes().size() < needed)
    refuse(file.path(), "it is truncated: its pixels need {} bytes, but it has {}", needed, file.bytes().size());
}

HostArray planes_of(const u8* pixels, usize channels, usize height, usize width) {
  const usize area = height * width;
  std::vector<u8> planes(channels * area);
  for (usize channel = 0; channel < channels; ++channel) {
    for (usize pixel = 0; pixel < area; ++pixel) planes[channel * area + pixel] = pixels[pixel * channels + channel];
  }
  return HostArray::from(std::move(planes), {channels, height, width});
}

bool is_folder(const Path& path) {
  std::error_code reported_on_reading;
  return is_directory(path, reported_on_reading);
}

void find_images(const Path& folder, std::vector<Path>& images, std::vector<Path>& ignored, usize depth = 0) {
  if (depth > 16) refuse(folder, "it lies too deep; does a link lead back to a folder above it?");
  for (const Path& path : files::list_folder(folder)) {
    const std::string extension = in_lower_case(path.extension().string());
    if (is_folder(path)) {
      find_images(path, images, ignored, depth + 1);
    } else {
      const bool is_image = extension == ".png" || extension == ".jpg" || extension == ".jpeg" || extension == ".bmp";
      (is_image ? images : ignored).push_back(path);
    }
  }
}

}  // namespace

HostArray read_idx(const Path& file) {
  Input input(file);
  const std::string magic = input.read(4);
  const std::optional<DType> dtype =
      magic.size() == 4 && magic[0] == 0 && magic[1] == 0 ? idx_type(magic[2]) : std::nullopt;
  if (!dtype) refuse(file, "it is not an IDX file: it starts with {}", files::in_quotes(magic));
  std::vector<u64> extents(static_cast<u8>(magic[3]));
  for (u64& extent : extents) {
    const std::string digits = input.read(4);
    if (digits.size() != 4) refuse(file, "it is truncated within its header");
    for (const char digit : digits) extent = extent << 8 | static_cast<u8>(digit);
  }
  const Shape shape = files::checked_shape(file, "its array", extents, *dtype);
  const usize needed = shape.element_count() * size_of(*dtype);
  const auto elements = std::make_shared<std::string>(input.read(needed + 1));
  const std::string array = files::describe(*dtype, shape);
  if (elements->size() < needed)
    refuse(file, "it is truncated: {} needs {} bytes, but {} follow the header", array, needed, elements->size());
  if (elements->size() > needed) refuse(file, "it goes on after the {} bytes that {} needs", needed, array);
  const std::span bytes = std::as_writable_bytes(std::span(*elements));
  files::swap_bytes(bytes, size_of(*dtype));
  return {elements, bytes, *dtype, shape};
}

HostArray read_tokens(const Path& file, DType dtype) {
  if (!is_integer(dtype)) detail::fail<ArgumentError>("read_tokens: tokens are integers, not {}", name_of(dtype));
  const auto mapped = std::make_shared<const MappedFile>(file);
  if (mapped->text().starts_with(store::formats::npy_magic)) {
    const HostArray tokens = store::formats::elements_of(store::formats::list_npy(mapped));
    if (!is_integer(tokens.dtype())) refuse(file, "it holds {}, but tokens are integers", to_string(tokens));
    return tokens.reshape({tokens.shape().element_count()});
  }
  if (file.extension() == ".gz") refuse(file, "tokens are mapped into memory, so unpack it first");
  const usize size = mapped->bytes().size();
  if (size % size_of(dtype) != 0)
    refuse(file, "its {} bytes are not a whole number of {} tokens", size, name_of(dtype));
  return {mapped, mapped->bytes(), dtype, {size / size_of(dtype)}};
}

HostArray read_image(const Path& file, const ImageOptions& options) {
  require_valid(options);
  const MappedFile mapped(file);
  const bool is_bmp = mapped.text().starts_with("BM");
  if (!is_bmp && !mapped.text().starts_with("\x89PNG") && !mapped.text().starts_with("\xff\xd8\xff"))
    refuse(file, "it is not a PNG, JPEG or BMP");
  if (mapped.bytes().size() > std::numeric_limits<int>::max()) refuse(file, "an image must be smaller than 2 GiB");

  const auto* bytes = reinterpret_cast<const u8*>(mapped.bytes().data());
  const auto size = static_cast<int>(mapped.bytes().size());
  const auto channels = static_cast<int>(options.channels);
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  if (stbi_info_from_memory(bytes, size, &width, &height, &stored_channels) != 0) {
    const auto rows = static_cast<usize>(std::abs(i64{height}));  // negative in a BMP that starts at the top
    if (width <= 0 || rows == 0 || static_cast<usize>(width) * rows > max_pixels)
      refuse(file, "it is {} by {}, but an image has 1 to {} pixels", rows, width, max_pixels);
    if (is_bmp) require_whole_bmp(mapped, width, rows);
  }
  const std::unique_ptr<u8, void (*)(void*)> pixels(
      stbi_load_from_memory(bytes, size, &width, &height, &stored_channels, channels), stbi_image_free);
  if (!pixels) {
    const char* reason = stbi_failure_reason();
    refuse(file, "it is damaged or unsupported ({})", reason != nullptr ? reason : "no cause is given");
  }
  if (options.height == 0 || (std::cmp_equal(options.height, height) && std::cmp_equal(options.width, width)))
    return planes_of(pixels.get(), options.channels, height, width);

  std::vector<u8> resized(options.channels * options.height * options.width);
  if (stbir_resize_uint8(pixels.get(), width, height, 0, resized.data(), static_cast<int>(options.width),
                         static_cast<int>(options.height), 0, channels) == 0)
    refuse(file, "cannot resize it to {} by {}", options.height, options.width);
  return planes_of(resized.data(), options.channels, options.height, options.width);
}

ImageFolder read_image_folder(const Path& folder, const ImageOptions& options) {
  require_valid(options);
  std::vector<std::string> classes;
  std::vector<Path> images;
  std::vector<Path> ignored;
  std::vector<i64> labels;
  for (const Path& path : files::list_folder(folder)) {
    if (!is_folder(path) || path.filename() == "__MACOSX") {
      ignored.push_back(path);
      continue;
    }
    find_images(path, images, ignored);
    if (images.size() == labels.size()) refuse(path, "this class has no PNG, JPEG or BMP file");
    labels.resize(images.size(), std::ssize(classes));
    classes.push_back(path.filename());
  }
  if (classes.empty()) refuse(folder, "it has no folders; the images of each class belong in one");
  const Dataset samples(images.size(), [images, options, labels = HostArray::from(std::move(labels))](usize index) {
    return Sample{read_image(images[index], options), labels[index]};
  });
  return {samples, std::move(classes), std::move(images), std::move(ignored)};
}

}  // namespace ruda::dataset
