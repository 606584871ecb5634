package txgroup

import (
	"testing"
	"time"

	"github.com/hotrow/hotrow/internal/rules"
	"github.com/hotrow/hotrow/internal/session"
	"github.com/hotrow/hotrow/test/fake"
)

func hotRow(key string) row {
	return row{&table{Rule: fake.SKU(func(r *rules.Rule) {
		r.Group, r.Flush.Interval = &rules.Group{MaxSize: 8, MaxWait: time.Hour}, 0
	})}, key}
}

func TestDeadlocksShrinkARowsGroupsAndThenPauseThem(t *testing.T) {
	all, r := newQueues(10), hotRow("1")
	q, reason := all.goAlone(r, false)
	if reason != session.ReasonUncontended {
		t.Fatalf("a quiet row gives %q", reason)
	}
	for _, step := range []struct {
		size       int
		deadlocked bool
		next       int
		paused     bool
	}{{8, false, 8, false}, {8, true, 4, false}, {4, false, 5, false}, {3, false, 5, false}, {3, true, 2, true}} {
		all.finish(&group{handler: &handler{Client: session.Client{State: new(session.State)}}, turn: q, members: make([]*member, step.size)}, step.deadlocked)
		if _, reason := all.goAlone(r, false); q.maxSize != step.next || (reason == reasonDeadlock) != step.paused {
			t.Errorf("after %+v the size is %d and the reason %q", step, q.maxSize, reason)
		}
	}
}

func TestAQuietRowIsForgotten(t *testing.T) {
	all := newQueues(10)
	q, _ := all.goAlone(hotRow("1"), false)
	if all.release(q); len(all.byRow) != 0 {
		t.Errorf("%d queues are left", len(all.byRow))
	}
}

func TestSmallGroupsPauseWhereCommitsAreFast(t *testing.T) {
	for _, c := range []struct {
		size       int
		roundTrips int
		pauses     bool
	}{{2, 2, true}, {2, 10, false}, {20, 2, false}} {
		all, r := newQueues(10), hotRow("1")
		all.roundTrip.add(time.Millisecond)
		all.commit.add(time.Duration(c.roundTrips) * time.Millisecond)
		q, _ := all.goAlone(r, false)
		for range maxFruitless {
			all.weigh(q, c.size)
		}
		_, reason := all.goAlone(r, false)
		if _, ofSharer := all.goAlone(r, true); (reason == reasonNoGain) != c.pauses || ofSharer != "" {
			t.Errorf("%+v: the reasons are %q and %q", c, reason, ofSharer)
		}
	}
}
