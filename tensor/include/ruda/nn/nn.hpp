#pragma once

// Modules, initialisers and losses, and with them the ops of <ruda/tensor/nn.hpp>.

#include <ruda/nn/init.hpp>
#include <ruda/nn/layers.hpp>
#include <ruda/nn/losses.hpp>
#include <ruda/nn/module.hpp>
#include <ruda/nn/recurrent.hpp>
#include <ruda/nn/transformer.hpp>
