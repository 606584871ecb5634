package journal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// ErrLocked means that another process has the directory.
var ErrLocked = errors.New("another hotrow is using it; give each instance its own state_dir")

// Lock creates a directory and keeps other processes out of it until Close, or until this one dies.
func Lock(dir string) (io.Closer, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("creating state_dir: %w", err)
	}
	file, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("locking state_dir: %w", err)
	}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err != nil {
		_ = file.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = ErrLocked
		}
		return nil, fmt.Errorf("state_dir %q is locked: %w", dir, err)
	}
	return file, nil
}

func segmentPath(dir string, number uint64) string {
	return filepath.Join(dir, fmt.Sprintf("%012d%s", number, segmentSuffix))
}

// segmentNumbers lists a directory's segments, oldest first.
func segmentNumbers(dir string) ([]uint64, error) {
	entries, err := os.ReadDir(dir)
	var numbers []uint64
	for _, entry := range entries {
		digits, isSegment := strings.CutSuffix(entry.Name(), segmentSuffix)
		if number, err := strconv.ParseUint(digits, 10, 64); isSegment && err == nil {
			numbers = append(numbers, number)
		}
	}
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return numbers, err
}

// SyncDir makes the creation and removal of a directory's files durable.
func SyncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// MayExist reports whether a directory may hold a journal.
func MayExist(dir string) bool {
	files, err := os.ReadDir(dir)
	return len(files) > 0 || errors.Is(err, os.ErrPermission)
}

// Remove deletes a journal, oldest segment first, so that a crash leaves no gap.
func Remove(dir string) error {
	numbers, err := segmentNumbers(dir)
	for i := 0; err == nil && i < len(numbers); i++ {
		err = removeSegment(dir, numbers[i])
	}
	return err
}

func removeSegment(dir string, number uint64) error {
	if err := os.Remove(segmentPath(dir, number)); err != nil && !os.IsNotExist(err) {
		return err
	}
	return SyncDir(dir)
}
