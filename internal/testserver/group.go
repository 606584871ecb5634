package testserver

import (
	"context"
	"fmt"
)

func groupFlags(topology Topology) []string {
	flags := []string{
		"--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--report-host=127.0.0.1", "--plugin-load-add=group_replication.so",
		"--group-replication-group-name=aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa", "--group-replication-start-on-boot=OFF",
		"--group-replication-communication-stack=MYSQL", // the other stack listens on every interface
		"--group-replication-recovery-get-public-key=ON",
		"--group-replication-member-expel-timeout=120", // a busy machine must not split the group
	}
	if topology == MultiPrimary {
		flags = append(flags, "--group-replication-single-primary-mode=OFF", "--group-replication-enforce-update-everywhere-checks=ON")
	}
	return flags
}

// formGroup has the first node found a group, and the others join it one by one.
func (c Cluster) formGroup(ctx context.Context) error {
	// A primary is online a moment before it takes writes.
	const ready = `SELECT MIN(MEMBER_STATE = 'ONLINE' AND NOT (MEMBER_ID = @@server_uuid AND MEMBER_ROLE = 'PRIMARY' AND @@read_only))
		FROM performance_schema.replication_group_members`
	for i, node := range c {
		err := node.execute(ctx, fmt.Sprintf(`SET GLOBAL group_replication_local_address = '%s';
			SET GLOBAL group_replication_group_seeds = '%s';
			SET GLOBAL group_replication_bootstrap_group = %t;
			START GROUP_REPLICATION USER = '%s', PASSWORD = '%s';
			SET GLOBAL group_replication_bootstrap_group = OFF`, node.Address, c[0].Address, i == 0, AdminUser, node.AdminPassword))
		if err != nil {
			return err
		}
		if err := c[:i+1].await(ctx, ready); err != nil {
			return err
		}
	}
	return nil
}
