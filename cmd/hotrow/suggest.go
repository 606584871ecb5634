package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/config/rulesfile"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/tool/admin"
	"github.com/hotrow/hotrow/internal/tool/advice"
	"github.com/hotrow/hotrow/internal/tool/hotspot"
	"github.com/hotrow/hotrow/internal/tool/preview"
)

const minWatchSeconds, maxWatchSeconds = 0.5, 600

type suggestFlags struct {
	admin             func(path string) (string, error)
	json              *bool
	config            string
	minRate           uint
	fromServer, write bool
	seconds           float64
	server            rules.Flags
}

func suggestCommand() *cobra.Command {
	flags := suggestFlags{server: rules.Flags{Password: os.Getenv("HOTROW_PASSWORD")}}
	cmd := &cobra.Command{
		Use:   "suggest",
		Short: "Print rules for the hot updates that a running hotrow, or the server itself, has seen",
		Long: `Prints rules, ready to paste, for tables whose rows have been hot. Settings that
give something up, such as those for transactions, appear only as comments.

With --from-server no hotrow needs to run: it logs in to --backend, or as the rules
file says, watches the server's lock waits and reads its statement digests.`,
		Example: `  hotrow suggest
  HOTROW_PASSWORD=... hotrow suggest --from-server --backend db:3306    # would hotrow help?
  hotrow suggest --write    # add the rules to rules.yaml
  hotrow suggest --min-rate 500 --json`,
		Args: func(cmd *cobra.Command, args []string) error {
			return cmp.Or(cobra.NoArgs(cmd, args), flags.validate(cmd))
		},
		RunE: func(*cobra.Command, []string) error { return flags.run() },
	}
	flags.admin, flags.json = adminFlags(cmd), jsonFlag(cmd)
	cmd.Flags().StringVarP(&flags.config, "config", "c", "", "the rules `FILE`, which names the admin port; --from-server and --write default to rules.yaml")
	cmd.Flags().UintVar(&flags.minRate, "min-rate", admin.DefaultMinRate, "a row is hot once it has had `N` updates in a second")
	cmd.Flags().BoolVar(&flags.fromServer, "from-server", false, "ask the server's performance_schema, not a running hotrow")
	cmd.Flags().StringVar(&flags.server.Backend, "backend", "", "the server for --from-server as `HOST:PORT`, in place of a rules file; the password is in HOTROW_PASSWORD")
	cmd.Flags().StringVar(&flags.server.User, "user", "hotrow", "the `ACCOUNT` for --backend")
	cmd.Flags().Float64Var(&flags.seconds, "seconds", 5, "how long --from-server watches")
	cmd.Flags().BoolVar(&flags.write, "write", false, "add the new rules to the rules file")
	return cmd
}

func (f *suggestFlags) validate(cmd *cobra.Command) error {
	switch valid := f.seconds >= minWatchSeconds && f.seconds <= maxWatchSeconds; {
	case !valid:
		return fmt.Errorf("--seconds must be from %g to %d", minWatchSeconds, maxWatchSeconds)
	case !f.fromServer && cmd.Flags().Changed("seconds"):
		return errors.New("--seconds has no effect without --from-server")
	case f.server.Backend != "" && (!f.fromServer || f.write || cmd.Flags().Changed("config")):
		return errors.New("--backend goes with --from-server, and stands in for the rules file; leave out --config and --write")
	case f.server.Backend == "" && cmd.Flags().Changed("user"):
		return errors.New("--user has no effect without --backend")
	case f.fromServer && cmd.Flags().Changed("admin"):
		return errors.New("--from-server asks no running hotrow; leave out --admin")
	}
	return nil
}

func (f *suggestFlags) run() error {
	path, ask := cmp.Or(f.config, "rules.yaml"), f.askInstance
	if f.write || f.fromServer { // the instance or server that is meant is that of the file
		f.config = path
	}
	if f.fromServer {
		ask = f.askServer
	}
	// Printed as they are, the rules would repeat what the file has.
	appendedTo := rulesfile.Behind(os.Stdout, path)
	if appendedTo != "" && *f.json {
		return fmt.Errorf("JSON would break %s; use --write, and send the output elsewhere", hotspot.Printable(appendedTo))
	}
	found, summary, err := ask()
	switch {
	case err != nil:
		return err
	case appendedTo != "":
		report, err := addRules(appendedTo, found, os.Stdout)
		fmt.Fprint(os.Stderr, summary, report)
		return err
	case !f.write:
		return show(*f.json, found, summary+advice.YAML(found))
	}
	report, err := addRules(path, found, nil)
	if err != nil {
		return err
	}
	if *f.json {
		fmt.Fprint(os.Stderr, summary, report)
	}
	return show(*f.json, found, summary+report)
}

// askInstance returns suggestions, and comment lines on them as a whole.
func (f *suggestFlags) askInstance() (found []advice.Suggestion, summary string, err error) {
	address, err := f.admin(f.config)
	if err != nil {
		return nil, "", err
	}
	found, err = admin.FetchSuggestions(address, f.minRate)
	if err != nil {
		return nil, "", err
	}
	if len(found) == 0 {
		summary = fmt.Sprintf("# No row has had %d updates in a second yet. `hotrow top` shows what has been seen.\n", f.minRate)
	}
	top, err := admin.FetchTop(address, 0)
	return found, summary + comment(top.Unseen), err
}

func (f *suggestFlags) askServer() (found []advice.Suggestion, summary string, err error) {
	var config *rules.Config
	if f.server.Backend == "" {
		config, err = rules.Load(f.config)
	} else {
		config, err = f.server.Config()
	}
	if err != nil {
		return nil, "", err
	}
	if config.Backend.User == "" {
		return nil, "", errors.New("the rules file has no backend.user, which --from-server logs in as")
	}
	pool, err := backend.Open(config.Backend, 1)
	if err != nil {
		return nil, "", err
	}
	defer pool.CloseIdle()
	conn, err := pool.Get()
	if err != nil {
		return nil, "", err
	}
	defer pool.Put(conn)
	tables, caveat, err := preview.Watch(conn, time.Duration(f.seconds*float64(time.Second)))
	if err != nil {
		return nil, "", err
	}
	found = advice.Suggest(tables, float64(f.minRate), config, func(work func(*backend.Conn) error) error { return work(conn) })
	switch {
	case conn.Broken():
		return nil, "", errors.New("the connection to the server was lost while reading table definitions")
	case len(found) == 0:
		summary = fmt.Sprintf("# hotrow will not help with the present load: no row had a queue in %g s of watching, or in the statement digests.\n", f.seconds)
	case !slices.ContainsFunc(found, func(s advice.Suggestion) bool { return s.Helps() }):
		summary = "# hotrow will not help with the present load.\n"
	}
	return found, summary + comment(caveat), nil
}

func comment(text string) string {
	if text == "" {
		return ""
	}
	return "# " + hotspot.Printable(text) + "\n"
}

// addRules reports only in comments, in case that report goes to the file too.
func addRules(path string, found []advice.Suggestion, appending *os.File) (report string, err error) {
	merge, err := rulesfile.Plan(path, found)
	if err == nil {
		err = merge.Store(appending)
	}
	if err != nil {
		return "", err
	}
	report = advice.Remarks(merge.Suggestions)
	if len(merge.Added) == 0 {
		return report + comment("No rule to add to "+path+"."), nil
	}
	for _, s := range merge.Added {
		report += comment("Added a rule for " + s.Schema + "." + s.Table + " to " + path + ".")
	}
	return report + comment("`hotrow check` lists the grants that the rules need."), nil
}
