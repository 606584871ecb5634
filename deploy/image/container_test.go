package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/hotrow/hotrow/test/harness"
)

// builtImage is read back from the archive that `make image` would write.
var builtImage func() (v1.Image, error)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "hotrow-image-test-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	builtImage = sync.OnceValues(func() (v1.Image, error) {
		o := options{source: "../..", output: filepath.Join(dir, "image.tar"), tag: defaultTag, arch: runtime.GOARCH, certificates: debianCertificates}
		if err := write(context.Background(), o); err != nil {
			return nil, err
		}
		return tarball.ImageFromPath(o.output, nil)
	})
	harness.Main(m)
}

// container is the unpacked image. Its processes see only its files, and run as its user.
type container struct {
	t      *testing.T
	root   string
	config v1.Config
}

func unpack(t *testing.T) container {
	if os.Geteuid() != 0 {
		t.Fatal("this test needs root, to change its root directory and its user")
	}
	image, err := builtImage()
	harness.Must(t, err)
	file, err := image.ConfigFile()
	harness.Must(t, err)
	c := container{t, t.TempDir(), file.Config}
	harness.Must(t, os.Chmod(c.root, 0o755))
	files := mutate.Extract(image)
	defer files.Close()
	untar := exec.CommandContext(t.Context(), "tar", "-x", "--numeric-owner", "-C", c.root)
	untar.Stdin, untar.Stderr = files, os.Stderr
	harness.Must(t, untar.Run())
	return c
}

// put makes a file as a mount under fsGroup has it.
func (c container) put(path, content string) {
	path = filepath.Join(c.root, path)
	harness.Must(c.t, os.MkdirAll(filepath.Dir(path), 0o755))
	harness.Must(c.t, os.WriteFile(path, []byte(content), 0o440))
	harness.Must(c.t, os.Chown(path, 0, userID))
}

func (c container) command(args ...string) *exec.Cmd {
	var user syscall.Credential
	_, err := fmt.Sscanf(c.config.User, "%d:%d", &user.Uid, &user.Gid)
	if err != nil || user.Uid == 0 {
		c.t.Fatalf("the image's user is %q", c.config.User)
	}
	if len(args) == 0 {
		args = c.config.Cmd
	}
	cmd := exec.CommandContext(c.t.Context(), c.config.Entrypoint[0], slices.Concat(c.config.Entrypoint[1:], args)...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = c.config.WorkingDir, c.config.Env, &syscall.SysProcAttr{Chroot: c.root, Credential: &user}
	return cmd
}
