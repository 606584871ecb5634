package backend

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// DemotionGrace is how long a statement on a demoted primary gets for its answer.
const DemotionGrace = time.Second

// Primary is one server's time as the writable one. That of a single address ends only as hotrow stops.
type Primary struct {
	Address string

	term   context.Context
	demote context.CancelFunc
}

func newPrimary(address string) *Primary {
	p := &Primary{Address: address}
	p.term, p.demote = context.WithCancel(context.Background())
	return p
}

// Demoted reports whether the server has turned read-only, or another has taken its place.
func (p *Primary) Demoted() bool { return p.term.Err() != nil }

// OnDemotion has f run then, unless stop is called first.
func (p *Primary) OnDemotion(f func()) (stop func() bool) { return context.AfterFunc(p.term, f) }

// view is the outcome of one look at all servers.
type view struct {
	primary   *Primary // nil if there is none
	doubt     error    // why new clients get no server
	standings []Standing
	last      string // the identity of the latest primary
	failovers int
	at        time.Time
	outdated  chan struct{} // closed by the next look
}

// current looks by itself where nothing watches, as in a command that runs once.
func (s *site) current() *view {
	v := s.view.Load()
	if s.probes == nil || !v.at.IsZero() && (s.watched.Load() || time.Since(v.at) < probeRetry) {
		return v
	}
	return s.lookAfter(v)
}

// lookAfter returns a view that is newer than seen.
func (s *site) lookAfter(seen *view) *view {
	s.looking.Lock()
	defer s.looking.Unlock()
	if v := s.view.Load(); v != seen {
		return v
	}
	standings := make([]Standing, len(s.probes))
	var asking sync.WaitGroup
	for i, p := range s.probes {
		asking.Go(func() {
			p.refresh(s.target.Load(), seen.primary == nil || seen.doubt != nil)
			standings[i] = p.Standing
			if !s.watched.Load() {
				p.close()
			}
		})
	}
	asking.Wait()
	next := seen.followedBy(standings)
	if seen.primary != nil && seen.primary != next.primary {
		seen.primary.demote()
	}
	s.view.Store(next)
	close(seen.outdated)
	return next
}

// followedBy decides who the primary is. One that cannot be asked stays so until another is writable,
// since the fault may lie with hotrow's account alone.
func (v *view) followedBy(standings []Standing) *view {
	next := &view{primary: v.primary, standings: standings, last: v.last, failovers: v.failovers, at: time.Now(), outdated: make(chan struct{})}
	var incumbent Standing
	var candidates []Standing // each server once, though several addresses may lead to it
	for _, s := range standings {
		if v.primary != nil && s.Address == v.primary.Address {
			incumbent = s
			if s.Err == nil && (!s.Writable || s.identity != v.last) {
				next.primary = nil
			}
		}
		if s.Writable && !slices.ContainsFunc(candidates, func(c Standing) bool { return c.identity == s.identity }) {
			candidates = append(candidates, s)
		}
	}
	switch {
	case len(candidates) > 1:
		next.doubt = doubt("several servers are writable, and hotrow does not choose between them", standings)
	case len(candidates) == 0:
		if next.primary == nil {
			next.doubt = doubt("no server is known to be writable", standings)
		}
	case next.primary != nil && (incumbent.Writable || incumbent.withholds() && candidates[0].identity == v.last):
	case incumbent.withholds():
		next.doubt = doubt("another server is writable, and the primary does not say whether it still is", standings)
	default:
		next.primary, next.last = newPrimary(candidates[0].Address), candidates[0].identity
		if v.last != "" && v.last != next.last {
			next.failovers++
		}
	}
	return next
}

// doubt is an ErrAccount if that is all that keeps hotrow from asking any server.
func doubt(why string, standings []Standing) error {
	var each []string
	refused, answered := false, false
	for _, s := range standings {
		each = append(each, s.String())
		refused, answered = refused || errors.Is(s.Err, ErrAccount), answered || s.Err == nil
	}
	err := fmt.Errorf("%s: %s", why, strings.Join(each, "; "))
	if refused && !answered {
		return accountError{err}
	}
	return err
}

// AwaitPrimary returns the server for a new client. While there is none, or several, it waits for patience.
func (p *Pool) AwaitPrimary(patience time.Duration) (*Primary, error) {
	for deadline := time.Now().Add(patience); ; {
		v := p.site.current()
		if v.doubt == nil {
			return v.primary, nil
		}
		select {
		case <-v.outdated:
		case <-time.After(time.Until(deadline)):
			return nil, v.doubt
		}
	}
}

// Blind reports whether clients get no server because hotrow has not asked a list of addresses yet, or its account may not.
func (p *Pool) Blind() bool {
	v := p.site.view.Load()
	refused := slices.ContainsFunc(v.standings, func(s Standing) bool { return errors.Is(s.Err, ErrAccount) })
	return v.doubt != nil && refused || v.doubt == nil && v.primary == nil
}

// Standings says how each server of a list stands. It is empty for a single address.
func (p *Pool) Standings() []Standing { return p.site.current().standings }
