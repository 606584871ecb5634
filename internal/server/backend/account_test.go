package backend

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
)

func TestAWrongPasswordIsTriedEverMoreSeldomAndANewOneAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, denied, tries := &gate{turn: make(chan struct{}, 1)}, mysql.NewError(mysql.ER_ACCESS_DENIED_ERROR, "denied"), 0
		refuse := func() error {
			time.Sleep(time.Millisecond)
			tries++
			return denied
		}
		for range 60 {
			var burst sync.WaitGroup
			for range 8 {
				burst.Go(func() {
					if err := g.pass("wrong", refuse); !errors.Is(err, denied) {
						t.Errorf("got %v", err)
					}
				})
			}
			burst.Wait()
			time.Sleep(time.Second)
		}
		if tries != 4 {
			t.Errorf("%d logins in a minute", tries)
		}
		must(t, g.pass("right", func() error { return nil }))
	})
}
