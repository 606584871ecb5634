// Package bucket splits a contended row, so that concurrent transactions lock different rows.
// Read handler.go, handler_route.go and update.go, in that order.
//
// An instance that splits a row makes a claim, and N+1 rows of the side table under it:
//
//	slot 0      delta: minus all that folds have moved from the claim to the base row
//	slot 1..N   delta: all that clients have added here   room: what they may still take
//
// These hold in every committed state:
//
//   - A counter's total is base + SUM(delta), and SUM(delta) = SUM(room).
//   - No room is negative, so base + one slot's room is a lower bound on the total. Whatever
//     a guard accepts against that, or against the base row alone, it would accept against the total.
//   - Side rows exist only under a claim, and change only while their base row is locked:
//     shared by a bucket write, exclusively by a fold or a gather. The base row is locked first.
//   - A claim gets its side rows only when every live instance has acknowledged it. An instance
//     does so when all its statements that began without knowing of the claim have ended.
//   - A gather empties and closes a row's buckets. They never open again under the same claim.
//
// A fold never resets a slot's delta. A transaction sees the latest version of a slot that it wrote
// beside its snapshot's version of the base row, and those two must still add up.
package bucket
