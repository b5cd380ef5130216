#pragma once

// All of ruDNN, in the namespace `ruda::dnn`.

#include <ruda/dsl/dsl.hpp>
#include <ruda/rudnn/activation.hpp>
#include <ruda/rudnn/attention.hpp>
#include <ruda/rudnn/convolution.hpp>
#include <ruda/rudnn/cross_entropy.hpp>
#include <ruda/rudnn/decoding.hpp>
#include <ruda/rudnn/dropout.hpp>
#include <ruda/rudnn/embedding.hpp>
#include <ruda/rudnn/experts.hpp>
#include <ruda/rudnn/interpolation.hpp>
#include <ruda/rudnn/norm.hpp>
#include <ruda/rudnn/pooling.hpp>
#include <ruda/rudnn/rotary.hpp>
#include <ruda/rudnn/softmax.hpp>
