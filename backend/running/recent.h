#pragma once

#include <list>
#include <map>
#include <utility>

namespace netrun::backend {

/// A map that knows which entry has gone unused the longest.
template <class Key, class Value>
class Recent {
 public:
  using Entry = std::pair<Key, Value>;

  /// Counts as a use. Null if there is none.
  Value* find(const Key& key) {
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &entries_.front().second;
  }

  /// The key must be new.
  Value& add(Key key, Value value) {
    entries_.emplace_front(key, std::move(value));
    places_.emplace(std::move(key), entries_.begin());
    return entries_.front().second;
  }

  Value take_oldest() {
    Value value = std::move(entries_.back().second);
    places_.erase(entries_.back().first);
    entries_.pop_back();
    return value;
  }

  /// The latest first.
  const std::list<Entry>& entries() const { return entries_; }
  std::size_t size() const { return entries_.size(); }

 private:
  std::list<Entry> entries_;
  std::map<Key, typename std::list<Entry>::iterator> places_;
};

}  // namespace netrun::backend
