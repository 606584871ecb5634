// Package testserver runs a throwaway MySQL or MariaDB server for tests and benchmarks.
// It listens on loopback, keeps everything in a temporary directory and reads no option file.
package testserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/go-sql-driver/mysql"

	"github.com/hotrow/hotrow/internal/net/certs"
	"github.com/hotrow/hotrow/internal/tool/child"
)

// AdminUser has every privilege, from any host, with Server.AdminPassword.
const AdminUser = "admin"

// Options say which server to run and how.
type Options struct {
	// Server is mysql-8.0, mysql-8.4, mysql-9, mariadb, mariadb-11.8, a Topology or the path of a mysqld. The default is
	// $HOTROW_SERVER, else a server on PATH, else mysql-8.4. Names with a version are installed on demand.
	Server string
	// Durable syncs the redo and binary logs at each commit, as in production.
	// Without it a commit survives Kill, but would not survive a power cut.
	Durable bool
	// Flags follow the built-in ones, and so override them.
	Flags []string
}

// Server is a running server with TLS and the binary log on.
type Server struct {
	Address       string // 127.0.0.1:port
	Port          int
	Socket        string // root needs no password here
	AdminPassword string
	CertFile      string // valid for 127.0.0.1 and localhost, and its own authority
	KeyFile       string
	Version       string // as VERSION() gives it
	MariaDB       bool
	Topology      Topology // empty for a server on its own
	BinDir        string   // where mysqld is
	Dir           string   // removed by Close

	program    program
	options    Options
	port       child.Port
	process    *child.Process
	galeraPort child.Port
}

// Start runs a server with no user data and waits until it takes connections.
func Start(ctx context.Context, options Options) (*Server, error) {
	options.Server = cmp.Or(options.Server, os.Getenv("HOTROW_SERVER"))
	if topology := TopologyOf(options.Server); topology != "" {
		if options.Durable {
			return nil, fmt.Errorf("%s is for tests only: its commits are not synced", topology)
		}
		cluster, err := StartCluster(ctx, topology, 1, options.Flags...)
		if err != nil {
			return nil, err
		}
		return cluster[0], nil
	}
	return startAlone(ctx, options, rand.Text())
}

func startAlone(ctx context.Context, options Options, adminPassword string) (*Server, error) {
	program, err := locate(ctx, options.Server)
	if err != nil {
		return nil, err
	}
	template, err := program.template(ctx, options.Flags)
	if err != nil {
		return nil, err
	}
	port, err := child.ReservePort()
	if err != nil {
		return nil, err
	}
	parent := os.TempDir()
	if options.Durable { // a sync costs nothing where the temporary directory is in memory
		parent = filepath.Dir(template)
	}
	dir, err := os.MkdirTemp(parent, "hotrow-server-")
	if err != nil {
		port.Release()
		return nil, err
	}
	s := &Server{
		Address: port.Address(), Port: port.Number, Socket: filepath.Join(dir, "sock"), AdminPassword: adminPassword,
		CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem"),
		MariaDB: program.mariaDB(), BinDir: filepath.Dir(program.path), Dir: dir,
		program: program, options: options, port: port,
	}
	if err := s.firstStart(ctx, template); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) firstStart(ctx context.Context, template string) error {
	pair, err := certs.SelfSigned([]string{"localhost", "127.0.0.1"}) // MariaDB makes none by itself, and MySQL's names no host
	err = errors.Join(err,
		os.WriteFile(s.CertFile, pair, 0o600), os.WriteFile(s.KeyFile, pair, 0o600),
		os.CopyFS(s.path("data"), os.DirFS(template)), os.Mkdir(s.path("tmp"), 0o700))
	if err != nil {
		return err
	}
	if err := s.Restart(ctx); err != nil {
		return err
	}
	// Kept out of the binary log, so that a replica can follow it from the start.
	return s.execute(ctx, fmt.Sprintf(`SET sql_log_bin=0;
		DROP USER IF EXISTS root@'127.0.0.1', root@'::1';
		CREATE USER %[1]s IDENTIFIED BY '%[2]s';
		GRANT ALL ON *.* TO %[1]s WITH GRANT OPTION`, AdminUser, s.AdminPassword))
}

