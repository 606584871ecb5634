package txgroup

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotrow/hotrow/test/harness"
)

// defaults leave it to contention whether there are groups.
const defaults = "- {table: $db.hot, columns: [n], transactions: group}"

func (s *scene) grouped() float64 { return s.proxy.Metric("hotrow_group_transactions_sum") }

// repeat has every client run a transaction again and again, until enough have been grouped. It returns how many ran.
func (s *scene) repeat(conns []*harness.Conn, statements func(client int) []string) int64 {
	var ran atomic.Int64
	for before, deadline := s.grouped(), time.Now().Add(harness.Patience); s.grouped() < before+30 && !s.t.Failed(); {
		harness.Workers(s.t, len(conns), func(i int) error {
			for range 10 {
				for _, sql := range statements(i) {
					if _, err := conns[i].Try(sql); err != nil {
						_, _ = conns[i].Try("ROLLBACK")
						return fmt.Errorf("%s: %w", sql, err)
					}
				}
				ran.Add(1)
			}
			return nil
		})
		if time.Now().After(deadline) {
			s.t.Fatal("too few transactions were grouped")
		}
	}
	return ran.Load()
}

func TestAChildAndThenItsParentNeverDeadlock(t *testing.T) {
	s := newScene(t, "- {table: $db.hot, transactions: group, group: {max_wait: 1m}, flush: {interval: 1ms}}",
		"CREATE TABLE child (id INT AUTO_INCREMENT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES hot (id))")
	ran := s.repeat(s.proxy.Conns(12), func(i int) []string {
		insert := []string{"INSERT INTO child (parent) VALUES (%d)", "INSERT INTO child VALUES (NULL, '%d')"}[i/2%2]
		return []string{"BEGIN", fmt.Sprintf(insert, 1+i%2), fmt.Sprint("UPDATE hot SET n = n + 1 WHERE n >= 0 AND id = ", 1+i%2), "COMMIT"}
	})
	harness.Equal(t, "totals", s.Admin.Text("SELECT SUM(n), (SELECT COUNT(*) FROM child) FROM hot"), fmt.Sprint(ran, ran))
}

func TestWritersJoinOnceTheyAreKnownToGoOnToTheRow(t *testing.T) {
	s := newScene(t, rule)
	ran := s.repeat(s.proxy.Conns(8), func(int) []string { return []string{"BEGIN", "INSERT INTO log (n) VALUES (1)", s.bump(), "COMMIT"} })
	s.expectStored(ran)
	host, unrelated := s.host(), s.client("BEGIN")
	unrelated.MustExec("INSERT INTO log (id, n) VALUES (NULL, 2)")
	unrelated.MustExec("COMMIT")
	host.MustExec("ROLLBACK")
}

func TestAutocommitUpdatesStillMergeBesideGroups(t *testing.T) {
	s := newScene(t, defaults)
	ran := s.repeat(s.proxy.Conns(16), func(i int) []string {
		if i%2 == 0 {
			return []string{s.bump()}
		}
		return []string{"BEGIN", s.bump(), "COMMIT"}
	})
	s.expectStored(ran)
	harness.Equal(t, "any merged", s.proxy.Statements("merged") > 0, true)
}

// takeNumber mostly commits, and otherwise rolls back or leaves the transaction open. It notes what its client knows of the outcome.
func takeNumber(conn *harness.Conn, token string, dice int, told map[string]bool) (err error) {
	told[token] = false
	for _, sql := range []string{"BEGIN", "UPDATE hot SET n = LAST_INSERT_ID(n + 1) WHERE id = 1", "INSERT INTO log VALUES (LAST_INSERT_ID(), " + token + ")"} {
		if _, err = conn.Try(sql); err != nil {
			return err
		}
	}
	switch {
	case dice < 15:
		_, err = conn.Try("COMMIT")
		if told[token] = err == nil; err != nil && harness.ErrorCode(err) != restart && harness.ErrorCode(err) != interrupted {
			delete(told, token)
		}
	case dice < 19:
		_, err = conn.Try("ROLLBACK")
	}
	return err
}

// TestSequencesHaveNoGapsAndNoRepeats has two instances and a direct client take numbers, with rollbacks, hang-ups and kills.
func TestSequencesHaveNoGapsAndNoRepeats(t *testing.T) {
	s := newScene(t, rule)
	second, killer := s.Serve(rule), s.proxy.As(s.Root).Conn()
	endpoints := []harness.Endpoint{s.proxy.Endpoint, second.Endpoint, s.proxy.Endpoint, s.Direct}
	var ids [12]atomic.Value
	var told [len(ids)]map[string]bool // by number: whether it must be stored, or must not
	harness.Workers(t, len(ids), func(i int) error {
		random, conn := rand.New(rand.NewPCG(1, uint64(i))), (*harness.Conn)(nil)
		told[i] = map[string]bool{}
		for n := range 30 {
			if conn == nil {
				conn = endpoints[i%len(endpoints)].Conn()
				ids[i].Store(conn.Text("SELECT CONNECTION_ID()"))
			}
			token, dice := fmt.Sprint(1000*(i+1)+n), random.IntN(20)
			if victim := ids[random.IntN(len(ids))].Load(); i == 0 && victim != nil && victim != ids[0].Load() && dice < 10 {
				killer.Start(fmt.Sprint([]string{"KILL ", "KILL QUERY "}[dice%2], victim))
			}
			err := takeNumber(conn, token, dice, told[i])
			if err != nil || dice == 19 {
				_ = conn.Close()
				conn = nil
			}
		}
		return nil
	})
	taken := s.Admin.Int(total + " FOR UPDATE")
	harness.Equal(t, "count and highest number", s.Admin.Text("SELECT COUNT(*), MAX(id) FROM log"), fmt.Sprint(taken, taken))
	stored := map[string]bool{}
	for _, row := range s.Admin.Rows("SELECT n FROM log") {
		stored[row[0]] = true
	}
	for _, fates := range told {
		for token, fate := range fates {
			harness.Equal(t, "stored of "+token, stored[token], fate)
		}
	}
	harness.Equal(t, "any grouped", s.grouped() > 0, true)
}
