package txgroup

import (
	"sync/atomic"
	"time"
)

// average is a moving one, which no single outlier moves far. Updates that race may be lost.
type average struct{ nanoseconds atomic.Int64 }

func (a *average) get() time.Duration { return time.Duration(a.nanoseconds.Load()) }

func (a *average) add(took time.Duration) {
	if before := a.get(); before > 0 {
		took = before + (min(took, 4*before)-before)/weight
	}
	a.nanoseconds.Store(int64(took))
}
