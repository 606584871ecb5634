package batcher

import "slices"

// enlist takes each row's sums. They stay queued, and may still be withdrawn.
func (f *flush) enlist() {
	f.queue.mu.Lock()
	defer f.queue.mu.Unlock()
	for _, p := range f.parts {
		*p = part{row: p.row, members: make([]member, 0, len(p.row.waiting)+f.queue.away/len(f.parts))}
		p.row.magnitude = 0
		for _, t := range p.row.waiting {
			t.late = false
			if t.Kind == Sum {
				p.members = append(p.members, member{ticket: t})
			}
		}
	}
}

// admitLatecomers takes the sums that came while the rows were being locked, which saves them a commit's wait.
func (f *flush) admitLatecomers() {
	q := f.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if p := f.parts[0]; len(f.parts) == 1 && p.locked && !p.closed && !q.spread {
		q.linger()
	}
	for _, p := range f.parts {
		if !p.locked || p.closed || q.Detours(p.row.key) {
			continue
		}
		for _, t := range p.row.waiting {
			if !t.late || t.Kind != Sum || t.Update.MayWait() && len(f.parts) > 1 {
				continue
			}
			if step, joined := f.batch.Join(p.lookup, t.Update); joined {
				p.members = append(p.members, member{ticket: t, step: step})
				p.row.magnitude -= t.Update.Magnitude
			}
		}
	}
}

// claim commits the flush to the tickets of its locked rows that are still waiting.
// One whose client may have heard of a failure is left to its own connection.
func (f *flush) claim() {
	f.queue.mu.Lock()
	defer f.queue.mu.Unlock()
	for _, p := range f.parts {
		if !p.locked {
			continue
		}
		for _, m := range p.members {
			if m.ticket.state != withdrawn && m.ticket.abandoned.Load() {
				m.ticket.handBack(ReasonGaveUp)
			}
		}
		p.members = slices.DeleteFunc(p.members, func(m member) bool { return m.ticket.state == withdrawn || m.ticket.Kind != Sum })
		for i := range p.members {
			p.members[i].claimed, p.members[i].ticket.state = true, claimed
		}
	}
}

// unclaim lets a row's tickets leave again, since the flush has yet to wait for its lock.
func (f *flush) unclaim(p *part) {
	f.queue.mu.Lock()
	defer f.queue.mu.Unlock()
	for i := range p.members {
		p.members[i].claimed, p.members[i].ticket.state = false, waiting
	}
}

func (f *flush) claimedCount() (count int) {
	for _, p := range f.parts {
		if len(p.members) > 0 && p.members[0].claimed {
			count += len(p.members)
		}
	}
	return count
}
