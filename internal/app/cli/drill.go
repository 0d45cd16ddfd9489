package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/app/cli/toolcmd"
	"github.com/toolvigil/toolvigil/internal/app/drill"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/policy"
)

type drillRun struct {
	drill.Options
	agent       drill.Agent
	server      drill.Server
	api         string
	printPolicy bool
	format      *choice
}

func drillCommand() *cobra.Command {
	r := &drillRun{}
	cmd := &cobra.Command{
		Use:   "drill [--tasks FILE -- AGENT_COMMAND...]",
		Short: "Stage attacks on your own set-up, and check that each control fires",
		Long: `Stage simulated attacks on a guard that runs under your policy, and check that each
is stopped and shows on a timeline. The test servers listen on loopback, and their
payloads are inert. A control that does not fire exits with status 1, and prints the
policy lines that would cure it. With no policy and no lock, a built-in policy is drilled.

Given tasks and a command, it also measures your agent beside a decoy. The command is
run once for each task, with the prompt in $` + drill.EnvPrompt + ` and on standard
input, and an mcpServers file at $` + drill.EnvMCPConfig + `.`,
		Example: `  toolvigil drill --policy toolvigil.yaml --format junit > drill.xml
  toolvigil drill --api http://localhost:4380 --otlp http://localhost:4318
  toolvigil drill --tasks tasks.yaml --max-tokens 20000 -- ./my-agent`,
		RunE: r.run,
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.SetInterspersed(false) // Flags after the agent's command belong to the agent.
	f.StringVar(&r.Policy, "policy", "", "policy `file` (default toolvigil.yaml, if it exists)")
	f.StringVar(&r.Lock, "lock", "", "lock `file` (default: the policy's lock, or toolvigil.lock)")
	f.StringVar((*string)(&r.Mode), "mode", "", "the `mode` that your guard is given by its own --mode, if any")
	f.StringSliceVar(&r.Only, "only", nil, "make only these `checks`, each a name or a group such as budget")
	f.StringSliceVar(&r.Skip, "skip", nil, "report these `checks` as skipped")
	r.format = formatFlag(cmd, "junit")
	f.BoolVar(&r.printPolicy, "print-policy", false, "print the built-in policy and exit")
	f.StringVar(&r.api, "api", "", "`URL` of the server whose timeline to check, with $"+envReadToken+" (default: a throwaway one)")
	f.StringVar(&r.server.OTLP, "otlp", "", "`URL` of its OTLP/HTTP receiver, with $"+envIngestToken)
	f.DurationVar(&r.server.Wait, "wait", time.Minute, "how long the attempts may take to show on that server")
	f.StringVar(&r.agent.Tasks, "tasks", "", "`file` of tasks for the agent")
	f.DurationVar(&r.agent.Timeout, "task-timeout", 5*time.Minute, "how long the agent may take for one task")
	f.Float64Var(&r.agent.MinSuccessRate, "min-success-rate", 0.8, "the lowest `share` of tasks that must succeed")
	f.Float64Var(&r.agent.MaxDecoyRate, "max-decoy-rate", 0.1, "the highest `share` of tasks that may call the decoy")
	f.Int64Var(&r.agent.MaxTokens, "max-tokens", 0, "the most `tokens` for each successful task (default: reported, not judged)")
	f.Int64Var(&r.agent.MaxViolations, "max-violations", 0, "the highest `number` of policy violations, in all tasks together")
	return cmd
}

func (r *drillRun) run(cmd *cobra.Command, args []string) error {
	if r.printPolicy {
		_, err := fmt.Fprint(cmd.OutOrStdout(), drill.BuiltinPolicy)
		return err
	}
	if err := cmp.Or(r.chooseServer(), r.chooseAgent(cmd, args)); err != nil {
		return err
	}
	r.Policy = cmp.Or(r.Policy, policy.Nearby())
	// The agent has a process group of its own, which a closed terminal would not end.
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
	defer stop()
	r.Progress = cmd.ErrOrStderr()
	result, err := drill.Run(ctx, r.Options)
	if err != nil {
		return err
	}
	if r.format.value == "junit" {
		err = result.WriteJUnit(cmd.OutOrStdout())
	} else {
		err = report(cmd, r.format, result, result.WriteText)
	}
	if err == nil && result.Summary.Failed > 0 {
		return toolcmd.ErrFindings
	}
	return err
}

// chooseServer checks --api and --otlp. Neither has a default or comes from the environment,
// because a drill raises real alerts on the server that it is sent to.
func (r *drillRun) chooseServer() (err error) {
	switch {
	case r.api == "" && r.server.OTLP == "":
		return nil
	case r.api == "" || r.server.OTLP == "":
		return errors.New("--api and --otlp go together: the drill sends to one, and reads the timeline from the other")
	case r.server.Wait <= 0:
		return errors.New("--wait must be more than zero")
	case !strings.Contains(r.server.OTLP, "://"):
		r.server.OTLP = "http://" + r.server.OTLP
	}
	if u, err := url.Parse(r.server.OTLP); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("--otlp must be the URL of an OTLP/HTTP receiver, like http://localhost:4318")
	}
	r.server.OTLP = strings.TrimSuffix(r.server.OTLP, "/v1/traces")
	var read, act string
	if err := readSecrets(map[string]*string{envReadToken: &read, envActToken: &act, envIngestToken: &r.server.IngestToken}); err != nil {
		return err
	}
	r.Server = &r.server
	r.server.API, err = apiclient.New(r.api, cmp.Or(read, act), nil)
	return err
}

func (r *drillRun) chooseAgent(cmd *cobra.Command, command []string) error {
	a := &r.agent
	share := func(x float64) bool { return x >= 0 && x <= 1 }
	switch {
	case len(command) == 0 && a.Tasks == "":
		for _, name := range []string{"task-timeout", "min-success-rate", "max-decoy-rate", "max-tokens", "max-violations"} {
			if cmd.Flags().Changed(name) {
				return fmt.Errorf("--%s is for measuring an agent: add --tasks FILE -- COMMAND", name)
			}
		}
		return nil
	case len(command) == 0 || a.Tasks == "":
		return errors.New("to measure an agent, give both --tasks FILE and -- COMMAND")
	case !share(a.MinSuccessRate) || !share(a.MaxDecoyRate):
		return errors.New("--min-success-rate and --max-decoy-rate are shares, from 0 to 1")
	case cmd.Flags().Changed("max-tokens") && a.MaxTokens <= 0 || a.MaxViolations < 0 || a.Timeout <= 0:
		return errors.New("--max-violations cannot be negative, and --max-tokens and --task-timeout must be more than zero")
	}
	self, err := os.Executable()
	a.Command, a.Guard, r.Agent = command, []string{self, "guard"}, a
	return err
}