func (s *Server) path(name string) string { return filepath.Join(s.Dir, name) }

func (p program) baseFlags(dataDir string) []string {
	flags := []string{"--no-defaults", "--datadir=" + dataDir, "--skip-name-resolve"}
	if os.Geteuid() == 0 {
		flags = append(flags, "--user=root")
	}
	return append(flags, p.relocationFlags()...)
}

func (s *Server) flags() []string {
	flags := append(s.program.baseFlags(s.path("data")),
		"--bind-address=127.0.0.1", "--port="+strconv.Itoa(s.Port), "--socket="+s.Socket,
		"--pid-file="+s.path("pid"), "--tmpdir="+s.path("tmp"), "--secure-file-priv="+s.path("tmp"),
		"--ssl-cert="+s.CertFile, "--ssl-key="+s.KeyFile,
		"--server-id="+strconv.Itoa(s.Port), "--log-bin=binlog", "--relay-log=relay", "--log-bin-trust-function-creators=1",
		"--max-connections=1300", "--back-log=1300", "--max-allowed-packet=64M", "--local-infile=1",
		"--character-set-server=utf8mb4")
	if s.MariaDB {
		flags = append(flags, "--binlog-format=ROW")
	} else {
		flags = append(flags, "--loose-mysqlx=OFF", "--collation-server=utf8mb4_0900_ai_ci")
	}
	switch {
	case s.options.Durable:
		flags = append(flags, "--innodb-flush-log-at-trx-commit=1", "--sync-binlog=1")
	case s.MariaDB:
		flags = append(flags, "--innodb-flush-log-at-trx-commit=2", "--innodb-log-file-size=16M", "--debug-no-sync")
	default:
		flags = append(flags, "--innodb-flush-log-at-trx-commit=2", "--sync-binlog=0", "--innodb-redo-log-capacity=32M",
			"--innodb-doublewrite=OFF", "--innodb-flush-method=nosync")
	}
	return append(flags, s.options.Flags...)
}

// Restart starts the server again on the same data and port, after a Stop if it is running.
func (s *Server) Restart(ctx context.Context) error {
	s.Stop()
	log, err := os.OpenFile(s.path("log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.CommandContext(context.WithoutCancel(ctx), s.program.path, s.flags()...)
	cmd.Stdout, cmd.Stderr = log, log
	s.process, err = child.Spawn(cmd)
	if err != nil {
		return err
	}
	// Only this server can answer on the socket, whatever else might have taken the port.
	return s.await(ctx, func(ctx context.Context, root *sql.DB) error {
		return root.QueryRowContext(ctx, "SELECT VERSION()").Scan(&s.Version)
	})
}

// await polls over the socket until ready succeeds.
func (s *Server) await(ctx context.Context, ready func(context.Context, *sql.DB) error) error {
	return s.asRoot(func(root *sql.DB) error {
		return s.process.Await(ctx, func(ctx context.Context) error { return ready(ctx, root) })
	})
}

func (s *Server) execute(ctx context.Context, statements string) error {
	return s.asRoot(func(root *sql.DB) error {
		_, err := root.ExecContext(ctx, statements)
		return err
	})
}

// asRoot adds what the server has printed to an error of work's.
func (s *Server) asRoot(work func(*sql.DB) error) error {
	config := mysql.NewConfig()
	config.User, config.Net, config.Addr = "root", "unix", s.Socket
	config.MultiStatements, config.Logger = true, &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return err
	}
	root := sql.OpenDB(connector)
	defer root.Close()
	if err := work(root); err != nil {
		log, _ := os.ReadFile(s.path("log")) // Restart has made it
		return fmt.Errorf("%w\n%s", err, log)
	}
	return nil
}

// PID is the server's process id.
func (s *Server) PID() int { return s.process.PID() }

// Stop shuts the server down cleanly and keeps its data.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Signal(syscall.SIGTERM) // fails only if it has ended already
		<-s.process.Exited()
	}
}

// Kill is kill -9, and keeps the data.
func (s *Server) Kill() {
	if s.process != nil {
		s.process.Kill()
	}
}

// Close ends the server and removes its data.
func (s *Server) Close() error {
	s.Kill()
	s.port.Release()
	s.galeraPort.Release()
	return os.RemoveAll(s.Dir)
}
