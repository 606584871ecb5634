// Command demo runs `hotrow bench` on a throwaway server with full durability.
//
//	go run ./test/demo PATH-OF-HOTROW [flags of hotrow bench]
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/hotrow/hotrow/internal/testserver"
)

func main() {
	if err := demo(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func demo(args []string) (err error) {
	if len(args) == 0 {
		return errors.New("usage: demo PATH-OF-HOTROW [flags of hotrow bench]")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	fmt.Fprintln(os.Stderr, "Starting a throwaway database server")
	server, err := testserver.Start(ctx, testserver.Options{Durable: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	fmt.Fprintf(os.Stderr, "Version %s on %s, with the binary log on and every commit synced\n", server.Version, server.Address)

	config := filepath.Join(server.Dir, "rules.yaml")
	text := fmt.Appendf(nil, "backend: {address: %q, user: %q, password: %q}\n", server.Address, testserver.AdminUser, server.AdminPassword)
	if err := os.WriteFile(config, text, 0o600); err != nil {
		return err
	}
	bench := exec.CommandContext(ctx, args[0], append([]string{"bench", "--config", config}, args[1:]...)...)
	bench.Cancel = func() error { return bench.Process.Signal(syscall.SIGTERM) }
	bench.Env = append(os.Environ(), "TMPDIR="+server.Dir) // a journal goes on the same disk as the server's data
	bench.Stdout, bench.Stderr = os.Stdout, os.Stderr
	return bench.Run()
}
