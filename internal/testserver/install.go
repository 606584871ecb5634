package testserver

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const defaultServer = "mysql-8.4"

var condaVersions = map[string]string{"mysql-8.0": "8.0", "mysql-8.4": "8.4", "mysql-9": "9"}

// program is an installed server.
type program struct {
	path    string
	version string // as --version prints it
}

func (p program) mariaDB() bool { return strings.Contains(p.version, "MariaDB") }

// beside returns a path in the installation.
func (p program) beside(name string) string { return filepath.Join(p.path, "../..", name) }

func locate(ctx context.Context, name string) (program, error) {
	path, err := locatePath(ctx, name)
	if err != nil {
		return program{}, err
	}
	version, err := exec.CommandContext(ctx, path, "--no-defaults", "--version").Output()
	if err != nil {
		return program{}, fmt.Errorf("running %s --version: %w", path, err)
	}
	return program{path: path, version: string(version)}, nil
}

func locatePath(ctx context.Context, name string) (string, error) {
	name = cmp.Or(name, onPath("mysqld", "mariadbd"), defaultServer)
	switch {
	case name == "mariadb":
		if path := onPath("mariadbd", "/usr/sbin/mariadbd"); path != "" {
			return path, nil
		}
		return "", errors.New("no mariadbd on PATH: install MariaDB (Debian, Ubuntu: apt-get install mariadb-server)")
	case condaVersions[name] != "":
		dir, err := cached(name, "bin/mysqld", func(dir string) error {
			fmt.Fprintf(os.Stderr, "Installing %s from conda-forge into %s\n", name, dir)
			return installFromConda(ctx, condaVersions[name], dir)
		})
		return filepath.Join(dir, "bin/mysqld"), err
	case debianSuites[name] != "":
		dir, err := cached(name, debianPrograms[len(debianPrograms)-1], func(dir string) error {
			fmt.Fprintf(os.Stderr, "Installing %s from Debian %s into %s\n", name, debianSuites[name], dir)
			return installFromDebian(ctx, debianSuites[name], dir)
		})
		return filepath.Join(dir, "sbin/mariadbd"), err
	case filepath.IsAbs(name):
		return exec.LookPath(name)
	}
	return "", fmt.Errorf("HOTROW_SERVER is %q: use mysql-8.0, mysql-8.4, mysql-9, mariadb, mariadb-11.8, "+
		"galera, group-replication, group-replication-multi or the absolute path of a mysqld", name)
}

// onPath returns the first of the programs that can be run, or "".
func onPath(names ...string) string {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

func installFromConda(ctx context.Context, version, dir string) error {
	if onPath("micromamba") == "" {
		return errors.New("micromamba is not on PATH. Install it, or install a server " +
			"(Debian, Ubuntu: apt-get install mariadb-server; macOS: brew install mysql) " +
			"and set HOTROW_SERVER to mariadb or to the path of its mysqld")
	}
	return run(ctx, "micromamba", "create", "-y", "-q", "-p", dir, "--override-channels", "-c", "conda-forge", "mysql-server="+version, "mysql-client="+version)
}

// template returns a freshly initialised data directory for a server with these flags. It must only be copied.
func (p program) template(ctx context.Context, flags []string) (string, error) {
	// MySQL refuses a data directory that was initialised under another value.
	lasting := slices.DeleteFunc(slices.Clone(flags), func(flag string) bool { return !strings.HasPrefix(flag, "--lower-case-table-names") })
	name := fmt.Sprintf("data-%.6x", sha256.Sum256([]byte(p.path+p.version+strings.Join(lasting, " "))))
	dir, err := cached(name, "data", func(dir string) error {
		partial := filepath.Join(dir, "partial")
		if err := os.MkdirAll(partial, 0o700); err != nil {
			return err
		}
		if err := p.initialise(ctx, partial, lasting); err != nil {
			return err
		}
		// Without this file each copy makes its own UUID, as replication needs.
		if err := os.RemoveAll(filepath.Join(partial, "auto.cnf")); err != nil {
			return err
		}
		return os.Rename(partial, filepath.Join(dir, "data"))
	})
	return filepath.Join(dir, "data"), err
}

func (p program) initialise(ctx context.Context, dir string, more []string) error {
	flags := slices.Concat(p.baseFlags(dir), []string{"--tmpdir=" + filepath.Dir(dir)}, more)
	if !p.mariaDB() {
		return run(ctx, p.path, append(flags, "--initialize-insecure", "--innodb-redo-log-capacity=8M")...)
	}
	installer := cmp.Or(onPath(p.beside("scripts/mariadb-install-db")), p.beside("bin/mariadb-install-db"))
	return run(ctx, installer, append(flags, "--auth-root-authentication-method=normal", "--skip-test-db", "--innodb-log-file-size=16M")...)
}

// cached returns a directory of the user's cache, after calling fill if it lacks the file proof.
// Processes take turns, so none sees it half filled.
func cached(name, proof string, fill func(dir string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "hotrow", name)
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return "", err
	}
	lock, err := os.OpenFile(dir+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	if _, err := os.Stat(filepath.Join(dir, proof)); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", errors.Join(fmt.Errorf("installing %s: %w", name, err), os.RemoveAll(dir))
	}
	return dir, nil
}

func run(ctx context.Context, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
