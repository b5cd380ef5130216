#pragma once

#include "common/checks.hpp"

// Views and copies that give a tensor the layout that a kernel needs.
#pragma GCC visibility push(hidden)
namespace ruda::dnn::conv {

/// What one copy or one vector access moves.
inline constexpr u32 chunk_bytes = 16;

constexpr u32 chunk_lanes(DType dtype) { return chunk_bytes / static_cast<u32>(size_of(dtype)); }

/// Axis `from` becomes axis `to`, and the others keep their order. Negative axes count from the end.
DeviceTensor move_axis(const DeviceTensor& tensor, int from, int to);

/// One axis as several.
DeviceTensor split_axis(const DeviceTensor& tensor, int axis, const Shape& extents);

/// Whether `count` axes from `first` on can be seen as one, and that view.
bool can_merge_axes(const DeviceTensor& tensor, usize first, usize count);
DeviceTensor merge_axes(const DeviceTensor& tensor, usize first, usize count);

/// `[..., groups, channels]` with one last axis.
inline DeviceTensor merge_groups(const DeviceTensor& images) { return merge_axes(images, images.rank() - 2, 2); }

/// Whether `axis` has shorter steps than every other axis but the first that has several elements.
bool is_innermost(const DeviceTensor& tensor, usize axis);

/// Whether its last axis consists of whole, aligned chunks, and no stride is negative.
bool is_aligned(const DeviceTensor& tensor);

/// The tensor if it `is_aligned`, and else such a copy, with zeros to fill the last chunk of each row.
DeviceTensor aligned(const ComputeClient& client, const DeviceTensor& tensor);

}  // namespace ruda::dnn::conv
#pragma GCC visibility pop
