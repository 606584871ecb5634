package testserver

import (
	"context"
	"path/filepath"
	"slices"
)

// BuildHotrow compiles the command into dir, with extra go build flags, and returns its path.
func BuildHotrow(ctx context.Context, dir string, flags ...string) (string, error) {
	binary := filepath.Join(dir, "hotrow")
	args := slices.Concat([]string{"build", "-buildvcs=false", "-o", binary}, flags, []string{"github.com/hotrow/hotrow/cmd/hotrow"})
	return binary, run(ctx, "go", args...)
}
