package explain

import (
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/mode/behind"
	"github.com/hotrow/hotrow/internal/mode/bucket"
)

// addSettings says what the rule's settings mean for a write.
func (e *explainer) addSettings() {
	if e.Outcome == Merged {
		e.noteAck()
		e.noteTransactions()
	} else if !e.rule.Observe {
		e.noteNotMerged()
	}
	if e.rule.Observe {
		if e.Outcome == Merged || e.Outcome == outcomeGrouped {
			e.Reason, e.Why = "observe", "the rule has mode: observe; without that it would be "+e.Outcome
		}
		e.Outcome = outcomeForwarded
	}
}

func (e *explainer) noteNotMerged() {
	if e.Outcome == outcomeGrouped {
		e.note("On a busy row it runs as sent, in one transaction with others that lock the same rows. On an idle row it is forwarded.")
	}
	if e.rule.Group != nil {
		e.noteTurn()
	}
	if e.Outcome == outcomeQueued {
		e.note("It waits its turn for the row in hotrow, then runs unchanged on the client's connection.")
	}
	if e.rule.Ack != rules.AckCommit {
		e.note("ack: %s. Pending changes are flushed before it runs.", e.rule.Ack)
	}
	if e.rule.Buckets > 0 {
		e.note("buckets: %d. A split row is gathered before it runs.", e.rule.Buckets)
	}
}

// noteTurn is for transactions: auto or group. Without columns the two are the same, and a rule does not say which it had.
func (e *explainer) noteTurn() {
	setting := "group"
	if e.rule.MergeTransactions {
		setting = "auto"
	} else if !e.rule.HasCounters() {
		setting = "auto or group"
	}
	e.note("transactions: %s. In a transaction on a busy row, it takes its turn in a shared one, at its connection's isolation level.", setting)
}

func (e *explainer) noteAck() {
	const early = "ack: %s. Once the row has been seen to match, the client gets OK when the change is %s. MySQL has it within %s."
	switch ack, interval := e.rule.Ack, e.rule.Flush.Interval; {
	case ack != rules.AckCommit && e.update != nil && behind.Refusal(e.update) != "":
		e.note("ack: %s. This one still waits for its commit, because %s.", ack, behind.Refusal(e.update))
	case ack == rules.AckJournal:
		e.note(early, ack, "synced to the journal", interval)
	case ack == rules.AckMemory:
		e.note(early, ack, "in memory, where a crash loses it", interval)
	case interval > 0:
		e.note("ack: commit. The client gets OK after its batch commits; a batch gathers for up to %s.", interval)
	default:
		e.note("ack: commit. The client gets OK after its batch commits. On a quiet table it goes straight through.")
	}
}

func (e *explainer) noteTransactions() {
	const merges = "transactions: merge. Alone in a transaction, it joins a batch at COMMIT. "
	switch rule := e.rule; {
	case rule.Group != nil && rule.MergeTransactions:
		e.note("transactions: auto. In a transaction on a busy row, it is answered at once if its answer is certain, and runs in a shared commit.")
	case rule.Group != nil:
		e.noteTurn()
	case rule.MergeTransactions && rule.Buckets > 0:
		e.note(merges+"buckets: %d. %s.", rule.Buckets, e.bucketFate())
	case rule.MergeTransactions:
		e.note(merges + "In a transaction that does more, it is forwarded.")
	case rule.Buckets > 0:
		e.note("buckets: %d. %s.", rule.Buckets, e.bucketFate())
	default:
		e.note("Inside a transaction it is forwarded, unless the rule sets transactions or buckets.")
	}
}

func (e *explainer) bucketFate() string {
	if e.update != nil {
		reason := bucket.Obstacle(e.rule, e.table)
		if reason == "" {
			reason = bucket.Refusal(e.update)
		}
		if reason != "" {
			return "This one cannot go to a bucket: " + bucket.Explain(reason)
		}
	}
	return "In a transaction on a hot row, it goes to one of the row's buckets"
}
