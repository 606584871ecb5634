package bucket

import (
	"slices"

	"github.com/shopspring/decimal"

	"github.com/hotrow/hotrow/internal/server/schema"
)

// A write that finds too little room in its slot keeps its shared lock on the base row, and two
// of those deadlock when they go on to write that row. So room is reserved here before a write is sent.
// Correctness never depends on these numbers: the write itself tests the slot.
// The methods in this file need bucketTable.mu.

var (
	firstLease         = decimal.New(64, 0) // in typical amounts
	four               = decimal.New(4, 0)
	largestExactDouble = decimal.New(1e15-1, 0)
)

// counterLimit is the largest total of a split counter: one that every way of computing gets right.
func counterLimit(c *schema.Column) decimal.Decimal {
	if c.Class == schema.Integer {
		return decimal.Min(c.Max, largestExactDouble)
	}
	return c.Max
}

// baseCeiling is the half of a counter's range that the base row may use while the row is split.
// The other half is shared out among the slots, so that a fold never overflows.
func baseCeiling(c *schema.Column) decimal.Decimal { return share(counterLimit(c), 2, c) }

// share divides an amount and rounds down to what the column holds.
func share(amount decimal.Decimal, parts int, c *schema.Column) decimal.Decimal {
	quotient, _ := amount.QuoRem(decimal.New(int64(parts), 0), int32(c.Scale))
	return quotient
}

// account is one counter of a split.
type account struct {
	capacity    decimal.Decimal // the most room that a slot may have; it never changes
	rooms       []room          // by slot
	base, lease decimal.Decimal // as the last fold left them
	bounded     bool            // the lease could not be as large as wanted

	wanted   decimal.Decimal
	smallest decimal.Decimal // of the amounts taken
	reserve  decimal.Decimal // what guards want to be left
	ranLow   bool
}

// room bounds what one slot has of one counter. Nothing is given back before a fold,
// since only the server knows what was rolled back.
type room struct {
	least, most    decimal.Decimal
	taking, adding decimal.Decimal // by writes in flight
}

func (s *split) account(a addition) *account {
	return &s.accounts[indexOf(s.layout.counters, a.column)]
}

func (s *split) noteDemand(c *rowChange) {
	for _, a := range c.additions {
		account, amount := s.account(a), a.taken()
		if amount.IsPositive() && (account.smallest.IsZero() || amount.LessThan(account.smallest)) {
			account.smallest, account.wanted = amount, decimal.Max(account.wanted, amount.Mul(firstLease))
		}
		account.reserve = decimal.Max(account.reserve, a.floor.Sub(amount))
	}
}

// chooseLeases returns what each slot should get of each counter, or nil if the row should not be split.
// Half of what is there stays in the base row, for other instances and for large amounts.
func (s *split) chooseLeases(available []decimal.NullDecimal) (leases []decimal.Decimal) {
	for i, c := range s.layout.counters {
		a, total := &s.accounts[i], available[i].Decimal
		if a.ranLow && !a.bounded {
			a.wanted = a.wanted.Mul(four)
		}
		most := decimal.Min(share(total.Sub(a.reserve), 2*len(a.rooms), c), share(a.capacity, 2, c))
		lease := decimal.Max(decimal.Zero, decimal.Min(a.wanted, most))
		a.bounded, a.ranLow = most.LessThan(a.wanted), false
		if !available[i].Valid || total.IsNegative() || total.GreaterThan(baseCeiling(c)) || a.capacity.IsZero() ||
			lease.LessThan(a.smallest.Add(a.smallest)) || slices.ContainsFunc(a.rooms, func(r room) bool { return r.taking.GreaterThan(lease) }) {
			return nil
		}
		leases = append(leases, lease)
	}
	return leases
}

// renew chooses new leases while the row is locked. Writes in flight will meet those, not the old ones.
func (s *split) renew(available []decimal.NullDecimal) []decimal.Decimal {
	leases := s.chooseLeases(available)
	for i, lease := range leases {
		a := &s.accounts[i]
		a.base = available[i].Decimal.Sub(lease.Mul(decimal.New(int64(len(a.rooms)), 0)))
		a.lease, a.reserve = lease, decimal.Zero
		for slot, r := range a.rooms {
			a.rooms[slot].least, a.rooms[slot].most = lease.Sub(r.taking), lease.Add(r.adding)
		}
	}
	s.leased = leases != nil
	select {
	case <-s.wake: // this fold answers it
	default:
	}
	return leases
}

func (s *split) hasRoom(slot int, c *rowChange) bool {
	return !slices.ContainsFunc(c.additions, func(a addition) bool {
		account := s.account(a)
		r := &account.rooms[slot]
		return r.least.Add(a.delta).IsNegative() || account.base.Add(r.least).LessThan(a.floor) ||
			a.peak.IsPositive() && r.most.Add(a.peak).GreaterThan(account.capacity)
	})
}

// chooseSlot returns the least busy slot with room, or -1. Sharing a busy one is a wait that InnoDB sees.
func (s *split) chooseSlot(c *rowChange) int {
	best := -1
	for range s.users {
		s.turn = (s.turn + 1) % len(s.users)
		if (best < 0 || s.users[s.turn] < s.users[best]) && s.hasRoom(s.turn, c) {
			best = s.turn
			if s.users[best] == 0 {
				break
			}
		}
	}
	return best
}

// beginWrite reserves room for a change, and asks for a fold when the slot runs low.
func (s *split) beginWrite(slot int, c *rowChange) {
	s.inFlight++
	for _, a := range c.additions {
		account, amount := s.account(a), a.taken()
		r := &account.rooms[slot]
		r.least, r.taking = r.least.Sub(amount), r.taking.Add(amount)
		r.most, r.adding = r.most.Add(a.peak), r.adding.Add(a.peak)
		if r.least.Mul(four).LessThanOrEqual(account.lease) && amount.IsPositive() {
			account.ranLow = true
			nudge(s.wake)
		} else if a.peak.IsPositive() && account.capacity.Sub(r.most).Mul(four).LessThan(account.capacity) {
			nudge(s.wake)
		}
	}
}

func (s *split) endWrite(slot int, c *rowChange) {
	s.inFlight--
	for _, a := range c.additions {
		r := &s.account(a).rooms[slot]
		r.taking, r.adding = r.taking.Sub(a.taken()), r.adding.Sub(a.peak)
	}
}

// askForMore asks for a fold, if one could make room for a change like this.
func (s *split) askForMore(c *rowChange) {
	for _, a := range c.additions {
		account, amount := s.account(a), a.taken()
		if amount.GreaterThan(account.lease) && (!account.bounded || account.lease.IsZero()) {
			account.wanted = decimal.Max(account.wanted, amount.Mul(four))
			nudge(s.wake)
		} else if amount.IsPositive() && amount.LessThanOrEqual(account.lease) {
			account.ranLow = true
			nudge(s.wake)
		}
	}
}

// hasNumbers reports whether the base row has the numbers that a change stores, such as a Unix time. Only then
// can that go to a bucket, so the last value written always wins, and a fold has nothing to move.
func (s *split) hasNumbers(c *rowChange) bool {
	return !slices.ContainsFunc(c.numbers, func(n store) bool { return s.stored[n.column.Name] != n.sql })
}

// setsFlag reports whether a change sets a time that is NULL. That may be a flag, such as deleted_at, which other statements test.
func (s *split) setsFlag(c *rowChange) bool {
	return slices.ContainsFunc(c.times, func(t store) bool {
		return s.timesSet[indexOf(s.layout.times, t.column)].Decimal.IsZero() && !t.column.AutoUpdate
	})
}
