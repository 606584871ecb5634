package proxy

import (
	"sync"
	"time"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/rewrite"
)

const maxSharedProofs = 4096

// sharedProofs are what the server has lately told some connection, and would tell its like.
type sharedProofs struct {
	mu    sync.RWMutex
	known map[sharedClaim]sharedProof
}

// sharedClaim is either that a plan's shape is valid under some settings, or that some grants reach no routine which reads last_gtid.
type sharedClaim struct {
	plan                     *rewrite.Plan
	parseDigest, replyDigest [16]byte
	grants                   batcher.Grants
}

type sharedProof struct {
	session.Proof
	expires time.Time
}

func (all *sharedProofs) find(of sharedClaim, now time.Time) (proof session.Proof, known bool) {
	all.mu.RLock()
	defer all.mu.RUnlock()
	found := all.known[of]
	return found.Proof, now.Before(found.expires)
}

func (all *sharedProofs) add(of sharedClaim, proof session.Proof, now time.Time) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.known == nil || len(all.known) >= maxSharedProofs {
		all.known = map[sharedClaim]sharedProof{}
	}
	all.known[of] = sharedProof{proof, now.Add(session.ProofLifetime)}
}

// forget also lets go of plans, and with them of rules that a reload has replaced.
func (all *sharedProofs) forget() {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.known = nil
}
