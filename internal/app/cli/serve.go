package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/collector"
	"github.com/toolvigil/toolvigil/internal/app/server"
	"github.com/toolvigil/toolvigil/internal/base/listen"
)

func serveCommand() *cobra.Command {
	var opts server.Options
	var printConfig, fsync bool
	var role *choice
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Take OTLP from agents, store it, and raise alerts",
		Long: `Take OTLP from agents, store it, and raise alerts. It needs no configuration
and no database: without --clickhouse it runs its own in the data folder.

It listens on loopback only, unless tokens are set. Secrets come from these
variables, or from the file that NAME_FILE names:

  ` + envIngestToken + `         agents must send it as a bearer token
  ` + envReadToken + `           reads the API and the console, which are then closed to others
  ` + envActToken + `            the same, and is needed to change anything through them
  ` + envFingerprintKey + `      the same in every process, if there are several
  ` + envClickHouse + `           as --clickhouse
  ` + envClickHousePassword + `  in place of the password in that DSN
  ` + envReaderPassword + `      for --reader-port
  ` + envSlack + `            as --slack
  ` + envPagerDuty + `        as --pagerduty
  ` + envWebhookSecret + `       signs what --webhook is sent`,
		Example: "  toolvigil serve --alertmanager http://localhost:9093",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if printConfig {
				_, err := fmt.Fprint(cmd.OutOrStdout(), collector.DefaultConfig())
				return err
			}
			var slack, pagerDuty string
			err := readSecrets(map[string]*string{
				envClickHouse: &opts.ClickHouse, envIngestToken: &opts.IngestToken, envReadToken: &opts.ReadToken,
				envActToken: &opts.ActToken, envFingerprintKey: &opts.FingerprintKey, envWebhookSecret: &opts.WebhookSecret,
				envReaderPassword: &opts.ReaderPassword, envSlack: &slack, envPagerDuty: &pagerDuty,
				envClickHousePassword: &opts.ClickHousePassword,
			})
			if err != nil {
				return err
			}
			if opts.ReaderPort != 0 && opts.ReaderPassword == "" {
				return fmt.Errorf("--reader-port needs a password: set %s", envReaderPassword)
			}
			if slack != "" {
				opts.Slack = append(opts.Slack, slack)
			}
			if pagerDuty != "" {
				opts.PagerDuty = append(opts.PagerDuty, pagerDuty)
			}
			if cmd.Flags().Changed("fsync") {
				opts.Fsync = &fsync
			}
			opts.Role = server.Role(role.value)
			opts.Started = func(at server.Addresses) { announce(cmd, opts.Role, at) }
			return server.Run(cmd.Context(), opts)
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	role = choiceFlag(cmd, "role", string(server.RoleAll),
		"a collector only takes OTLP, and a detector only raises alerts; both need --clickhouse",
		string(server.RoleAll), string(server.RoleCollector), string(server.RoleDetector))
	f.StringVar(&opts.DataDir, "data-dir", "", "`folder` for the queue and the embedded store (default ~/.local/share/toolvigil)")
	f.StringVar(&opts.ClickHouse, "clickhouse", "", "`DSN` of a ClickHouse server to use instead of the embedded one")
	f.StringVar(&opts.ClickHouseCA, "clickhouse-ca", "", "PEM `file` of the authority behind that server's certificate; turns TLS on")
	f.StringVar(&opts.ClickHouseCert, "clickhouse-cert", "", "PEM `file` of a client certificate to show it; turns TLS on")
	f.StringVar(&opts.ClickHouseKey, "clickhouse-key", "", "PEM `file` of that certificate's key")
	f.StringVar(&opts.ClickHouseCluster, "clickhouse-cluster", "",
		"`name` of a ClickHouse cluster to shard the store over; the DSN lists its servers")
	f.BoolVar(&opts.ClickHouseReplicated, "clickhouse-replicated", false, "use replicated tables and ON CLUSTER on that cluster (untested)")
	f.StringVar(&opts.Policy, "policy", "", "policy `file` (default toolvigil.yaml, if it is here); edits take effect without a restart")
	f.StringVar(&opts.OTLPGRPC, "otlp-grpc", "", "`address` for OTLP over gRPC (default 127.0.0.1:4317)")
	f.StringVar(&opts.OTLPHTTP, "otlp-http", "", "`address` for OTLP over HTTP (default 127.0.0.1:4318)")
	f.StringVar(&opts.Listen, "listen", "", "`address` of the API and the console (default 127.0.0.1:4380)")
	f.StringVar(&opts.ExternalURL, "external-url", "", "`URL` under which people reach the console, for links in notifications")
	f.StringVar(&opts.AdvertiseURL, "advertise-url", "",
		"`URL` under which a standby detector reaches this one's --listen (default: from the host's name)")
	f.StringVar(&opts.TraceURL, "trace-url", "", "`URL` of a span in your trace viewer, with {trace_id} and {span_id} to fill in")
	f.StringArrayVar(&opts.Alertmanagers, "alertmanager", nil, "`URL` of an Alertmanager; repeat it for every peer")
	f.StringArrayVar(&opts.Slack, "slack", nil, "`URL` of a Slack incoming webhook")
	f.StringArrayVar(&opts.PagerDuty, "pagerduty", nil, "PagerDuty Events v2 routing `key`")
	f.StringArrayVar(&opts.Webhooks, "webhook", nil, "`URL` to post incidents to")
	f.StringVar(&opts.Heartbeat, "heartbeat", "", "`URL` of a dead-man's switch, called while detection is running")
	f.Uint16Var(&opts.ReaderPort, "reader-port", 0, "loopback `port` for read-only SQL on the embedded store (ClickHouse HTTP, user reader)")
	f.BoolVar(&fsync, "fsync", true, "wait for the disk before acknowledging; with --fsync=false a power cut loses the last seconds")
	f.BoolVar(&opts.AllowUnauthenticated, "allow-unauthenticated", false,
		"listen beyond loopback, or act behind --external-url, with no token")
	f.StringVar(&opts.Config, "config", "", "collector YAML `file` to run instead of the default one; flags apply on top")
	f.BoolVar(&printConfig, "print-config", false, "print the default collector YAML and exit")
	cmd.MarkFlagsRequiredTogether("clickhouse-cert", "clickhouse-key")
	return cmd
}

// announce prints where the server listens, and warns of what is not set up.
func announce(cmd *cobra.Command, role server.Role, at server.Addresses) {
	cmd.PrintErrln("Toolvigil is running.")
	line := func(label, value string) {
		if value != "" {
			cmd.PrintErrf("  %-11s %s\n", label, value)
		}
	}
	line("OTLP/gRPC", at.OTLPGRPC)
	line("OTLP/HTTP", at.OTLPHTTP)
	if at.Detects {
		line("Console", listen.URL(at.API))
	} else if at.API != "" {
		line("Probes", listen.URL(at.API))
	}
	line("Data", at.DataDir)
	if at.API != "" {
		line("Policy", cmp.Or(at.Policy, "none: to use one, start beside a toolvigil.yaml or with --policy FILE"))
	}
	if role != server.RoleAll && at.OwnKey {
		cmd.PrintErrln("Fingerprints will not match between processes: give them all the same " + envFingerprintKey + ".")
	}
	if at.Detects && !at.Notifies {
		cmd.PrintErrln("Nobody will be paged: add --alertmanager, --slack, --pagerduty or --webhook.")
	}
}
