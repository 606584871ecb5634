//go:build clients

package clients

import (
	"strings"
	"sync"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestActiveRecordSeesNoErrorInARollingRestart(t *testing.T) {
	env, config := newShop(t), harness.Config{Rules: skuRule + "}", Extra: "shutdown_delay: 1s"}
	a, b := env.ServeConfig(config), env.ServeConfig(config)
	front := harness.Balance(a, b)
	var added string
	var application sync.WaitGroup
	application.Go(func() { added = run(t, front.Endpoint, "", "ruby", "restart.rb") })
	t.Cleanup(application.Wait)
	for _, p := range []*harness.Proxy{a, b} {
		before := p.Statements("merged")
		harness.Eventually(t, "requests, and both instances up", func() bool {
			return p.Statements("merged") > before+50 && strings.Count(front.Command("show stat -1 4 -1"), ",UP,") == 2 || t.Failed()
		})
		p.Stop()
		p.Start()
	}
	env.Admin.MustExec("INSERT INTO sku VALUES (2, 0, NULL)")
	application.Wait()
	harness.Equal(t, "added", env.Admin.Text("SELECT stock - 1000 FROM sku WHERE id = 1"), added)
}
