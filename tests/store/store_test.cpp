#include <sys/resource.h>

#include <csignal>

#include <ruda/store/store.hpp>

#include "support/skip.hpp"
#include "support/tensors.hpp"
#include "tools/command.hpp"

namespace ruda::test {
namespace {

using Names = std::vector<std::string>;

/// A tensor of each type that NumPy and both formats have, and some awkward shapes. exchange.py makes the same.
NamedTensors assortment(const ComputeClient& client) {
  NamedTensors tensors{{"scalar", Tensor::full(client, {}, 7.0)},
                       {"empty", Tensor::zeros(client, {0, 3})},
                       {"row", counting_tensor(client, {5})}};
  for (const char* name :
       {"bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "f32", "f64", "complex64"})
    tensors.push_back({name, counting_tensor(client, {2, 3, 4}).to(*parse_dtype(name))});
  return tensors;
}

void check_same(const Tensor& got, const Tensor& wanted) {
  REQUIRE(got.dtype() == wanted.dtype());
  REQUIRE(got.shape() == wanted.shape());
  if (is_complex(got.dtype())) {
    CHECK((got == wanted).to_vector<bool>() == std::vector(got.element_count(), true));
  } else {
    CHECK(values_of(got) == values_of(wanted));
  }
}

void check_holds(const store::Archive& archive, const NamedTensors& tensors) {
  CHECK(archive.entries().size() == tensors.size());
  for (const auto& [name, tensor] : tensors) {
    INFO(name);
    check_same(archive.read(tensor.client(), name), tensor);
  }
}

std::string safetensors(const std::string& header, usize data_bytes) {
  const u64 length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header + std::string(data_bytes, '\2');
}

std::string fields(const std::string& shape, const std::string& offsets, const std::string& dtype = "F32") {
  return R"({"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
}

usize file_count(const std::filesystem::path& folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

TEST_CASE("saved tensors read back the same, whole or sharded", "[store]") {
  const ComputeClient client = each_device();
  const TempFolder folder;
  NamedTensors tensors = assortment(client);
  tensors.push_back({"a \"view\" é", counting_tensor(client, {4, 5}).transpose().slice(0, 1, 4)});
  tensors.push_back({"tail", counting_tensor(client, {4, 5})[2]});
  for (const DType dtype : {DType::bf16, DType::e4m3, DType::e5m2})
    tensors.push_back({std::string(name_of(dtype)), counting_tensor(client, {7}).to(dtype)});
  store::save(folder / "new/weights.safetensors", tensors, {{"key", "value"}});
  const store::Archive archive(folder / "new");
  check_holds(archive, tensors);
  CHECK(archive.metadata() == store::Metadata{{"key", "value"}});
  CHECK(archive.array("i16")[1][2].to_vector<i16>() == std::vector<i16>{20, 21, 22, 23});
  CHECK_FAILS(archive.read(client, "other"), FileError, "weights.safetensors", "\"other\"");

  for (int round = 0; round < 3; ++round) {
    tensors[0].tensor.fill(round);
    store::save_sharded(folder / "shards", {tensors.begin(), tensors.begin() + 4}, 30);
    check_holds(store::Archive(folder / "shards"), {tensors.begin(), tensors.begin() + 4});
    CHECK(file_count(folder / "shards") == 3);
  }
  const NamedTensors unsavable{tensors[2], {"z", Tensor::zeros(client, {9}, DType::complex128)}};
  CHECK_FAILS(store::save_sharded(folder / "shards", unsavable, 1), ArgumentError, "\"z\"", "complex128");
  CHECK(file_count(folder / "shards") == 3);
  CHECK_FAILS(store::save(folder / "x", {tensors[0], tensors[0]}), ArgumentError, "\"scalar\"", "twice");
  CHECK_FAILS(store::save(folder / "new", tensors), FileError, "not a regular file");
  CHECK_FAILS(store::save_npy(folder / "x", tensors.back().tensor), ArgumentError, "e5m2");
}

TEST_CASE("files pass to and from Python's safetensors and NumPy", "[store][python]") {
  if (!find_tool("python3") || !run({"python3", "-c", "import numpy, safetensors"}).ok())
    return skip("python3 cannot import numpy and safetensors; install them, or put them on PYTHONPATH");
  const ComputeClient client = ComputeClient::open();
  const TempFolder folder;
  const NamedTensors tensors = assortment(client);
  store::save(folder / "ours.safetensors", tensors, {{"by", "ruda é"}});
  store::save_sharded(folder / "ours", tensors, 300);
  for (const auto& [name, tensor] : tensors) store::save_npy(folder / ("ours-" + name + ".npy"), tensor);
  output_of(run({"python3", source_root() / "tests/store/programs/exchange.py", folder.path()}));

  const store::Archive theirs(folder / "theirs.safetensors");
  check_holds(theirs, tensors);
  CHECK(theirs.metadata().at("by") == "python");
  for (const auto& [name, tensor] : tensors) {
    for (const std::string kind : {"plain-", "columns-", "big-"}) {
      INFO(kind << name);
      check_same(store::read_npy(client, folder / (kind + name + ".npy")), tensor);
    }
  }
}

TEST_CASE("a load renames, converts and reports, or changes nothing", "[store]") {
  const ComputeClient client = each_device();
  const TempFolder folder;
  const auto file = folder / "m.safetensors";
  const Tensor values = counting_tensor(client, {2, 3});
  store::save(file, {{"a", values}, {"b", values.to(DType::i32)}, {"c", values}});
  const Tensor a = Tensor::zeros(client, {3, 2}, DType::bf16).set_requires_grad();
  const Tensor b = Tensor::zeros(client, {2, 3}, DType::i64);
  const NamedTensor first{"a", a.transpose()};

  CHECK_FAILS(store::load(file, {first, {"c", a}}), FileError, "m.safetensors", "\"c\"", "f32[2, 3]", "bf16[3, 2]");
  CHECK_FAILS(store::load(file, {first, {"c", b}}), FileError, "\"c\"", "does not convert");
  CHECK_FAILS(store::load(file, {first, {"b", b.to(DType::u32)}}), FileError, "\"b\"", "does not convert");
  CHECK_FAILS(store::load(file, {first, {"d", b}}), FileError, "m.safetensors", "lacks \"d\"", "\"b\", \"c\"");
  CHECK_FAILS(store::load(file, {first, {"b", b}}), FileError, "no tensor takes its \"c\"");
  CHECK_FAILS(store::load(file, {first, {"b", b[0].expand({2, 3})}}), ArgumentError, "\"b\"", "expanded");
  CHECK_FAILS(store::load(file, {first}, {.rename = [](auto) { return "a"; }}), FileError, "both renamed");
  CHECK(values_of(a) == Values(6, 0));

  const Tensor pending = a.detach() + 1;
  const auto rename = [](const std::string& name) { return name == "b" ? "steps" : name; };
  const store::LoadReport report = store::load(file, {first, {"tied", b}, {"steps", b}, {"head", values}},
                                               {.rename = rename, .allows_missing = true, .allows_unused = true});
  CHECK(report.loaded == Names{"a", "tied", "steps"});
  CHECK(to_string(report) == R"(loaded 3 tensors; missing: "head"; unused: "c")");
  CHECK(values_of(a) == Values{0, 3, 1, 4, 2, 5});
  CHECK(values_of(b) == values_of(values));
  CHECK(values_of(pending) == Values(6, 1));

  const store::Archive archive(file);
  std::filesystem::resize_file(file, 10);
  CHECK_FAILS(archive.read(client, "a"), FileError, "truncated");
}

TEST_CASE("large tensors are loaded in pieces", "[store]") {
  const ComputeClient client = each_device();
  const TempFolder folder;
  for (const Shape& shape : {Shape{2, 1'100'001}, Shape{1'500'001, 3}}) {
    const Tensor values = Tensor::arange(client, shape.element_count(), DType::i32).reshape(shape);
    store::save(folder / "m", {{"w", values}});
    const Tensor target = Tensor::empty(client, {shape[1], shape[0]}, DType::i64).transpose();
    store::load(folder / "m", {{"w", target}});
    CHECK(sum(target != values).item<i64>() == 0);
  }
}

TEST_CASE("a damaged file is refused by name", "[store]") {
  const TempFolder folder;
  const auto open = [&](const std::string& bytes) {
    write_file(folder / "bad", bytes);
    return store::Archive(folder / "bad");
  };
  const auto one = [&](const std::string& w, usize size) { return open(safetensors("{\"w\":" + w + "}", size)); };
  const std::string w = fields("[2]", "[0,8]");
  CHECK_FAILS(one(w, 7), FileError, "/bad: ", "truncated", "\"w\"");
  CHECK_FAILS(one(w, 9), FileError, "last 1 bytes");
  CHECK_FAILS(one(w + ",\"v\":" + fields("[2]", "[4,12]"), 12), FileError, "\"w\" and \"v\" overlap");
  CHECK_FAILS(one(w + ",\"w\":" + w, 8), FileError, "\"w\" twice");
  CHECK_FAILS(one(fields("[2]", "[4,12]"), 12), FileError, "4 bytes before tensor \"w\"");
  CHECK_FAILS(one(fields("[3]", "[0,8]"), 8), FileError, "\"w\"", "needs 12 bytes");
  CHECK_FAILS(one(fields("[2]", "[8,0]"), 8), FileError, "\"w\"", "not a range");
  CHECK_FAILS(one(fields("[-2]", "[0,8]"), 8), FileError, "\"w\"", "-2");
  CHECK_FAILS(one(fields("[4294967296,4294967296]", "[0,0]"), 0), FileError, "\"w\"", "63 bits");
  CHECK_FAILS(one(fields("[1099511627776]", "[0,4398046511104]"), 0), FileError, "\"w\"", "truncated");
  CHECK_FAILS(one(fields("[1,1,1,1,1,1,1,1,1]", "[0,4]"), 4), FileError, "\"w\"", "9 axes");
  CHECK_FAILS(one(fields("[2]", "[0,8]", "Q4"), 8), FileError, "\"w\"", "Q4");
  CHECK_FAILS(one("3", 0), FileError, "\"w\" has no dtype");
  CHECK_FAILS(one(std::string(100'000, '['), 0), FileError, "nested");
  CHECK_FAILS(open("version https://git-lfs.github.com/spec/v1\n"), FileError, "git lfs pull");
  CHECK_FAILS(open("PK\3\4 and so on"), FileError, "torch.save");
  CHECK_FAILS(store::Archive(folder / "none"), FileError, "none", "No such file");
  CHECK_FAILS(store::Archive(folder.path()), FileError, "no safetensors");

  const ComputeClient client = ComputeClient::open("cpu");
  CHECK(values_of(one(fields("[2]", "[0,2]", "BOOL"), 2).read(client, "w")) == Values{1, 1});

  const auto index = [&](const std::string& map) {
    write_file(folder / "index.json", "{\"weight_map\":{" + map + "}}");
    return store::Archive(folder / "index.json");
  };
  CHECK(index(R"("w":"bad")").contains("w"));
  CHECK_FAILS(index(R"("w":"bad","v":"bad")"), FileError, "/bad: ", "lacks tensor \"v\"");
  CHECK_FAILS(index(R"("v":"bad")"), FileError, "/bad: ", "has tensor \"w\"");
  CHECK_FAILS(index(R"("w":"gone")"), FileError, "index.json", "\"w\"", "\"gone\"", "missing");
  CHECK_FAILS(index(R"("w":"../bad")"), FileError, "\"w\"", "beside the index");

  const Tensor values = counting_tensor(client, {2, 3});
  store::save(folder / "good", {{"a", values}, {"b", values}}, {{"k", "v"}});
  store::save_npy(folder / "good.npy", values);
  check_same(store::read_npy(client, folder / "good.npy"), values);
  std::mt19937 random(1);
  for (const std::string& good : {read_file(folder / "good"), read_file(folder / "good.npy")}) {
    for (usize size = 0; size < good.size(); ++size) CHECK_THROWS_AS(open(good.substr(0, size)), FileError);
    usize refused = 0;
    for (int round = 0; round < 500; ++round) {
      std::string changed = good;
      changed[random() % good.size()] = "0123456789-,:'\"{}[]()\xff"[random() % 22];
      try {
        const store::Archive archive = open(changed);
        for (const store::Entry& entry : archive.entries()) REQUIRE(archive.array(entry.name).bytes().size() == 24);
      } catch (const FileError&) {
        ++refused;
      }
    }
    CHECK(refused > 100);
  }
}

TEST_CASE("child: save past a limit on the size of files", "[.child]") {
  if (!is_child_test()) return;
  const NamedTensors tensors{{"w", Tensor::ones(ComputeClient::open("cpu"), {1 << 20}).evaluate()}};
  const rlimit limit{1 << 20, 1 << 20};
  REQUIRE(setrlimit(RLIMIT_FSIZE, &limit) == 0);
  std::signal(SIGXFSZ, SIG_IGN);
  REQUIRE_THROWS_WITH(store::save("m", tensors), Catch::StartsWith("m: cannot write it"));
  REQUIRE(file_count(".") == 1);
  std::signal(SIGXFSZ, [](int) { std::raise(SIGKILL); });
  store::save("m", tensors);
}

TEST_CASE("a full disk or a kill leaves the last file whole", "[store]") {
  const TempFolder folder;
  const NamedTensors old{{"old", counting_tensor(ComputeClient::open("cpu"), {5})}};
  store::save(folder / "m", old);
  const RunResult result =
      run_child_test("child: save past a limit on the size of files", {.directory = folder.path()});
  INFO(result.describe());
  CHECK(result.status == 128 + SIGKILL);
  check_holds(store::Archive(folder / "m"), old);
}

TEST_CASE("child: load a large file", "[.child]") {
  if (!is_child_test()) return;
  const auto kilobytes = [](const std::string& key) {
    std::ifstream status("/proc/self/status");
    std::string word;
    while (status >> word && word != key) continue;
    i64 value = 0;
    status >> value;
    return value;
  };
  const ComputeClient client = ComputeClient::open();
  const Tensor weights = Tensor::ones(client, {32, 1 << 20}).evaluate();
  store::save("small", {{"w", weights[0]}});
  store::load("small", {{"w", weights[0]}});
  store::save("large", {{"w", weights}});
  std::ofstream("/proc/self/clear_refs") << 5;  // resets the peak
  const i64 before = kilobytes("VmRSS:");
  store::load("large", {{"w", weights}});
  client.sync();
  CHECK(kilobytes("VmHWM:") - before < 48 * 1024);
}

TEST_CASE("loading takes far less host memory than the file's size", "[store]") {
  if (!(std::ofstream("/proc/self/clear_refs") << 5 << std::flush))
    return skip("this system cannot reset a process's peak memory");
  const TempFolder folder;
  output_of(run_child_test("child: load a large file", {.directory = folder.path()}));
}

TEST_CASE("ruda show lists a file's tensors", "[store][cli]") {
  const TempFolder folder;
  const Tensor values = counting_tensor(ComputeClient::open("cpu"), {2, 3});
  store::save(folder / "m.safetensors", {{"h.10.w", values}, {"h.2.\33[2J", values}}, {{"format", "pt"}});
  const std::string text = ruda_output({"show", folder.path()});
  CHECK_THAT(text, (Mentions{"h.10.w", "f32", "[2, 3]", "24 B", "2 tensors, 12 elements, 48 B", "format"}));
  CHECK(text.find("h.2.") < text.find("h.10."));
  CHECK(text.find('\33') == std::string::npos);
  store::save_npy(folder / "x.npy", values);
  CHECK_THAT(ruda_output({"show", folder / "x.npy", "--json"}), (Mentions{R"("name": "x")", R"("bytes": 24)"}));
  std::filesystem::resize_file(folder / "x.npy", 130);
  check_refused(run_ruda({"show", folder / "x.npy"}), 1, {"x.npy", "truncated"});
}

}  // namespace
}  // namespace ruda::test
