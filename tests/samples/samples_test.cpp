#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/paths.hpp"
#include "support/process.hpp"
#include "support/pytorch.hpp"

namespace ruda::test {
namespace {

RunResult run_sample(const std::string& name, const std::string& device, const TempFolder& folder,
                     std::vector<std::string> arguments = {}) {
  arguments.insert(arguments.begin(), binary_folder() / ("sample_" + name));
  return run(arguments, {.environment = {{"RUDA_DEVICE", device}}, .directory = folder.path()});
}

/// Leaves the blur's own picture in blurred.png, and returns its bytes.
std::string make_png(const TempFolder& folder) {
  REQUIRE(run_sample("blur", "cpu", folder).ok());
  return read_file(folder / "blurred.png");
}

/// A baseline JPEG of one mid-grey block. Its Huffman tables hold only the codes for "no change" and "end of block".
std::string grey_jpeg() {
  using namespace std::string_literals;
  const std::string one_code = "\x01"s + std::string(16, '\0');
  const std::string quantiser = "\xff\xdb\x00\x43\x00"s + std::string(64, '\x01');
  const std::string frame = "\xff\xc0\x00\x0b\x08\x00\x05\x00\x07\x01\x01\x11\x00"s;
  const std::string tables = "\xff\xc4\x00\x14\x00"s + one_code + "\xff\xc4\x00\x14\x10"s + one_code;
  const std::string scan = "\xff\xda\x00\x08\x01\x01\x00\x00\x3f\x00\x3f"s;
  return "\xff\xd8"s + quantiser + frame + tables + scan + "\xff\xd9"s;
}

TEST_CASE("every sample passes its own check", "[samples]") {
  const std::string device = each_device().device().id;
  const TempFolder folder;
  usize count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(source_root() / "samples")) {
    if (entry.path().extension() != ".cpp") continue;
    const std::string name = entry.path().stem();
    if (name == "data_parallel") continue;  // It is tested under mpirun.
    const RunResult result = run_sample(name, device, folder);
    INFO(name << " on " << device << ": " << result.describe());
    CHECK(result.ok());
    if (name != "first_program") CHECK_THAT(result.out, (Mentions{"running on " + device, "matches the host"}));
    if (name == "overlap") CHECK_THAT(result.out, Mentions{"a gain of"});
    ++count;
  }
  CHECK(count >= 9);
}

TEST_CASE("a kernel is an op of PyTorch, compiled and captured too", "[.pytorch][samples][interop]") {
  const DeviceInfo device = each_device().device();
  if (!PyTorchComparison::is_there_or_skip()) return;
  const RunResult result = run(
      {"python3", source_root() / "samples/torch_op/snake.py", library_folder() / "libsample_torch_op.so", device.id});
  INFO(result.describe());
  CHECK(result.ok());
  CHECK_THAT(result.out, (Mentions{"eager", device.is_gpu() ? "replayed" : "compiled"}));
}

TEST_CASE("a sample reports a bad device", "[samples]") {
  const RunResult result = run_sample("vector_add", "abacus", TempFolder{});
  CHECK(result.status == 1);
  CHECK_THAT(result.err, Mentions{"abacus"});
}

TEST_CASE("the conjugate gradient sample solves a file, or says why not", "[samples]") {
  const TempFolder folder;
  const auto solve = [&](const std::string& rest) {
    write_file(folder / "a.mtx", "%%MatrixMarket matrix coordinate real " + rest);
    return run_sample("conjugate_gradient", "cpu", folder, {"a.mtx"});
  };
  CHECK_THAT(solve("symmetric\n2 2 3\n1 1 4\n2 1 1\n2 2 2\n").out,
             (Mentions{"f64[2, 2] with 4 entries", "x adds up to 0.571429", "matches the host"}));
  CHECK_THAT(solve("general\n2 3 1\n1 1 4\n").err, Mentions{"is not square"});
  CHECK_THAT(solve("symmetric\n2 2 1\n2 1 4\n").err, Mentions{"not positive definite"});
  CHECK_THAT(solve("general\n2 2 2\n1 1 4\n").err, (Mentions{"a.mtx", "truncated"}));
}

TEST_CASE("the blur reads a PNG and a JPEG", "[samples]") {
  const TempFolder folder;
  const std::string once = make_png(folder);
  CHECK_THAT(run_sample("blur", "cpu", folder, {"blurred.png", "a 'b'.png"}).out, Mentions{"321 by 241"});
  const std::string twice = read_file(folder / "a 'b'.png");
  CHECK(twice.starts_with("\x89PNG"));
  CHECK((twice != once));

  write_file(folder / "grey.jpg", grey_jpeg());
  CHECK_THAT(run_sample("blur", "cpu", folder, {"grey.jpg"}).out, (Mentions{"matches the host", "7 by 5"}));
}

TEST_CASE("the blur refuses bad files and loses nothing", "[samples]") {
  const TempFolder folder;
  const std::string png = make_png(folder);
  const std::string jpeg = grey_jpeg();
  write_file(folder / "empty.png", "");
  write_file(folder / "text.png", "not a picture");
  write_file(folder / "half.png", png.substr(0, png.size() / 2));
  write_file(folder / "short.jpg", jpeg.substr(0, jpeg.size() - 3));
  std::filesystem::create_directory(folder / "folder");

  const std::vector<std::pair<std::vector<std::string>, Mentions>> cases{
      {{"missing.png"}, {"missing.png", "No such file"}},
      {{"folder"}, {"folder", "Is a directory"}},
      {{"empty.png"}, {"empty.png", "not a PNG or JPEG"}},
      {{"text.png"}, {"text.png", "not a PNG or JPEG"}},
      {{"half.png"}, {"half.png", "damaged"}},
      {{"short.jpg"}, {"short.jpg", "damaged"}},
      {{"./blurred.png"}, {"overwrite the input"}},
      {{"blurred.png", "nowhere/out.png"}, {"cannot write", "nowhere/out.png", "No such file"}},
  };
  for (const auto& [arguments, message] : cases) {
    const RunResult result = run_sample("blur", "cpu", folder, arguments);
    INFO(arguments.back());
    CHECK(result.status == 1);
    CHECK_THAT(result.err, message);
    CHECK((read_file(folder / "blurred.png") == png));
  }
}

}  // namespace
}  // namespace ruda::test
