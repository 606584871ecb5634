package testserver

import (
	"context"
	"os/exec"
	"path/filepath"
)

// BuildHotrow compiles the command into dir, with extra go build flags, and returns its path.
func BuildHotrow(ctx context.Context, dir string, flags ...string) (string, error) {
	binary := filepath.Join(dir, "hotrow")
	args := append(append([]string{"build", "-buildvcs=false", "-o", binary}, flags...), "github.com/hotrow/hotrow/cmd/hotrow")
	return binary, run(exec.CommandContext(ctx, "go", args...))
}
