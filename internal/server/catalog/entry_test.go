package catalog

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/test/harness"
)

func TestASlowLoadDelaysStatementsOnlyAtItsStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		e := &Entry{loading: make(chan struct{}), loadingSince: began}
		e.current.Store(&version{})
		e.Invalidate()
		for range 10 {
			if e.Table() != nil {
				t.Fatal("got a table")
			}
		}
		if waited := time.Since(began); waited != reloadWait {
			t.Errorf("ten statements waited for %s", waited)
		}
	})
}

func TestFitsReadsADefinitionOnlyForARuleThatDependsOnIt(t *testing.T) {
	env := harness.New(t, "CREATE TABLE t (id INT PRIMARY KEY, n INT)")
	env.Grant(env.Hotrow, "SELECT, UPDATE, TRIGGER ON $db.*")
	link := env.Link()
	reads := link.Tally(env.Hotrow, "SHOW CREATE TABLE")
	pool, err := backend.Open(rules.Backend{Address: link.Address, User: env.Hotrow.User, Password: env.Hotrow.Password}, 1)
	harness.Must(t, err)
	defer pool.CloseIdle()
	misfits := func(table string, columns ...string) bool {
		return errors.Is(Fits(&rules.Rule{Schema: env.Schema, Table: table, Columns: columns, Ack: rules.AckCommit}, pool), ErrMisfit)
	}
	harness.Equal(t, "a table that exists", misfits("t"), false)
	harness.Equal(t, "one that does not", misfits("missing"), true)
	harness.Equal(t, "definitions read", reads.Load(), 0)
	harness.Equal(t, "a column that exists", misfits("t", "n"), false)
	harness.Equal(t, "one that does not", misfits("t", "missing"), true)
	harness.Equal(t, "definitions read", reads.Load(), 2)
}
