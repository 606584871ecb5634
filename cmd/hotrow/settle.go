package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotrow/hotrow/internal/base/metrics"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/mode/behind"
	"github.com/hotrow/hotrow/internal/mode/behind/journal"
	"github.com/hotrow/hotrow/internal/mode/bucket"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/schema"
)

func settleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "settle",
		Short: "Apply a stopped instance's journal and fold every bucket",
		Long: `Applies what the journal in state_dir holds and the server lacks, and folds every bucket.
Afterwards the tables are exact, and hotrow can be removed. It is safe to run again.
The instance must not be running; for one that is, use hotrow drain.`,
		Example: `  hotrow settle --config rules.yaml
  hotrow settle --skip-damaged    # after a disk fault, and only if it says so`,
	}
	timeout := cmd.Flags().Duration("timeout", 10*time.Minute, "how long to try to apply the journal")
	skipDamage := cmd.Flags().Bool("skip-damaged", false, "apply what is readable of a damaged journal, and lose the rest")
	return withRules(cmd, func(config *rules.Config) error {
		lock, err := journal.Lock(config.StateDir)
		if errors.Is(err, journal.ErrLocked) {
			return fmt.Errorf("a running hotrow is using state_dir %q; stop it first, or use hotrow drain", config.StateDir)
		}
		if err != nil {
			return err
		}
		defer lock.Close()
		pool, err := backend.Open(config.Backend, config.Limits.BackendConnections)
		if err != nil {
			return err
		}
		defer pool.CloseIdle()
		if err := pool.Do(func(*backend.Conn) error { return nil }); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		err = settleJournal(ctx, config, pool, *skipDamage)
		for i := range config.Rules {
			err = errors.Join(err, settleBuckets(&config.Rules[i], pool))
		}
		return err
	})
}

// settleBuckets looks at every rule, since one that no longer asks for buckets may have left some.
func settleBuckets(rule *rules.Rule, pool *backend.Pool) error {
	var table *schema.Table
	err := pool.Do(func(conn *backend.Conn) (err error) {
		table, err = schema.Load(conn, rule.Schema, rule.Table, nil)
		return err
	})
	folded := 0
	if err == nil {
		folded, err = bucket.Settle(pool, table)
	}
	if err != nil {
		return fmt.Errorf("folding the buckets of %q: %w", rule.Name(), err)
	}
	fmt.Printf("%q: folded %d rows\n", rule.Name(), folded)
	return nil
}

func settleJournal(ctx context.Context, config *rules.Config, pool *backend.Pool, skipDamage bool) error {
	env := session.Env{
		Config: config, Pool: pool, Metrics: metrics.New(),
		Log: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	contents, err := behind.Replay(ctx, env, skipDamage)
	if err != nil {
		return err
	}
	for _, span := range contents.Damage {
		fmt.Println("skipped:", span)
	}
	fmt.Printf("journal: settled %d records\n", contents.Records)
	return nil
}
