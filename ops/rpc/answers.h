// A shard's side: requests act on its tables. Several of one step act as one, as if one worker had
// had all their examples.
#pragma once

#include "base/workers.h"
#include "rpc/requests.h"
#include "table/table.h"

namespace monolith {

// Of the field that begins the reply to a pull or a read.
size_t RowsFieldBytes(const RowFormat& format, const PullRequest& pull);

// Writes that field to the start of each reply. With `admit` it is a training lookup, at the
// earliest of the pulls' times.
void AnswerPulls(Span<Table* const> tables, const RowFormat& format, Span<const PullRequest> pulls,
                 bool admit, Span<const Span<char>> replies, const Workers& workers);

void ApplyPushes(Span<Table* const> tables, const RowFormat& format, Span<const PushRequest> pushes,
                 const Workers& workers);

}  // namespace monolith
