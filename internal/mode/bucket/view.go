package bucket

import (
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hotrow/hotrow/internal/server/schema"
)

const maxPastRows = 1024

// borrowed is a version of a value that a statement relies on until it calls release.
type borrowed[T any] struct {
	value T
	users atomic.Int64
}

func (b *borrowed[T]) release() { b.users.Add(-1) }

// versions lets a publisher learn when nobody relies on the older versions of a value any more.
type versions[T any] struct {
	latest atomic.Pointer[borrowed[T]]
	older  []*borrowed[T] // the publisher's
}

func (v *versions[T]) borrow() *borrowed[T] {
	for {
		b := v.latest.Load()
		b.users.Add(1)
		if v.latest.Load() == b {
			return b
		}
		b.release()
	}
}

func (v *versions[T]) peek() T { return v.latest.Load().value }

func (v *versions[T]) publish(value T) {
	if previous := v.latest.Swap(&borrowed[T]{value: value}); previous != nil {
		v.older = append(v.older, previous)
	}
}

// inUse reports whether anybody has any version.
func (v *versions[T]) inUse() bool {
	v.always(func(T) bool { return true })
	return len(v.older) > 0 || v.latest.Load().users.Load() > 0
}

// always reports whether a condition holds for every version that is, or can still be, relied on.
func (v *versions[T]) always(condition func(T) bool) bool {
	v.older = slices.DeleteFunc(v.older, func(b *borrowed[T]) bool { return b.users.Load() == 0 })
	return condition(v.peek()) && !slices.ContainsFunc(v.older, func(b *borrowed[T]) bool { return !condition(b.value) })
}

// splitView is what an instance knows of a table's split rows. While a statement has it,
// no other row is split. In its methods, an empty where stands for any row.
type splitView struct {
	layout *tableLayout // nil if the table has no side table
	claims []claim
	past   map[string]time.Time // when each row was last seen with a claim
	// A snapshot from before blindUntil may show rows as split that are not in past.
	blindUntil time.Time
}

// mayName reports whether a statement's key text may pick the row with the given text from KeyWhere.
func (v *splitView) mayName(where, row string) bool {
	return where == "" || row == "" || where == row || !isCanonicalWhere(v.layout.table, where)
}

// isSplit reports whether the row may be split.
func (v *splitView) isSplit(where string) bool {
	return slices.ContainsFunc(v.claims, func(c claim) bool { return v.mayName(where, c.where) })
}

// splitSince reports whether a snapshot that is no older than start may show the row as split.
func (v *splitView) splitSince(where string, start time.Time) bool {
	if v.layout == nil {
		return false
	}
	if v.isSplit(where) || start.Before(v.blindUntil) {
		return true
	}
	for row, seen := range v.past {
		if start.Before(seen) && v.mayName(where, row) {
			return true
		}
	}
	return false
}

// rowsSince lists, in one order for everybody, the rows that splitSince stands for. It returns false if it cannot.
func (v *splitView) rowsSince(where string, start time.Time) (rows []string, known bool) {
	if where != "" {
		return []string{where}, true
	}
	for _, c := range v.claims {
		rows = append(rows, c.where)
	}
	for row, seen := range v.past {
		if start.Before(seen) {
			rows = append(rows, row)
		}
	}
	slices.Sort(rows)
	return slices.Compact(rows), !start.Before(v.blindUntil) && !slices.Contains(rows, "")
}

// next returns the view that follows v. If blind, claims may have come and gone unseen.
func (v *splitView) next(layout *tableLayout, claims []claim, blind bool) *splitView {
	now := time.Now()
	n := &splitView{layout: layout, claims: claims, past: map[string]time.Time{}, blindUntil: v.blindUntil}
	maps.Copy(n.past, v.past)
	for _, c := range v.claims {
		if !c.isIn(claims) {
			n.past[c.where] = now
		}
	}
	if blind || len(n.past) > maxPastRows {
		n.past, n.blindUntil = nil, now
	}
	return n
}

// isCanonicalWhere reports whether a key text is the only one that picks its row by the table's
// first key, so that it names another row than any different text from rewrite.KeyWhere.
func isCanonicalWhere(table *schema.Table, where string) bool {
	for _, column := range table.Keys[0] {
		rest, ok := strings.CutPrefix(where, column.Quoted)
		if !ok || !column.IsExactNumber() {
			return false
		}
		_, where, _ = strings.Cut(rest, " AND ")
	}
	return where == ""
}
