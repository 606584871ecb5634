package testserver

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
)

// A Topology is a way for servers to form a cluster.
type Topology string

// Each of these is also a name for Options.Server, where it means a cluster of one.
const (
	Galera        Topology = "galera"
	SinglePrimary Topology = "group-replication"
	MultiPrimary  Topology = "group-replication-multi"
)

// TopologyOf is the topology that a name for Options.Server stands for, or "" for a server on its own.
func TopologyOf(server string) Topology {
	switch topology := Topology(server); topology {
	case Galera, SinglePrimary, MultiPrimary:
		return topology
	}
	return ""
}

// release is the one that $HOTROW_SERVER names, if that can form such a cluster.
func (t Topology) release() string {
	family, standard := "mysql", defaultServer
	if t == Galera {
		family, standard = "mariadb", "mariadb"
	}
	if chosen := os.Getenv("HOTROW_SERVER"); strings.HasPrefix(chosen, family) {
		return chosen
	}
	return standard
}

// A Cluster is its nodes, which share one AdminPassword. The first is always a primary.
// A node that is restarted does not join again.
type Cluster []*Server

// StartCluster runs size servers on loopback, and waits until each has joined.
func StartCluster(ctx context.Context, topology Topology, size int, flags ...string) (Cluster, error) {
	options, form := Options{Server: topology.release(), Flags: flags}, Cluster.formGalera
	if topology != Galera {
		options.Flags, form = append(groupFlags(topology), flags...), Cluster.formGroup
	}
	var cluster Cluster
	password := rand.Text()
	for range size {
		node, err := startAlone(ctx, options, password)
		if err != nil {
			return nil, errors.Join(err, cluster.Close())
		}
		node.Topology = topology
		cluster = append(cluster, node)
	}
	if err := form(cluster, ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("forming %s: %w", topology, err), cluster.Close())
	}
	return cluster, nil
}

// Close ends every node and removes its data.
func (c Cluster) Close() (err error) {
	for _, node := range c {
		err = errors.Join(err, node.Close())
	}
	return err
}

// await polls until a query gives a true value on every node.
func (c Cluster) await(ctx context.Context, query string) error {
	for _, node := range c {
		err := node.await(ctx, func(ctx context.Context, root *sql.DB) error {
			var holds bool
			if err := root.QueryRowContext(ctx, query).Scan(&holds); err != nil || holds {
				return err
			}
			return fmt.Errorf("still false: %s", query)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
