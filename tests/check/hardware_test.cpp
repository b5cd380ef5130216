// Fences, barriers, clusters and launches under the checker. Most faulty kernels have a sound twin.
#include "check/planted.hpp"

namespace ruda::test {
namespace {

using Data = Array<u32>;

constexpr Grid two_groups{.groups = 2};
const KernelOptions pairs{.cluster = 2};

/// Group 0 hands a number to group `reader`, through a flag with fences around it.
void hand_over(const std::string& name, u32 reader, MemoryScope atomics, std::optional<MemoryScope> release,
               std::optional<MemoryScope> acquire) {
  const ComputeClient client = ComputeClient::open();
  Kernel{name, {.parameters = {"data", "flags"}, .cluster = 2}, [=](Data& data, Array<Atomic<u32>>& flags) {
    if_(GROUP_POS == 0, [&] {
      data[0] = 1;
      if (release) memory_fence(MemoryOrder::release, *release);
      if (name == "after the fence") data[0] += 1;
      flags[0].store(1, {MemoryOrder::relaxed, atomics});
    });
    if_(GROUP_POS == reader, [&] {
      while_([&] { return flags[0].load({MemoryOrder::relaxed, atomics}) == 0; }, [] {});
      if (acquire) memory_fence(MemoryOrder::acquire, *acquire);
      data[1] = data[0];
    });
  }}.launch(client, {.groups = 4}, client.zeros<u32>(2), client.zeros<u32>(1));
  client.sync();
}

TEST_CASE("planted faults with fences", "[.child]") {
  using enum MemoryScope;
  const std::vector<std::string> lines{line(-16), line(-8)};
  hand_over("wide", 2, device, device, system);
  hand_over("near", 1, cluster, cluster, cluster);
  hand_over("no release", 2, device, {}, device);
  expect("race", "no release", lines);
  hand_over("no acquire", 2, device, device, {});
  expect("race", "no acquire", lines);
  hand_over("group release", 1, device, group, device);
  expect("race", "group release", lines);
  hand_over("cluster acquire", 2, device, device, cluster);
  expect("race", "cluster acquire", lines);
  hand_over("after the fence", 2, device, device, device);
  expect("race", "after the fence", {line(-26), lines[1]});
  hand_over("cluster flag", 2, cluster, device, device);
  expect("race", "cluster flag", lines);
  expect("race", "cluster flag", {"flags", "MemoryScope::cluster is too narrow"});
}

TEST_CASE("planted faults with barriers", "[.child]") {
  run_twins("teams", {.units = 256}, [](Data& data, bool is_sound) {
    Shared<u32> tile(256, "tile");
    tile[UNIT_POS] = 1;
    sync_team();
    data[UNIT_POS] = tile[UNIT_POS ^ (is_sound ? 127 : 128)];
  });
  expect("race", "teams", {line(-4), line(-2)});

  run_twins("named", {.units = 64}, [](Data& data, bool is_sound) {
    const NamedBarrier ready(1, 64);
    if_(PLANE_POS == 0, [&] {
      if (!is_sound) ready.arrive();
      data[UNIT_POS] = 1;
      if (is_sound) ready.arrive();
    }).else_([&] {
      ready.sync();
      data[UNIT_POS] = data[UNIT_POS_PLANE];
    });
  });
  expect("race", "named", {line(-7), line(-3)});

  run_twins("old phase", {.units = 2}, [](Data& data, bool is_sound) {
    const Barrier ready(1);
    if_(UNIT_POS == 1, [&] {
      data[0] = 1;
      ready.arrive();
    }).else_([&] {
      while_([&] { return !ready.test(is_sound ? 0 : 1); }, [] {});
      data[1] = data[0];
    });
  });
  expect("race", "old phase", {line(-7), line(-3)});

  run_twins("team wait", {.units = 128}, [](Data& data, bool is_sound) {
    data[UNIT_POS] = 1;
    is_sound ? sync_team() : wgmma_wait();
    data[128 + UNIT_POS] = data[127 - UNIT_POS];
  });
  expect("race", "team wait", {line(-4), line(-2)});

  run_twins("grid", {.groups = 3, .units = 5}, [](Data& data, bool is_sound) {
    data[ABSOLUTE_POS] = 1;
    is_sound ? sync_grid() : sync_group();
    data[16 + ABSOLUTE_POS] = data[14 - ABSOLUTE_POS];
  });
  expect("race", "grid", {line(-4), line(-2)});

  run_twins("overlap", {.units = 2}, [](Data& data, bool is_sound) {
    if_(UNIT_POS == 0, [] { wait_for_previous_launch(); });
    if (is_sound) sync_group();
    data[UNIT_POS] = 1;
  });
  expect("missing wait", "overlap", {line(-2), "unit 1", "wait_for_previous_launch at " + line(-4)});

  run_twins("dynamic", {.units = 2, .shared_bytes = 4000}, [](Data& data, bool is_sound) {
    Array<u32> room = Shared<u32>::dynamic();
    room[998 + UNIT_POS] = 1;
    sync_group();
    data[UNIT_POS] = room[(is_sound ? 998 : 997) + UNIT_POS];
  });
  expect("uninitialised read", "dynamic", {"at index 997", line(-2)});
}

TEST_CASE("planted faults in clusters", "[.child]") {
  // The cluster's groups are not neighbours in the grid, and a finding counts them as the grid does.
  run_twins("halves", {.groups = {2, 2}}, [](Data& data, bool is_sound) {
    Shared<u32> tile(3, "tile");
    if (!is_sound) cluster_arrive();
    tile[2] = 1;
    if (is_sound) cluster_arrive();
    cluster_wait();
    if_(GROUP_POS == 1, [&] { data[0] = tile.of_group(1)[2]; });
    sync_cluster();
  }, {.cluster = {1, 2}});
  expect("race", "halves", {"tile[2]", line(-6) + " (group 3", line(-3) + " (group 1"});

  run_twins("signal", two_groups, [](Data& data, bool is_sound) {
    Shared<u32> tile(1, "tile");
    tile[0] = 1;
    is_sound ? cluster_arrive() : cluster_signal();
    cluster_wait();
    if_(GROUP_POS == 1, [&] { data[0] = tile.of_group(0)[0]; });
    sync_cluster();
  }, pairs);
  expect("race", "signal", {line(-6), line(-3)});

  run_twins("gone", two_groups, [](Data& data, bool is_sound) {
    Shared<u32> tile(1, "tile");
    tile[0] = 1;
    sync_cluster();
    data[GROUP_POS] = tile.of_group(0)[0];
    if (is_sound) sync_cluster();
  }, pairs);
  expect("absent group", "gone", {line(-3), "group 0, which may have ended"});

  run_twins("not yet", two_groups, [](Data&, bool is_sound) {
    Shared<u32> tile(2, "tile");
    if (is_sound) sync_cluster();
    tile.of_group(0)[GROUP_POS] = 1;
    sync_cluster();
  }, pairs);
  expect("absent group", "not yet", {line(-3), "may not have started"});

  run_twins("signal", two_groups, [](Data& data, bool is_sound) {
    Shared<u32> tile(1, "tile");
    const Barrier ready(1);
    if_(GROUP_POS == 0, [&] {
      tile.of_group(1)[0] = data[0];
      is_sound ? ready.of_group(1).arrive() : ready.of_group(1).signal();
    }).else_([&] {
      ready.wait(0);
      data[0] = tile[0];  // A signal is enough for overwriting what the other has read.
    });
    sync_cluster();
  }, pairs);
  expect("race", "signal", {"read of tile[0]", line(-4), line(-8)});

  run_twins("multicast", two_groups, [](Data& data, bool is_sound) {
    Shared<u32> tile(4, "tile");
    const Barrier full(1);
    const Barrier empty(is_sound ? 2 : 1);
    for_<u32>(0, 2, [&](const Val<u32>& step) {
      full.arrive_expecting(16);
      if_(GROUP_POS == 0, [&] { bulk_multicast(tile[0], data[step * 4], 4, full, 3); });
      full.wait(step);
      // The faulty one frees the tile before it has read it.
      if (!is_sound) if_(GROUP_POS == 1, [&] { empty.of_group(0).signal(); });
      data[16 + GROUP_POS] += tile[3];
      if (is_sound) empty.of_group(0).signal();
      if_(GROUP_POS == 0, [&] { empty.wait(step); });
    });
    sync_cluster();
  }, pairs);
  expect("race", "multicast", {"bulk_load's write to tile[3]", line(-10), line(-6) + " (group 1"});
}

TEST_CASE("the largest clusters meet again and again", "[.child]") {
  const ComputeClient client = ComputeClient::open();
  const Buffer<u32> out = client.empty<u32>(16 * 1024);
  Kernel{"ring", {.cluster = 8}, [](Data& result) {
    Shared<u32> own(1024);
    Var<u32> value = cast<u32>(ABSOLUTE_POS);
    for_(0, 3, [&] {
      own[UNIT_POS] = value;
      async_fence();
      sync_cluster();
      value = own.of_group((GROUP_POS_CLUSTER + 1) % 8)[1023 - UNIT_POS];
      sync_cluster();
    });
    result[ABSOLUTE_POS] = value;
  }}.launch(client, {.groups = 16, .units = 1024}, out);
  std::vector<u32> wanted(out.size());
  for (u32 i = 0; i < wanted.size(); ++i) wanted[i] = i / 8192 * 8192 + (i / 1024 + 3) % 8 * 1024 + 1023 - i % 1024;
  CHECK(std::ranges::equal(client.read(out), wanted));
}

TEST_CASE("planted hardware deadlocks and bad instructions", "[.child]") {
  const auto crossed = [](Data&) {
    const Barriers turns(2, 1);
    if_(UNIT_POS == 0, [&] { turns[0].wait(0); });
    if_(UNIT_POS == 1, [&] { turns[1].wait(0); });
    sync_group();
  };
  CHECK_FAILS(run_on_zeros("crossed", {.units = 3}, crossed), KernelError, "deadlock");
  expect("deadlock", "crossed", {line(-5), line(-4), "phase of a Barrier", line(-3), "rest of its group"});

  const auto lonely = [](Data&) { if_(GROUP_POS != 2, [] { sync_grid(); }); };
  CHECK_FAILS(run_on_zeros("lonely", {.groups = 3, .units = 4}, lonely), KernelError, "deadlock");
  expect("deadlock", "lonely", {line(-2), "groups that never come"});

  const auto polls = [](Data&) {
    const Barrier never(1);
    while_([&] { return !never.test(0); }, [] { sync_cluster(); });
  };
  CHECK_FAILS(run_on_zeros("polls", two_groups, polls, pairs), KernelError, "deadlock");
  expect("deadlock", "polls", {line(-3), "can never end"});

  const auto crowded = [](Data&) { Barrier(1).expect(1 << 20); };
  CHECK_FAILS(run_on_zeros("crowded", one_unit, crowded), KernelError, "past its count");
  expect("bad instruction", "crowded", {line(-2), "past its count"});
}

TEST_CASE("check knows what fences, barriers and clusters order", "[check]") {
  check_findings("planted faults with fences");
  check_findings("planted faults with barriers");
  check_findings("planted faults in clusters");
  check_findings("the largest clusters meet again and again");
  check_findings("planted hardware deadlocks and bad instructions");
}

}  // namespace
}  // namespace ruda::test
