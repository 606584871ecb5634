package proxy

import (
	"time"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/hotspot"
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
func (s *session) observeStart(st *statement) {
	tracker := s.server.tracker
	if st.Verb != sqltext.Update && st.Verb != sqltext.Insert || !st.whole || len(st.sql) > maxSampledBytes || tracker == nil {
		return
	}
	if s.observed.sample != nil {
		s.recordSample(hotspot.WithOthers)
	}
	if weight := tracker.Pick(); weight > 0 {
		s.observed = observedSession{sample: s.sample(st, weight), started: time.Now()}
	}
}

func (s *session) sample(st *statement, weight int) *hotspot.Observation {
	if st.Verb == sqltext.Insert && !sqltext.Mentions(st.sql, "DUPLICATE") {
		return nil
	}
	parsedUnder, scanned := s.parsedUnder(st), &rewrite.Statement{}
	if scanned.Scan(st.sql, &parsedUnder.Settings) != "" {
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
		sample.Schema = string(parsedUnder.schema)
	}
	switch {
	case s.autocommits():
	case s.transaction.fresh():
		sample.Transaction = hotspot.Alone // until the next statement shows otherwise
	default:
		sample.Transaction = hotspot.WithOthers
	}
	return hotspot.Observe(sample)
}

// observeEnd sees it again with its outcome and reason, perhaps on the response goroutine.
func (s *session) observeEnd(st *statement) {
	o := &s.observed
	switch {
	case o.sample == nil:
	case !o.answered:
		o.answered, o.sample.Latency = true, time.Since(o.started)
		if o.noteOutcome(st); o.sample.Transaction != hotspot.Alone {
			s.recordSample(o.sample.Transaction)
		}
	case st.replayed: // it was held, and only now has an outcome
		o.noteOutcome(st)
	case st.Verb == sqltext.Commit || st.Verb == sqltext.Rollback || st.Verb == sqltext.SetAutocommit:
		s.recordSample(hotspot.Alone)
	default:
		s.recordSample(hotspot.WithOthers)
	}
}

func (o *observedSession) noteOutcome(st *statement) {
	o.sample.Merged = st.outcome == outcomeMerged || st.outcome == outcomeBucketed
	o.sample.Reason = string(st.reason)
	if o.sample.Ruled = st.rule != nil; !o.sample.Ruled {
		o.sample.Reason = "no_rule"
	}
}

func (s *session) recordSample(kind hotspot.Transaction) {
	s.observed.sample.Transaction = kind
	s.server.tracker.Record(s.observed.sample)
	s.observed.sample = nil
}
