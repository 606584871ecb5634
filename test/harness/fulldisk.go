package harness

import (
	"errors"
	"os"
	"os/exec"
)

// withoutFileSpace lets the command create files but write no byte to them, as on a full disk.
// Unlike a small mount, a limit needs no privilege.
func withoutFileSpace(cmd *exec.Cmd, logFile string) {
	cmd.Args = append([]string{"sh", "-c", `ulimit -f 0 && exec "$@"`, "sh"}, cmd.Args...)
	cmd.Path = "/bin/sh"
	cmd.Stdout, cmd.Stderr = pipedFile(logFile), pipedFile(logFile)
}

// pipedFile is a path to append to. A child reaches it by a pipe, which its limits do not bind.
type pipedFile string

func (path pipedFile) Write(text []byte) (int, error) {
	file, err := os.OpenFile(string(path), os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return 0, err
	}
	n, err := file.Write(text)
	return n, errors.Join(err, file.Close())
}
