#pragma once

// All of ruFFT, in the namespace `ruda::fft`.

#include <ruda/ruda.hpp>
#include <ruda/rufft/transform.hpp>
