package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/toolvigil/toolvigil/dashboards"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
)

// grafanaSources holds, for each --source, what the user must still do once the files are written.
var grafanaSources = map[string]string{
	"plugin":     "Install the Toolvigil plugin, give Grafana " + envReadToken + " if the server has one, and restart it.",
	"clickhouse": "Install grafana-clickhouse-datasource, give Grafana " + envReaderPassword + ", and restart it.",
	"prometheus": "Have Prometheus scrape Toolvigil's /metrics, and restart Grafana.",
}

type grafanaOptions struct {
	source, url, seenAs string
	noAlertRules, force bool
}

func grafanaCommand() *cobra.Command {
	var opts grafanaOptions
	cmd := &cobra.Command{
		Use:   "grafana DIR",
		Short: "Write Grafana's data source, dashboards and alert rules",
		Long: `Write a data source, dashboards and alert rules into Grafana's provisioning
folder. The files hold no secret: Grafana reads it from its own environment.

  --source plugin      Toolvigil's data source plugin, over the API
  --source clickhouse  the official ClickHouse data source, over the views
  --source prometheus  one overview, over /metrics`,
		Example: "  toolvigil grafana /etc/grafana/provisioning\n  toolvigil grafana out --source clickhouse --url http://127.0.0.1:8123",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			files, err := opts.files(args[0])
			if err != nil {
				return err
			}
			names := slices.Sorted(maps.Keys(files))
			// Check every file for a conflict before writing any.
			for _, name := range names {
				if old, err := os.ReadFile(name); err == nil && !opts.force && !bytes.Equal(old, files[name]) {
					return fmt.Errorf("%s exists and differs: use --force to replace it", name)
				}
			}
			for _, name := range names {
				// Grafana runs as a user of its own, who must be able to read the files.
				if err := cmp.Or(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, files[name], 0o644)); err != nil {
					return err
				}
				fmt.Fprintln(cmd.OutOrStdout(), safetext.Visible(name))
			}
			cmd.PrintErrln(grafanaSources[opts.source])
			return nil
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&opts.source, "source", "plugin", "the data source: plugin, clickhouse or prometheus")
	f.StringVar(&opts.url, "url", "",
		"`URL` at which Grafana reaches the API (default http://127.0.0.1:4380) or ClickHouse (default http://127.0.0.1:8123)")
	f.StringVar(&opts.seenAs, "grafana-dir", "", "`path` under which Grafana sees DIR, as in a container (default DIR)")
	f.BoolVar(&opts.noAlertRules, "no-alert-rules", false, "leave out the alert rules, if Toolvigil already notifies you")
	f.BoolVar(&opts.force, "force", false, "replace files that differ")
	return cmd
}

// files returns what to write, by path.
func (o grafanaOptions) files(dir string) (map[string][]byte, error) {
	if grafanaSources[o.source] == "" {
		return nil, fmt.Errorf("unknown --source %q: use plugin, clickhouse or prometheus", o.source)
	}
	address, err := o.address()
	if err != nil {
		return nil, err
	}
	if o.seenAs == "" {
		if o.seenAs, err = filepath.Abs(dir); err != nil {
			return nil, err
		}
	}
	root, files := path.Join("provisioning", o.source), map[string][]byte{}
	return files, fs.WalkDir(dashboards.Provisioning, root, func(embedded string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(embedded, root+"/")
		if err != nil || entry.IsDir() || o.noAlertRules && path.Dir(name) == "alerting" {
			return err
		}
		text, err := dashboards.Provisioning.ReadFile(embedded)
		switch {
		case err != nil:
		case path.Dir(name) == "dashboards":
			text, err = editProvisioning(text, "providers", func(provider map[string]any) {
				provider["options"] = map[string]any{"path": escapeDollars(filepath.Join(o.seenAs, strings.TrimSuffix(name, ".yaml")))}
			})
		case path.Dir(name) == "datasources" && address != nil:
			text, err = editProvisioning(text, "datasources", func(source map[string]any) { setAddress(source, address) })
		}
		files[filepath.Join(dir, name)] = text
		return err
	})
}

// address returns --url, or nil if it was not given.
func (o grafanaOptions) address() (*url.URL, error) {
	if o.url == "" {
		return nil, nil
	}
	u, err := url.Parse(o.url)
	switch {
	case o.source == "prometheus":
		return nil, errors.New("--url does not apply to --source prometheus, which uses a data source that Grafana already has")
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery != "":
		return nil, errors.New("--url must be like http://HOST:PORT")
	case u.User != nil:
		return nil, errors.New("--url must hold no user or password: Grafana reads the secret from its environment")
	case o.source == "clickhouse" && u.Port() == "":
		return nil, errors.New("--url needs the port of ClickHouse's HTTP interface, as given to serve --reader-port")
	}
	return u, nil
}

// setAddress sets a data source's address. The ClickHouse data source takes host, port and path as separate settings.
func setAddress(source map[string]any, u *url.URL) {
	settings, inParts := source["jsonData"].(map[string]any)
	if !inParts {
		source["url"] = escapeDollars(u.String())
		return
	}
	settings["port"], _ = strconv.Atoi(u.Port()) // url.Parse admits only digits.
	settings["host"], settings["secure"] = escapeDollars(u.Hostname()), u.Scheme == "https"
	if prefix := strings.Trim(u.Path, "/"); prefix != "" {
		settings["path"] = escapeDollars(prefix)
	}
}

// escapeDollars keeps Grafana from reading a dollar as an environment variable.
func escapeDollars(value string) string { return strings.ReplaceAll(value, "$", "$$") }

// editProvisioning parses a provisioning file, calls change on each item of the list under key, and returns the new YAML.
func editProvisioning(text []byte, key string, change func(item map[string]any)) ([]byte, error) {
	var document map[string]any
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	for _, item := range document[key].([]any) {
		change(item.(map[string]any))
	}
	var edited bytes.Buffer
	e := yaml.NewEncoder(&edited)
	e.SetIndent(2)
	err := errors.Join(e.Encode(document), e.Close())
	return edited.Bytes(), err
}
