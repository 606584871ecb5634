package rulesfile

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/hotrow/hotrow/internal/config/rules"
)

// Store writes the file. If the shell has opened it with >>, appending is that output. It is used if it can be,
// since whatever else the shell writes there would be lost with a replaced file.
func (m *Merge) Store(appending *os.File) error {
	if len(m.Added) == 0 {
		return nil
	}
	if suffix, appends := bytes.CutPrefix(m.after, m.before); appends && appending != nil {
		_, err := appending.Write(suffix)
		return err
	}
	if err := m.replace(); err != nil {
		return fmt.Errorf("%s: nothing was written: %w", m.path, err)
	}
	return nil
}

// replace takes one step, so that a running hotrow never reads a part. Links, mode and owner stay.
func (m *Merge) replace() error {
	target, err := filepath.EvalSymlinks(m.path)
	if err != nil {
		return err
	}
	old, err := os.OpenFile(target, os.O_WRONLY, 0) // a rename would not respect a read-only file
	if err != nil {
		return err
	}
	defer old.Close()
	info, err := old.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", target)
	}
	file, err := renameio.NewPendingFile(target, renameio.WithTempDir(filepath.Dir(target)), renameio.WithStaticPermissions(info.Mode().Perm()))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if owner, ok := info.Sys().(*syscall.Stat_t); ok {
		if err := file.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
			return fmt.Errorf("keeping its owner: %w", err)
		}
	}
	if _, err := file.Write(m.after); err != nil {
		return err
	}
	if now, err := rules.Read(target); err != nil || !bytes.Equal(now, m.before) {
		return fmt.Errorf("%s has changed meanwhile; run the command again", target)
	}
	return file.CloseAtomicallyReplace()
}

var anyContent = regexp.MustCompile(`(?m)^\s*[^#\s]`)

// Behind returns the path of the rules file that output is redirected to, or "". config is where one is expected.
func Behind(output *os.File, config string) string {
	opened, err := output.Stat()
	if err != nil || !opened.Mode().IsRegular() {
		return ""
	}
	if expected, err := os.Stat(config); err == nil && os.SameFile(opened, expected) {
		if stored, err := rules.Read(config); err == nil && !anyContent.MatchString(decode(stored)) {
			return ""
		}
		return config
	}
	path, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", output.Fd())) // only Linux tells
	// What cannot be read has no backend.
	stored, _ := rules.Read(path)
	top, _ := rules.Tree(path, stored)
	if backend, _ := find(top, "backend"); backend == nil {
		return ""
	}
	return path
}
