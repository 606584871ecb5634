package behind

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/hotrow/hotrow/internal/mode/behind/journal"
)

const asideFile = "set-aside.jsonl"

// asideEntry is one line of the set-aside file. A crash can repeat one, with the same run and first position.
type asideEntry struct {
	Version       int       `json:"version"`
	Time          time.Time `json:"time"`
	Table         string    `json:"table"`
	Error         string    `json:"error"`
	SQL           string    `json:"sql"`
	Statements    int       `json:"statements"`
	Run           string    `json:"run"`
	FirstPosition uint64    `json:"first_position"`
	LastPosition  uint64    `json:"last_position"`
}

// setAside moves the changes that the server refused for good into a file. That ends them whether or not the flush commits.
func (f *flush) setAside() error {
	t, s := f.table, f.table.store
	for _, p := range f.parts {
		if p.refusal == nil || p.taken.last == 0 {
			continue
		}
		err := s.appendAside(asideEntry{
			Version: 1, Time: time.Now().UTC(), Table: t.label, Error: p.refusal.Error(),
			SQL: f.updateSQL(p), Statements: p.taken.statements,
			Run: hex.EncodeToString(s.run[:]), FirstPosition: p.taken.first, LastPosition: p.taken.last,
		})
		if err != nil {
			p.taken, p.blocked = layer{}, true
			if f.waits {
				return fmt.Errorf("setting aside a change that the server refused: %w", err)
			}
			continue // it tries again alone
		}
		s.setAside.WithLabelValues(t.label).Add(float64(p.taken.statements))
		t.log.Error("the server refused acknowledged changes; they are set aside",
			"file", filepath.Join(s.Config.StateDir, asideFile), "statements", p.taken.statements, "error", p.refusal)
		s.mu.Lock()
		t.confirm(p.row, p.taken.last)
		t.stripe(p.row.id).released = s.tick()
		s.mu.Unlock()
	}
	return nil
}

func (s *store) appendAside(entry asideEntry) error {
	s.aside.Lock()
	defer s.aside.Unlock()
	file, err := os.OpenFile(filepath.Join(s.Config.StateDir, asideFile), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	before, err := file.Stat()
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(entry), file.Sync(), journal.SyncDir(s.Config.StateDir)); err != nil {
		return errors.Join(err, file.Truncate(before.Size()))
	}
	return nil
}
