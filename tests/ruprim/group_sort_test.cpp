#include <ruda/ruprim/group_sort.hpp>

#include "support/kernels.hpp"

namespace ruda::test {
namespace {

struct Card {
  BOOST_HANA_DEFINE_STRUCT(Card, (f32, rank), (u16, drawn));

  friend bool operator==(const Card&, const Card&) = default;
};

Val<bool> has_lower_rank(const Val<Card>& a, const Val<Card>& b) { return a[&Card::rank] < b[&Card::rank]; }

std::pair<f32, u16> stable_rank(const Card& card) { return {card.rank, card.drawn}; }

std::vector<Card> shuffled_cards(usize count) {
  std::mt19937 random(1);
  std::vector<Card> cards;
  while (cards.size() < count) cards.push_back({static_cast<f32>(random() % 13), static_cast<u16>(cards.size())});
  return cards;
}

TEST_CASE("a plane sorts the lanes that take part", "[sort][group_sort]") {
  const ComputeClient client = each_device();
  const Kernel sort_planes{"sort_planes", [](Array<Card>& cards, Val<u32> lanes) {
    if_((lanes >> UNIT_POS_PLANE) % 2 == 1,
        [&] { cards[UNIT_POS] = prim::plane_sort(cards[UNIT_POS], has_lower_rank); });
  }};
  constexpr usize units = 3 * plane_size + 11;
  for (const u32 lanes : {~0U, 0x8f31'a5c6U, 0x100U}) {
    std::vector<Card> cards = shuffled_cards(units);
    const Buffer<Card> buffer = client.upload(cards);
    sort_planes.launch(client, {.units = units}, buffer, lanes);
    for (usize first = 0; first < units; first += plane_size) {
      std::vector<Card*> places;
      std::vector<Card> hand;
      for (usize i = first; i < std::min(first + plane_size, units); ++i) {
        if ((lanes >> (i - first)) % 2 == 1) hand.push_back(*places.emplace_back(&cards[i]));
      }
      std::ranges::sort(hand, {}, stable_rank);
      for (usize i = 0; i < hand.size(); ++i) *places[i] = hand[i];
    }
    CHECK((client.read(buffer) == cards));
  }
}

TEST_CASE("a group sorts the first values of its list", "[sort][group_sort]") {
  const ComputeClient client = each_device();
  constexpr u32 units = 77;
  for (const u32 per_unit : {3, 4}) {
    // The two rounds use the same shared memory.
    const Kernel sort_lists{"sort_lists", [&](Array<Card>& cards, Val<u32> count) {
      for_<u32>(0, 2, [&](const Val<u32>& round) {
        const Val<u32> first = (round * GROUP_DIM + UNIT_POS) * per_unit;
        std::vector<Val<Card>> hand;
        for (u32 i = 0; i < per_unit; ++i) hand.push_back(cards[first + i]);
        const std::vector<Val<Card>> sorted = prim::group_sort(hand, 96, has_lower_rank, count);
        for (u32 i = 0; i < per_unit; ++i) cards[first + i] = sorted[i];
      });
    }};
    for (const u32 count : {0U, 2U, 130U, ~0U}) {
      CAPTURE(per_unit, count);
      std::vector<Card> cards = shuffled_cards(2 * units * per_unit);
      const Buffer<Card> buffer = client.upload(cards);
      sort_lists.launch(client, {.units = units}, buffer, count);
      for (const u32 first : {0U, units * per_unit})
        std::ranges::sort(std::span(cards).subspan(first, std::min(count, units * per_unit)), {}, stable_rank);
      CHECK((client.read(buffer) == cards));
    }
  }
}

TEST_CASE("a group sorts one value of each unit, and reports too many units", "[sort][group_sort]") {
  const ComputeClient client = each_device();
  const Kernel reverse{"reverse", [](Array<u32>& out) {
    out[UNIT_POS] = prim::group_sort(UNIT_POS, 5, [](const auto& a, const auto& b) { return a > b; });
  }};
  const Buffer<u32> out = client.zeros<u32>(6);
  reverse.launch(client, {.units = 5}, out);
  CHECK(client.read(out) == std::vector<u32>{4, 3, 2, 1, 0, 0});
  reverse.launch(client, {.units = 6}, out);
  CHECK_FAILS(client.sync(), AssertionError, "group_sort:", "6 units", "max_units is 5");
}

}  // namespace
}  // namespace ruda::test
