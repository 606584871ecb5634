package harness

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
)

// Patience is how long a test waits for something that should happen at once.
const Patience = time.Minute

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test, which goes on, unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// Eventually polls until condition holds, and ends the test after Patience.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for !condition() {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s in vain for %s", Patience, what)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Workers runs work n times at once, waits for all, and ends the test if any failed.
func Workers(t testing.TB, n int, work func(worker int) error) {
	t.Helper()
	failures := make([]error, n)
	start := make(chan struct{})
	var group sync.WaitGroup
	for worker := range n {
		group.Go(func() {
			<-start
			if err := work(worker); err != nil {
				failures[worker] = fmt.Errorf("worker %d: %w", worker, err)
			}
		})
	}
	close(start)
	group.Wait()
	Must(t, errors.Join(failures...))
	if t.Failed() {
		t.FailNow() // a helper's t.Fatal ends only the worker that called it
	}
}

// ErrorCode is the number of the MySQL error in err, or 0 if there is none.
func ErrorCode(err error) int {
	var sent *mysql.MySQLError
	if errors.As(err, &sent) {
		return int(sent.Number)
	}
	return 0
}
