package harness

import (
	"bytes"
	"sync/atomic"
)

// A Tally counts statements on their way to the server.
type Tally struct {
	atomic.Int64

	user, contains []byte
}

// Tally counts, from now on, an account's statements that contain a text. Every statement contains "".
func (l *Link) Tally(account Account, contains string) *Tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	tally := &Tally{user: []byte(account.User), contains: []byte(contains)}
	l.tallies = append(l.tallies, tally)
	return tally
}

func (l *Link) count(login, packet []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, tally := range l.tallies {
		for statement := range bytes.SplitSeq(packet, []byte(";")) {
			if bytes.Contains(login, tally.user) && bytes.Contains(statement, tally.contains) {
				tally.Add(1)
			}
		}
	}
}
