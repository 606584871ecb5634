package differential

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

const (
	groupSetup = `CREATE TABLE g (id INT AUTO_INCREMENT PRIMARY KEY, k VARCHAR(8) NOT NULL UNIQUE, owner INT, n BIGINT NOT NULL DEFAULT 0,
		val TEXT, amount DECIMAL(10,2) NOT NULL DEFAULT 0, seen TIMESTAMP NULL, rank_of INT, KEY (owner), KEY (rank_of))`
	groupRefill = "DELETE FROM g; INSERT INTO g (id, k, owner, val) VALUES (1, 'a', 7, '0'), (2, 'b', 7, '0'), (3, 'c', 8, '0')"
	groupDump   = "SELECT *, UNIX_TIMESTAMP(seen) FROM g ORDER BY id"
)

// Each # is a small number. The assignments that fail do so whatever the row has.
var (
	groupAssignments = []string{
		"n = GREATEST(n - #, 0)", "n = n * 2 % 1000 + #", "n = CASE WHEN n > 20 THEN 0 ELSE n + # END", "n = #", "val = val + #",
		"n = LAST_INSERT_ID(n + #)", "n = IF(n % 2, LAST_INSERT_ID(n + 1), n + #)", "id = LAST_INSERT_ID(id), n = n + #",
		"val = CONCAT(n, '')", "amount = ROUND(n / #, 2)", "rank_of = n + #", "seen = '2026-01-02 03:04:05', n = n + #", "n = n",
		"missing = #", "n = 18446744073709551615 + LAST_INSERT_ID(#)",
	}
	groupForms = []string{
		"UPDATE g SET ~ WHERE id = 1", "UPDATE g SET ~ WHERE k = 'a' AND owner < 30", "UPDATE g SET ~ WHERE owner = 7", "UPDATE g SET ~",
		"UPDATE g SET ~ WHERE k IN ('a', 'c')", "UPDATE g SET ~ WHERE id = 9",
		"INSERT INTO g (k, n) VALUES ('a', #) ON DUPLICATE KEY UPDATE ~",
		"INSERT INTO g (k, n) VALUES ('a', #), ('b', #) ON DUPLICATE KEY UPDATE rank_of = VALUES(n), ~",
	}
	groupFollowUps = []string{
		"SELECT ROW_COUNT(), LAST_INSERT_ID()", "SELECT LAST_INSERT_ID()", "SHOW WARNINGS",
		"SELECT @@autocommit, @@innodb_lock_wait_timeout, @@lock_wait_timeout, LAST_INSERT_ID()",
	}
)

func newGroupStatement(d dice, form string) statement {
	st := statement{prepared: d.chance(40), keep: d.chance(60), followUp: pick(d, groupFollowUps...)}
	if !strings.Contains(form, "WHERE id") && !strings.Contains(form, "WHERE k =") { // a client that reads a count above 1 stops being grouped
		st.followUp = pick(d, groupFollowUps[1:]...)
	}
	st.sql = regexp.MustCompile("#").ReplaceAllStringFunc(strings.Replace(form, "~", pick(d, groupAssignments...), 1), func(string) string { return st.number(d) })
	return st
}

// number returns a small one, or its placeholder.
func (s *statement) number(d dice) string {
	value := exactArgument(strconv.Itoa(1+d.IntN(9)), false)
	if !s.prepared {
		return value.literal
	}
	s.arguments = append(s.arguments, value)
	return "?"
}

// TestGroups runs rounds of concurrent statements that cannot be summed, from clients with three kinds of
// settings, then runs them one by one on the server in the order that hotrow logged.
func TestGroups(t *testing.T) {
	for i := range 2 * setting(t, "HOTROW_SCALE") {
		seed := setting(t, "HOTROW_SEED") + i
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			d, env := newDice(seed, 0), harness.New(t, groupSetup, groupRefill)
			var kinds, profiles []profile
			for len(kinds) < 3 {
				if p := variedProfile(d, env.Server.MariaDB); !p.unusual && !strings.Contains(fmt.Sprint(p.settings), "session_track") {
					p.settings = append(liftTimeLimit(0), p.settings...)
					kinds = append(kinds, p)
				}
			}
			for c := range clients {
				profiles = append(profiles, kinds[max(c%5-2, 0)])
			}
			rounds := make([]round, 40)
			runGroups(t, env, profiles, rounds, d)
			env.Admin.MustExec(groupRefill)
			sessions := connectAll(t, profiles, env, env.Direct)
			for _, r := range rounds {
				for _, c := range r.order {
					direct, err := sessions[c].run(r.statements[c])
					harness.Must(t, err)
					if got, want := r.answers[c].comparable(), direct.comparable(); !slices.Equal(got, want) {
						t.Fatalf("replies differ: %q\n%+v\n%s", r.statements[c], profiles[c], difference(got, want))
					}
				}
				if !compareRows(t, r.rows, env.Admin.Text(groupDump)) {
					t.FailNow()
				}
			}
		})
	}
}

func runGroups(t *testing.T, env *harness.Env, profiles []profile, rounds []round, d dice) {
	proxy := env.ServeConfig(harness.Config{Rules: "- {table: $db.g, flush: {interval: 5ms}}", Debug: true})
	sessions, logged := connectAll(t, profiles, env, proxy.Endpoint), 0
	for i := range rounds {
		r, form := &rounds[i], pick(d, groupForms...)
		for c := range clients {
			r.statements[c] = newGroupStatement(d, form)
		}
		harness.Workers(t, clients, func(c int) (err error) {
			r.answers[c], err = sessions[c].run(r.statements[c])
			return err
		})
		r.rows = env.Admin.Text(groupDump)
		log := proxy.Log()
		log = log[logged : strings.LastIndexByte(log, '\n')+1]
		logged += len(log)
		passes := regexp.MustCompile(`(?m)^.*"statement passed".*\n`) // on their way to a group
		r.readOrder(t, passes.ReplaceAllString(log, ""), sessions, new(tally))
	}
	if groups, statements := proxy.Metric("hotrow_group_statements_count"), proxy.Metric("hotrow_group_statements_sum"); statements < 1.5*groups || groups == 0 {
		t.Errorf("%v statements in %v groups are too few for the comparison to mean much", statements, groups)
	}
}
