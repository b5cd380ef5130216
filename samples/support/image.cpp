#include "image.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <memory>
#include <string>
#include <system_error>

#include <stb_image.h>
#include <stb_image_write.h>

namespace sample {
namespace {

constexpr std::size_t alpha = 3;

// stb counts bytes in an int.
constexpr std::size_t max_pixels = std::size_t{1} << 27;

[[noreturn]] void refuse(const char* action, const std::filesystem::path& file, const std::string& cause) {
  throw std::runtime_error(std::string("cannot ") + action + " \"" + file.string() + "\": " + cause);
}

std::string system_cause() { return std::generic_category().message(errno); }

void require_png_or_jpeg(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  std::string magic(4, '\0');
  stream.read(magic.data(), std::ssize(magic));
  if (!stream.is_open() || stream.bad()) refuse("read", file, system_cause());
  if (magic != "\x89PNG" && !magic.starts_with("\xff\xd8\xff")) refuse("read", file, "it is not a PNG or JPEG");
}

}  // namespace

Image read_image(const std::filesystem::path& file) {
  require_png_or_jpeg(file);
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  if (stbi_info(file.c_str(), &width, &height, &stored_channels) != 0 &&
      static_cast<std::size_t>(width) * height > max_pixels) {
    refuse("read", file, "it has more than " + std::to_string(max_pixels) + " pixels");
  }
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> bytes(
      stbi_load(file.c_str(), &width, &height, &stored_channels, Image::channels), stbi_image_free);
  if (!bytes) {
    const char* reason = stbi_failure_reason();
    refuse("read", file, std::string("it is damaged or unsupported (") + (reason != nullptr ? reason : "") + ")");
  }

  Image image{static_cast<std::size_t>(height), static_cast<std::size_t>(width), {}};
  image.values.resize(image.height * image.width * Image::channels);
  const auto fraction = [&](std::size_t i) { return static_cast<float>(bytes.get()[i]) / 255; };
  for (std::size_t pixel = 0; pixel < image.values.size(); pixel += Image::channels) {
    const float opacity = image.values[pixel + alpha] = fraction(pixel + alpha);
    for (std::size_t c = 0; c < alpha; ++c) image.values[pixel + c] = fraction(pixel + c) * opacity;
  }
  return image;
}

void write_png(const std::filesystem::path& file, const Image& image) {
  const auto to_byte = [](float value) { return static_cast<stbi_uc>(std::lround(std::clamp(value, 0.f, 1.f) * 255)); };
  std::vector<stbi_uc> bytes(image.values.size());
  for (std::size_t pixel = 0; pixel < bytes.size(); pixel += Image::channels) {
    const float opacity = image.values[pixel + alpha];
    bytes[pixel + alpha] = to_byte(opacity);
    for (std::size_t c = 0; c < alpha && opacity > 0; ++c)
      bytes[pixel + c] = to_byte(image.values[pixel + c] / opacity);
  }

  // stb's own file output does not notice a full disk.
  std::ofstream stream(file, std::ios::binary);
  if (!stream) refuse("write", file, system_cause());
  const auto append = [](void* to, void* data, int size) {
    static_cast<std::ofstream*>(to)->write(static_cast<const char*>(data), size);
  };
  const int encoded = stbi_write_png_to_func(append, &stream, static_cast<int>(image.width),
                                             static_cast<int>(image.height), Image::channels, bytes.data(), 0);
  stream.close();
  if (encoded == 0 || !stream) refuse("write", file, system_cause());
}

Image draw_picture() {
  constexpr std::array<std::array<double, 2>, 3> centres{{{160, 85}, {125, 145}, {195, 145}}};
  Image image{241, 321, {}};
  for (std::size_t y = 0; y < image.height; ++y) {
    for (std::size_t x = 0; x < image.width; ++x) {
      const float board = (x / 20 + y / 20) % 2 == 0 ? 0.05f : 0.4f;
      for (const auto& [centre_x, centre_y] : centres) {
        const bool inside = std::hypot(static_cast<double>(x) - centre_x, static_cast<double>(y) - centre_y) < 60;
        image.values.push_back(inside ? 1 : board);
      }
      image.values.push_back(1);
    }
  }
  return image;
}

}  // namespace sample
