package backend

import (
	"path"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

// A session variable on neither of these lists must be the same wherever a statement's change is committed.
var (
	// harmlessVariables change neither a statement's effect nor its reply, or are minded one by one.
	harmlessVariables = strings.Fields(`
		autocommit completion_type *lock_wait_timeout wait_timeout interactive_timeout idle_*_timeout session_track_*
		error_count warning_count identity insert_id last_insert_id last_gtid gtid_owned in_transaction statement_id timestamp
		rand_seed? pseudo_thread_id external_user proxy_user max_user_connections profiling* optimizer_trace* end_markers_in_json

		*_buffer_size *_buff_size *_block_size *_prealloc_size *_table_size net_* tcp_nodelay thread_pool_priority progress_report_time
		optimizer_*_level optimizer_*_depth optimizer_max_* optimizer_*selectivity* optimizer_join_limit_pref_ratio
		optimizer_adjust_secondary_key_costs eq_range_index_dive_limit expensive_subquery_limit in_predicate_conversion_threshold
		join_buffer_space_limit join_cache_level max_length_for_sort_data max_rowid_filter_size max_seeks_for_key use_stat_tables
		internal_tmp_mem_storage_engine max_tmp_tables query_cache_* connection_memory_chunk_size global_connection_memory_tracking
		log_* long_query_time min_examined_row_limit slow_query_log

		alter_algorithm old_alter_table analyze_* histogram_* *storage_engine default_table_encryption keep_files_on_create
		innodb_ddl_* innodb_ft_* innodb_tmpdir innodb_compression_default innodb_default_encryption_key_id innodb_parallel_read_threads
		sql_generate_invisible_primary_key sql_require_primary_key sql_if_exists restrict_fk_on_non_standard_key binlog_alter_two_phase
		character_set_database character_set_server character_set_filesystem collation_database collation_server
		aria_* myisam_* deadlock_* low_priority_updates max_*delayed_threads innodb_table_locks select_into_* xa_detach_on_prepare
		explain_* show_* information_schema_stats_expiry terminology_use_previous print_identified_with_as_hex
		generated_random_password_length old_passwords default_master_connection max_relay_log_size sql_slave_skip_counter
		cte_max_recursion_depth max_recursive_iterations max_sp_recursion_depth standard_compliant_cte updatable_views_with_limit
		windowing_use_high_precision`)

	// statementVariables bear on a statement's text and on its reply. A batch sends neither, and computes nothing that they change.
	statementVariables = strings.Fields(`
		sql_mode old old_mode time_zone character_set_client character_set_connection character_set_results collation_connection
		default_collation_for_utf8mb4 div_precision_increment lc_messages lc_time_names default_week_format default_regex_flags
		block_encryption_mode explicit_defaults_for_timestamp auto_increment_* unique_checks innodb_strict_mode group_concat_max_len
		max_allowed_packet max_error_count max_execution_time max_statement_time max_join_size max_sort_length big_tables optimizer_switch
		sql_auto_is_null sql_big_selects sql_buffer_result sql_notes sql_quote_show_create sql_safe_updates sql_select_limit sql_warnings
		note_verbosity resultset_metadata transaction_isolation tx_isolation transaction_read_only tx_read_only innodb_snapshot_isolation`)
)

// Variables are the session variables that a server lists, its plugins' included. They never change once read.
type Variables struct {
	// CommitSQL and StatementSQL are expressions that sum up a session's values: of all that may
	// bear on a change and its commit, and of the statementVariables.
	CommitSQL, StatementSQL string

	listed      []string
	defaultsSQL string // sums up the global values of the first kind, and the cluster
	clusterSQL  string
}

// Has reports whether the server has a variable.
func (v *Variables) Has(name string) bool { return slices.Contains(v.listed, name) }

// Variables are those of the server that hotrow last logged in to, or nil.
func (p *Pool) Variables() *Variables { return p.site.variables.Load() }

// readVariables returns known if the server still lists the same.
func (c *Conn) readVariables(known *Variables) (*Variables, error) {
	shown, err := c.Query("SHOW SESSION VARIABLES")
	if err != nil {
		return nil, err
	}
	v := &Variables{listed: shown.List()}
	for i, name := range v.listed {
		v.listed[i] = strings.ToLower(name)
	}
	if known != nil && slices.Equal(known.listed, v.listed) {
		return known, nil
	}
	var ofStatement, ofCommit []string
	for _, name := range v.listed {
		switch {
		case matchesAny(statementVariables, name):
			ofStatement = append(ofStatement, name)
		case !matchesAny(harmlessVariables, name):
			ofCommit = append(ofCommit, name)
		}
	}
	ofCommit, err = c.withScope("session", ofCommit)
	if err != nil {
		return nil, err
	}
	defaults, err := c.withScope("global", ofCommit)
	v.clusterSQL = v.findCluster()
	v.CommitSQL, v.StatementSQL = digestSQL("", ofCommit), digestSQL("", ofStatement)
	v.defaultsSQL = "CONCAT(" + digestSQL("global.", defaults) + "," + v.clusterSQL + ")"
	return v, err
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // the patterns are well formed
		return matched
	})
}

// withScope keeps the variables that have a scope. MySQL tells that only by refusing to read one.
func (c *Conn) withScope(scope string, names []string) (kept []string, err error) {
	reads := make([]string, len(names))
	for i, name := range names {
		reads[i] = "DO @@" + scope + "." + variableSQL(name)
	}
	results, err := c.RunEach(reads...)
	for i, result := range results {
		if result.Refusal == nil || result.Refusal.Code != mysql.ER_INCORRECT_GLOBAL_LOCAL_VAR && result.Refusal.Code != mysql.ER_UNKNOWN_SYSTEM_VARIABLE {
			kept = append(kept, names[i])
		}
	}
	return kept, err
}

// variableSQL quotes a name, which for a component's variable has two parts.
func variableSQL(name string) string { return strings.Replace(sqltext.Name(name), ".", "`.`", 1) }

func digestSQL(scope string, names []string) string {
	values := make([]string, len(names))
	for i, name := range names {
		values[i] = "@@" + scope + variableSQL(name)
	}
	return "SHA2(CONCAT_WS(X'00'," + strings.Join(values, ",") + "),224)"
}

// findCluster returns an expression for the kind of cluster that the server is set up for.
func (v *Variables) findCluster() string {
	switch {
	case v.Has("wsrep_provider"):
		return "IF(@@global.wsrep_provider IN ('','none') OR @@global.wsrep_provider IS NULL,'','Galera')"
	case v.Has("group_replication_group_name"):
		return "IF(@@global.group_replication_group_name<>'','Group Replication','')"
	default:
		return "''"
	}
}
