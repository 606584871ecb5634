package main

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const (
	userID     = 65532
	binaryPath = "/usr/local/bin/hotrow"
	configDir  = "/etc/hotrow"
	stateDir   = "/var/lib/hotrow"
)

// settings are those of deploy/Dockerfile.
var settings = v1.Config{
	User:         fmt.Sprintf("%d:%[1]d", userID),
	Env:          []string{"PATH=/usr/local/bin"},
	WorkingDir:   configDir,
	Volumes:      map[string]struct{}{stateDir: {}},
	ExposedPorts: map[string]struct{}{"3307/tcp": {}, "9307/tcp": {}},
	Entrypoint:   []string{binaryPath},
	Cmd:          []string{"serve"},
}

// compile links statically, since the image has no C library.
func compile(ctx context.Context, source, arch string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "hotrow-image-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary := filepath.Join(dir, "hotrow")
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags", "-s -w", "-o", binary, "./cmd/hotrow")
	build.Dir, build.Env = source, append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("compiling hotrow: %w\n%s", err, output)
	}
	return os.ReadFile(binary)
}

// assemble sets no times, so that the same inputs give the same digest.
func assemble(binary, certificates []byte, arch string) (v1.Image, error) {
	files, err := archive([]file{
		{path: "/etc/"}, {path: configDir + "/"}, {path: "/etc/ssl/"}, {path: "/etc/ssl/certs/"},
		{path: debianCertificates, content: certificates, mode: 0o644},
		{path: "/usr/"}, {path: "/usr/local/"}, {path: "/usr/local/bin/"},
		{path: binaryPath, content: binary, mode: 0o755},
		{path: "/var/"}, {path: "/var/lib/"}, {path: stateDir + "/", owner: userID},
	})
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil }, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: arch, Config: settings, RootFS: v1.RootFS{Type: "layers"}})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// file is a directory if its path ends in a slash.
type file struct {
	path    string
	content []byte
	mode    int64
	owner   int
}

func archive(files []file) ([]byte, error) {
	var buffer bytes.Buffer
	writer := tar.NewWriter(&buffer)
	for _, f := range files {
		header := tar.Header{Name: f.path[1:], Typeflag: tar.TypeReg, Size: int64(len(f.content)), Mode: f.mode, Uid: f.owner, Gid: f.owner}
		if strings.HasSuffix(f.path, "/") {
			header.Typeflag, header.Mode = tar.TypeDir, 0o755
		}
		if err := writer.WriteHeader(&header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return buffer.Bytes(), err
}
