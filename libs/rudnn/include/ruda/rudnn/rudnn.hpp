#pragma once

// All of ruDNN, in the namespace `ruda::dnn`.

#include <ruda/ruda.hpp>
#include <ruda/rudnn/attention.hpp>
#include <ruda/rudnn/convolution.hpp>
#include <ruda/rudnn/cross_entropy.hpp>
#include <ruda/rudnn/norm.hpp>
#include <ruda/rudnn/softmax.hpp>
