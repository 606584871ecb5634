package differential

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/test/harness"
)

// A script is the statements of several clients in one order. No statement needs a lock
// that another client holds, so the server has just one right reply to each.
type script struct {
	profiles []profile
	acts     []act
}

// An act begins and ends with no transaction open.
type act struct {
	contended []string // updates whose rows are split first, in a mode with buckets
	steps     []step
}

type step struct {
	statement
	situation
	client      int
	transaction int // 0 under autocommit
	traffic     traffic
}

func (s step) String() string { return fmt.Sprintf("client %d: %s", s.client, s.statement) }

func (s step) run(t *testing.T, sessions []*session) reply {
	r, err := sessions[s.client].run(s.statement)
	if err != nil {
		t.Fatalf("%s: %v", s, err)
	}
	return r
}

// play is a script with what it runs on.
type play struct {
	trial
	script
	env          *harness.Env
	rules        string
	schema       string // shown on failure
	refill       string
	dump         func() string
	excuses      []string // for leaving a contended row whole
	mayStayWhole bool     // with no excuse at all

	sent []sentStep
}

// afterRestart has the server report the tracked changes of a statement that only the direct run has run.
const afterRestart = "SET @restarted = 1"

// sentStep is a step with hotrow's reply.
type sentStep struct {
	step
	reply     reply
	restarted bool // hotrow rolled the transaction back, as the mode may, and the client gave it up
}

// compare plays the script through hotrow, and then directly.
// Every reply must match, and so must the tables once hotrow has stopped.
func (p *play) compare(t *testing.T) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s%s\n%+v\n%s", p.rules, p.schema, p.profiles, p.transcript())
		}
	})
	p.env.Admin.MustExec(p.refill)
	p.throughHotrow(t)
	rows := p.dump()

	p.env.Admin.MustExec(p.refill)
	p.directly(t)
	compareRows(t, rows, p.dump())
}

func (p *play) throughHotrow(t *testing.T) {
	proxy := p.env.Serve(p.rules)
	sessions, crowd := connectAll(t, p.profiles, p.env, proxy.Endpoint), p.newCrowd(proxy)
	crowd.mayFail = p.mayStayWhole
	for _, act := range p.acts {
		for _, update := range act.contended {
			crowd.split(t, update, p.excuses...)
		}
		var givenUp []int
		for _, s := range act.steps {
			if slices.Contains(givenUp, s.transaction) {
				continue
			}
			sent := sentStep{step: s}
			p.watch(proxy, s.traffic, func() { sent.reply = s.run(t, sessions) })
			foldedInSnapshot := sent.reply.has(mysql.ER_CHECKREAD) && p.has(buckets) // under innodb_snapshot_isolation
			if sent.restarted = sent.reply.has(mysql.ER_LOCK_DEADLOCK) && p.allows(aRestart, s.situation) || foldedInSnapshot; sent.restarted {
				sessions[s.client].mustRun(t, "COMMIT") // so that whatever the error did not roll back shows
				sessions[s.client].mustRun(t, afterRestart)
				givenUp = append(givenUp, s.transaction)
			}
			p.sent = append(p.sent, sent)
		}
	}
	proxy.Stop()
}

func (p *play) directly(t *testing.T) {
	sessions := connectAll(t, p.profiles, p.env, p.env.Direct)
	for i, sent := range p.sent {
		direct := sent.run(t, sessions)
		if sent.restarted {
			sessions[sent.client].mustRun(t, "ROLLBACK")
			sessions[sent.client].mustRun(t, afterRestart)
			continue
		}
		sent.tracks = strings.Contains(fmt.Sprint(p.profiles[sent.client].settings), "session_track_transaction_info")
		got, want := p.binding(sent.reply, sent.situation), p.binding(direct, sent.situation)
		if !slices.Equal(got, want) {
			t.Errorf("replies differ at step %d, %s\n%s", i, sent.step, difference(got, want))
		}
		if got.errorCode() != want.errorCode() {
			t.FailNow() // all that follows may differ because of it
		}
	}
}

func (p *play) transcript() string {
	var text strings.Builder
	for i, sent := range p.sent {
		fmt.Fprintf(&text, "%d %s -> %s\n", i, sent.step, sent.reply[len(sent.reply)-1])
	}
	return text.String()
}

func compareRows(t *testing.T, hotrow, direct string) (same bool) {
	t.Helper()
	if hotrow != direct {
		t.Errorf("rows differ\nhotrow:\n%sdirect:\n%s", linesNotIn(hotrow, direct), linesNotIn(direct, hotrow))
	}
	return hotrow == direct
}

func linesNotIn(text, other string) string {
	others := strings.Split(other, "\n")
	return strings.Join(slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return slices.Contains(others, line) }), "\n") + "\n"
}
