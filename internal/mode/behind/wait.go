package behind

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hotrow/hotrow/internal/client/session"
)

// awaiter waits for ready, or says why it will not any longer.
type awaiter func(ready <-chan struct{}) error

// waitAs has a client wait for flushes. None gets through while the server is read-only, but then a write has its own answer.
func (t *table) waitAs(client session.Client) awaiter {
	return func(ready <-chan struct{}) error {
		if state := t.readState(everything); state.readOnly && state.definition != nil {
			if err := client.ReadOnlyError(state.definition, state.rule.Columns[0]); err != nil {
				return err
			}
		}
		return client.Wait(ready)
	}
}

// flushAll waits until every change acknowledged so far is flushed.
func (t *table) flushAll(await awaiter) error {
	t.store.mu.Lock()
	return t.flushAndUnlock(await, slices.Collect(maps.Keys(t.pending)))
}

// flushRows is flushAll for the rows with these identities.
func (t *table) flushRows(await awaiter, identities ...string) error {
	t.store.mu.Lock()
	return t.flushAndUnlock(await, slices.DeleteFunc(t.rowsNamed(identities), func(r *pendingRow) bool { return !t.pending[r] }))
}

func (t *table) flushAndUnlock(await awaiter, rows []*pendingRow) error {
	through, queue := t.store.clock, urgent
	if len(rows) > t.entry.Rule.Flush.MaxRows {
		queue = due
	}
	for _, r := range rows {
		t.request(r, queue)
	}
	for {
		for len(rows) > 0 && !rows[0].lacks(through) {
			rows = rows[1:]
		}
		progress := t.progress
		t.store.mu.Unlock()
		if len(rows) == 0 {
			return nil
		}
		if err := await(progress); err != nil {
			return err
		}
		t.store.mu.Lock()
	}
}

// drain waits until the server has everything of these tables that was acknowledged before the call.
func drain(ctx context.Context, tables []*table) error {
	failures := make([]error, len(tables))
	var flushing sync.WaitGroup
	for i, t := range tables {
		flushing.Go(func() {
			failures[i] = t.flushAll(func(ready <-chan struct{}) error {
				select {
				case <-ready:
					return nil
				case <-ctx.Done():
					return t.notFlushed()
				}
			})
		})
	}
	flushing.Wait()
	return errors.Join(failures...)
}

func drainWithin(patience time.Duration, tables []*table) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return drain(ctx, tables)
}

func (t *table) notFlushed() error {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	if t.obstacle == nil {
		return fmt.Errorf("changes to %s are still pending", t.quoted)
	}
	return fmt.Errorf("changes to %s are still pending: %w", t.quoted, t.obstacle)
}
