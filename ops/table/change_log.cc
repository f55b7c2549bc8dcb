#include "table/change_log.h"

#include <algorithm>
#include <utility>

#include "base/id_numbering.h"

namespace monolith {

void ChangeLog::Seal(Sequence sequence, Sequence oldest_cursor, size_t max_ids) {
  if (!open_.empty()) {
    sealed_ids_ += open_.size();
    open_.shrink_to_fit();
    sealed_.push_back({sequence, std::exchange(open_, {})});
  }
  Drop(oldest_cursor, SIZE_MAX);
  if (sealed_ids_ > max_ids) {
    KeepLatestOnly();
    Drop(0, max_ids * 3 / 4);  // Well under the bound, so that this is rare.
  }
}

std::vector<Id> ChangeLog::Since(Sequence cursor) const {
  std::vector<Id> ids;
  for (auto group = sealed_.rbegin(); group != sealed_.rend() && group->sequence > cursor;
       ++group) {
    ids.insert(ids.end(), group->ids.begin(), group->ids.end());
  }
  return ids;
}

// A hot id is in every group, and any reader that needs an old mention also gets the latest.
void ChangeLog::KeepLatestOnly() {
  IdNumbering seen;
  seen.Reset(sealed_ids_);
  for (auto group = sealed_.rbegin(); group != sealed_.rend(); ++group) {
    const size_t known = seen.ids().size();
    std::vector<uint32_t> numbers(group->ids.size());
    seen.NumberAll(numbers.size(), [&](size_t i) { return group->ids[i]; }, numbers.data());
    group->ids = std::vector<Id>(seen.ids().begin() + known, seen.ids().end());
  }
  const auto is_empty = [](const Group& group) { return group.ids.empty(); };
  sealed_.erase(std::remove_if(sealed_.begin(), sealed_.end(), is_empty), sealed_.end());
  sealed_ids_ = seen.ids().size();
}

void ChangeLog::Drop(Sequence through, size_t keep_ids) {
  auto kept = sealed_.begin();
  for (; kept != sealed_.end() && (kept->sequence <= through || sealed_ids_ > keep_ids); ++kept) {
    sealed_ids_ -= kept->ids.size();
    start_ = kept->sequence;
  }
  sealed_.erase(sealed_.begin(), kept);
  start_ = std::max(start_, through);
}

}  // namespace monolith
