#pragma once

#include <ruda/launcher.h>

/// y = a * x + y * y
extern "C" int launch_blend(RudaLaunch launch, float a, ruda::DeviceSpan<const float> x, ruda::DeviceSpan<float> y);

/// Writes both lengths, the grid's and the block's sizes along z, and the dynamic shared bytes.
extern "C" int launch_describe(RudaLaunch launch, RudaConstBuffer any, RudaBuffer out);
