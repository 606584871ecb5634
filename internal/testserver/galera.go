package testserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hotrow/hotrow/internal/tool/child"
)

// formGalera restarts new servers as if they had been a cluster that lost power. They then recover it
// together, with no state transfer, which would need an rsync daemon that listens on every interface.
func (c Cluster) formGalera(ctx context.Context) (err error) {
	var peers []string
	for i, node := range c {
		if err := node.writeGaleraState(i, len(c)); err != nil {
			return err
		}
		node.galeraPort, err = child.ReservePort()
		if err != nil {
			return err
		}
		peers = append(peers, node.galeraPort.Address())
	}
	if len(c) == 1 {
		peers = nil // which founds a cluster at once
	}
	failures := make([]error, len(c))
	var starting sync.WaitGroup
	for i, node := range c {
		starting.Go(func() { failures[i] = node.restartInGalera(ctx, peers) })
	}
	starting.Wait()
	if err := errors.Join(failures...); err != nil {
		return err
	}
	return c.await(ctx, fmt.Sprintf(`SELECT COUNT(*) = 2 FROM information_schema.GLOBAL_STATUS
		WHERE (VARIABLE_NAME, VARIABLE_VALUE) IN (('wsrep_local_state_comment', 'Synced'), ('wsrep_cluster_size', '%d'))`, len(c)))
}

// writeGaleraState saves a position that all nodes share, and a last view that has them all.
func (s *Server) writeGaleraState(index, size int) error {
	const position = "version: 2.1\nuuid: aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa\nseqno: 0\nsafe_to_bootstrap: 1\n"
	id := func(node int) string { return fmt.Sprintf("%08x-aaaa-aaaa-aaaa-aaaaaaaaaaaa", node+1) }
	var members strings.Builder
	for node := range size {
		fmt.Fprintf(&members, "member: %s 0\n", id(node))
	}
	view := fmt.Appendf(nil, "my_uuid: %s\n#vwbeg\nview_id: 3 %s 2\nbootstrap: 0\n%s#vwend\n", id(index), id(0), &members)
	return errors.Join(os.WriteFile(s.path("data/grastate.dat"), []byte(position), 0o600), os.WriteFile(s.path("data/gvwstate.dat"), view, 0o600))
}

func (s *Server) restartInGalera(ctx context.Context, peers []string) error {
	provider, err := s.program.galeraProvider()
	if err != nil {
		return err
	}
	s.options.Flags = slices.Concat([]string{
		"--wsrep-on=ON", "--wsrep-provider=" + provider, "--innodb-autoinc-lock-mode=2", "--log-slave-updates", "--wsrep-sst-method=skip",
		"--wsrep-cluster-address=gcomm://" + strings.Join(peers, ","), "--wsrep-node-address=" + s.galeraPort.Address(),
		"--wsrep-provider-options=gmcast.listen_addr=tcp://" + s.galeraPort.Address() + ";gcache.size=16M;" +
			"evs.suspect_timeout=PT1M;evs.inactive_timeout=PT2M", // a busy machine must not split the cluster
	}, s.options.Flags)
	return s.Restart(ctx)
}

func (p program) galeraProvider() (string, error) {
	for _, dir := range []string{p.beside("lib/galera"), "/usr/lib/galera", "/usr/lib64/galera-4"} {
		path := filepath.Join(dir, "libgalera_smm.so")
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", errors.New("no libgalera_smm.so: install Galera (Debian, Ubuntu: apt-get install galera-4)")
}
