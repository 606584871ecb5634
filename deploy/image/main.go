// Command image builds hotrow's container image from scratch, with no container engine and no registry.
// It writes an archive for `docker load`, `podman load` or `crane push`. Run it with `make image`.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const (
	defaultTag         = "hotrow:local"
	debianCertificates = "/etc/ssl/certs/ca-certificates.crt"
)

type options struct{ source, output, tag, arch, certificates string }

func main() {
	var o options
	flag.StringVar(&o.source, "source", "../..", "the top of the repository")
	flag.StringVar(&o.output, "output", "hotrow-image.tar", "the archive to write")
	flag.StringVar(&o.tag, "tag", defaultTag, "the image's name")
	flag.StringVar(&o.arch, "arch", runtime.GOARCH, "the processor, such as amd64 or arm64")
	flag.StringVar(&o.certificates, "certificates", debianCertificates, "the PEM file of authorities that the image trusts")
	flag.Parse()
	if err := write(context.Background(), o); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
	fmt.Println(o.output)
}

func write(ctx context.Context, o options) error {
	tag, err := name.NewTag(o.tag)
	if err != nil {
		return fmt.Errorf("-tag: %w", err)
	}
	certificates, err := os.ReadFile(o.certificates)
	if err != nil {
		return fmt.Errorf("name this system's certificate authorities with -certificates: %w", err)
	}
	binary, err := compile(ctx, o.source, o.arch)
	if err != nil {
		return err
	}
	image, err := assemble(binary, certificates, o.arch)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(o.output), 0o755); err != nil {
		return err
	}
	return tarball.WriteToFile(o.output, tag, image)
}
