#pragma once

#include <filesystem>
#include <fstream>
#include <random>

#include <catch2/catch.hpp>
