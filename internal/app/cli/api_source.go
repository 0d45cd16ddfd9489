package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/alerting/monitor"
	"github.com/toolvigil/toolvigil/internal/content/fingerprint"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/store/connect"
	"github.com/toolvigil/toolvigil/internal/web/api"
)

// A source is where a command gets its answers: a running server, or a data
// folder, which it opens behind the same API.
type source struct{ api, dataDir, policy string }

// serverFlags adds the flag of a command that needs a running server.
func serverFlags(cmd *cobra.Command) *source {
	s := &source{}
	cmd.Flags().StringVar(&s.api, "api", "", "`URL` of a running server (default $"+envAPI+", or http://"+apiclient.DefaultAddr+
		"); its token is $"+envActToken+" or $"+envReadToken)
	return s
}

// sourceFlags adds the flags of a command that only reads, and so can use a data folder too.
func sourceFlags(cmd *cobra.Command) *source {
	s := serverFlags(cmd)
	cmd.Flags().StringVar(&s.dataDir, "data-dir", "", "data `folder` to read instead, which no server may be using")
	cmd.Flags().StringVar(&s.policy, "policy", "", "policy `file`, with --data-dir (default toolvigil.yaml, if it is here)")
	cmd.MarkFlagsMutuallyExclusive("api", "data-dir")
	return s
}

// with calls use with a client for the source.
func (s *source) with(cmd *cobra.Command, use func(*apiclient.Client) error) error {
	if s.dataDir != "" {
		return s.withFolder(cmd, use)
	}
	if s.policy != "" {
		return errors.New("--policy goes with --data-dir: a server has its own")
	}
	var read, act string
	if err := readSecrets(map[string]*string{envReadToken: &read, envActToken: &act}); err != nil {
		return err
	}
	client, err := apiclient.New(cmp.Or(s.api, os.Getenv(envAPI), apiclient.DefaultAddr), cmp.Or(act, read), nil)
	if err != nil {
		return err
	}
	err = use(client)
	if refusal, ok := errors.AsType[*apiclient.Error](err); ok && refusal.Status == http.StatusUnauthorized {
		return fmt.Errorf("%w: set %s or %s", err, envReadToken, envActToken)
	}
	return err
}

func (s *source) withFolder(cmd *cobra.Command, use func(*apiclient.Client) error) error {
	if !connect.Exists(s.dataDir) {
		return fmt.Errorf("%s is not a data folder with a store in it", s.dataDir)
	}
	b, err := connect.Open(cmd.Context(), connect.Options{Dir: s.dataDir, Fsync: true, Progress: cmd.ErrOrStderr()})
	if errors.Is(err, connect.ErrLocked) {
		return fmt.Errorf("%w: ask that one with --api", err)
	} else if err != nil {
		return err
	}
	defer b.Close()
	m, err := monitor.Inspect(cmd.Context(), b.Store, monitor.Options{Policy: cmp.Or(s.policy, policy.Nearby())})
	if err != nil {
		return err
	}
	handler, err := folderAPI(s.dataDir, b, m)
	if err != nil {
		return err
	}
	return use(apiclient.Local(handler))
}

// folderAPI returns the API and the console over an open data folder.
func folderAPI(dir string, b *connect.Backend, m *monitor.Monitor) (http.Handler, error) {
	var secret string
	if err := readSecrets(map[string]*string{envFingerprintKey: &secret}); err != nil {
		return nil, err
	}
	key, err := fingerprint.Load(filepath.Join(dir, connect.KeyFile))
	if secret != "" {
		key, err = fingerprint.New(secret)
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	return api.New(api.Options{Store: b.Store, Monitor: m, Key: key}), nil
}

// ask sends one request to the source, and prints the answer: as JSON if that is the format, and otherwise by calling text.
func ask[Q, R any](cmd *cobra.Command, s *source, format *choice, e apiclient.Endpoint[Q, R], request Q, text func(io.Writer, R)) error {
	return s.with(cmd, func(client *apiclient.Client) error {
		response, err := e.Call(cmd.Context(), client, request)
		if err != nil {
			return err
		}
		return report(cmd, format, response, func(w io.Writer) { text(w, response) })
	})
}
