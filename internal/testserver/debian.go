package testserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// debianSuites are the Debian releases that have each MariaDB release.
var debianSuites = map[string]string{"mariadb-11.8": "trixie"}

// debianPrograms are what mariadb-install-db runs, the server and its client. The last marks a whole installation.
var debianPrograms = []string{"bin/my_print_defaults", "bin/resolveip", "sbin/mariadbd", "bin/mariadb"}

// installFromDebian unpacks a MariaDB release into dir, with the libraries of its Debian release.
// No package script runs and nothing is mounted, so the system stays as it is.
func installFromDebian(ctx context.Context, suite, dir string) error {
	debootstrap := onPath("debootstrap", "/usr/sbin/debootstrap")
	if debootstrap == "" {
		return errors.New("debootstrap is not on PATH (Debian, Ubuntu: apt-get install debootstrap)")
	}
	root := filepath.Join(dir, "root")
	downloads := root + "-downloads"
	args := append([]string{"--download-only", "--variant=minbase", "--include=mariadb-server", suite, downloads}, debianMirror(ctx)...)
	if err := run(ctx, debootstrap, args...); err != nil {
		return err
	}
	packages, err := filepath.Glob(filepath.Join(downloads, "var/cache/apt/archives/*.deb"))
	if err != nil {
		return err
	}
	for _, file := range packages {
		if err := run(ctx, "dpkg-deb", "--extract", file, root); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(downloads), wrapPrograms(dir, root))
}

// debianMirror is the mirror that apt uses, or nothing, which leaves the choice to debootstrap.
func debianMirror(ctx context.Context) []string {
	printed, _ := exec.CommandContext(ctx, "apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").Output()
	mirrors := strings.Fields(string(printed))
	return mirrors[:min(len(mirrors), 1)]
}

// wrapPrograms makes dir look like an installation, whose programs run under root's own dynamic loader.
func wrapPrograms(dir, root string) error {
	loaders, err := filepath.Glob(filepath.Join(root, "usr/lib/*-linux-gnu/ld-linux-*"))
	if err != nil || len(loaders) == 0 {
		return errors.Join(err, fmt.Errorf("no dynamic loader in %s", root))
	}
	err = errors.Join(
		os.Mkdir(filepath.Join(dir, "bin"), 0o700), os.Mkdir(filepath.Join(dir, "sbin"), 0o700),
		os.Symlink("root/usr/lib", filepath.Join(dir, "lib")), os.Symlink("root/usr/share", filepath.Join(dir, "share")),
		os.Symlink("../root/usr/bin/mariadb-install-db", filepath.Join(dir, "bin/mariadb-install-db")))
	if err != nil {
		return err
	}
	for _, program := range debianPrograms {
		script := fmt.Sprintf("#!/bin/sh\nexec %s --library-path %s %s \"$@\"\n",
			shellQuote(loaders[0]), shellQuote(filepath.Dir(loaders[0])), shellQuote(filepath.Join(root, "usr", program)))
		if err := os.WriteFile(filepath.Join(dir, program), []byte(script), 0o700); err != nil {
			return err
		}
	}
	return nil
}

// relocationFlags tell a server that was unpacked, rather than installed, where its files are.
func (p program) relocationFlags() []string {
	if debianSuites[filepath.Base(p.beside(""))] == "" {
		return nil
	}
	return []string{"--basedir=" + p.beside(""), "--plugin-dir=" + p.beside("lib/mysql/plugin"), "--lc-messages-dir=" + p.beside("share/mariadb")}
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
