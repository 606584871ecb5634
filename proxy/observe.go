package proxy

import (
	"time"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/hotspot"
	"github.com/hotrow/hotrow/internal/session"
	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/internal/wire"
	"github.com/hotrow/hotrow/rewrite"
)

// Longer statements are bulk writes, which would be slow to sample and name no one row.
const maxSampledBytes = 8 << 10

// observedSession follows one sampled update until its outcome and its kind of transaction are known.
type observedSession struct {
	sample   *hotspot.Observation // nil nearly always
	started  time.Time
	answered bool
}

// SampleInto has the Server tell tracker of the updates that it sees. Call it before Serve.
func (s *Server) SampleInto(tracker *hotspot.Tracker) { s.tracker = tracker }

// Inspect lends work a connection under hotrow's account, to read from.
func (s *Server) Inspect(work func(*backend.Conn) error) error { return s.pool.Do(work) }

// observeStart sees each statement while its text is at hand, before it is recognised.
func (c *connection) observeStart(st *statement) {
	tracker := c.server.tracker
	if st.Verb != sqltext.Update && st.Verb != sqltext.Insert || !st.Whole || len(st.SQL) > maxSampledBytes || tracker == nil {
		return
	}
	if c.observed.sample != nil {
		c.recordSample(hotspot.WithOthers)
	}
	if weight := tracker.Pick(); weight > 0 {
		c.observed = observedSession{sample: c.sample(st, weight), started: time.Now()}
	}
}

func (c *connection) sample(st *statement, weight int) *hotspot.Observation {
	if st.Verb == sqltext.Insert && !st.Mentions("DUPLICATE") {
		return nil
	}
	parsedUnder, scanned := st.ParsedUnder, &rewrite.Statement{}
	if scanned.Scan(st.SQL, &parsedUnder.Settings) != "" {
		return nil
	}
	if st.prepared != nil {
		var params wire.Params
		if params.Decode(&st.execute, st.prepared.types) != nil {
			return nil
		}
		prepared := *scanned
		*scanned = rewrite.Statement{Shape: prepared.Shape}
		scanned.Fill(&prepared, params.Values)
	}
	sample := hotspot.Sample{Weight: weight, Schema: string(st.Schema), Table: string(st.Table), Statement: scanned}
	if st.Schema == nil {
		sample.Schema = parsedUnder.Schema
	}
	switch {
	case c.Transaction.Autocommits():
	case !c.Transaction.Touched:
		sample.Transaction = hotspot.Alone // until the next statement shows otherwise
	default:
		sample.Transaction = hotspot.WithOthers
	}
	return hotspot.Observe(sample)
}

// observeEnd sees it again with its outcome and reason, perhaps on the response goroutine.
func (c *connection) observeEnd(st *statement) {
	o := &c.observed
	switch {
	case o.sample == nil:
	case !o.answered:
		o.answered, o.sample.Latency = true, time.Since(o.started)
		if o.noteOutcome(st); o.sample.Transaction != hotspot.Alone {
			c.recordSample(o.sample.Transaction)
		}
	case st.Deferred: // it only now has an outcome
		o.noteOutcome(st)
	case st.Verb == sqltext.Commit || st.Verb == sqltext.Rollback || st.Verb == sqltext.SetAutocommit:
		c.recordSample(hotspot.Alone)
	default:
		c.recordSample(hotspot.WithOthers)
	}
}

func (o *observedSession) noteOutcome(st *statement) {
	o.sample.Grouped = st.Outcome == session.Grouped
	o.sample.Merged = !o.sample.Grouped && st.Outcome != session.Forwarded && st.Outcome != session.Queued && st.Outcome != session.Uncounted
	o.sample.Reason = string(st.Reason)
	if o.sample.Ruled = st.Rule != nil; !o.sample.Ruled {
		o.sample.Reason = "no_rule"
	}
}

func (c *connection) recordSample(kind hotspot.Transaction) {
	c.observed.sample.Transaction = kind
	c.server.tracker.Record(c.observed.sample)
	c.observed.sample = nil
}
