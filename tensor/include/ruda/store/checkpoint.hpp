#pragma once

#include <ruda/dataset/loader.hpp>
#include <ruda/store/store.hpp>
#include <ruda/tensor/random.hpp>

namespace ruda::store {

/// What a checkpoint is saved from and loaded into. Any part may be left out.
struct Training {
  NamedTensors model{};
  NamedTensors optimiser{};
  const Generator* generator = &default_generator();
  dataset::Loader* loader = nullptr;
};

/// The version that `save_checkpoint` writes.
inline constexpr u64 checkpoint_version = 1;

/// Writes one safetensors file, as `save` does. Keys of `metadata` must not start with "ruda.".
void save_checkpoint(const std::filesystem::path& file, const Training& training, u64 step = 0,
                     const Metadata& metadata = {});

/// Restores each part that `training` has, and returns the step. Unless the file has all those parts, and each fits,
/// it throws `FileError` and changes nothing.
u64 load_checkpoint(const std::filesystem::path& file, const Training& training);

}  // namespace ruda::store
