package cli

import (
	"cmp"
	"os"
	"os/user"

	"github.com/toolvigil/toolvigil/internal/base/environ"
)

// Environment variables. Each secret may instead be in the file that NAME_FILE names.
const (
	envAPI                = "TOOLVIGIL_API"
	envClickHouse         = "TOOLVIGIL_CLICKHOUSE"
	envClickHousePassword = "TOOLVIGIL_CLICKHOUSE_PASSWORD"
	envIngestToken        = environ.IngestToken
	envReadToken          = environ.ReadToken
	envActToken           = environ.ActToken
	envFingerprintKey     = "TOOLVIGIL_FINGERPRINT_KEY"
	envWebhookSecret      = "TOOLVIGIL_WEBHOOK_SECRET"
	envReaderPassword     = "TOOLVIGIL_READER_PASSWORD"
	envSlack              = "TOOLVIGIL_SLACK_URL"
	envPagerDuty          = "TOOLVIGIL_PAGERDUTY_KEY"
)

// readSecrets fills each empty target from its variable, or from its file.
func readSecrets(targets map[string]*string) (err error) {
	for name, target := range targets {
		if *target != "" {
			continue
		}
		if *target, err = environ.Secret(name); err != nil {
			return err
		}
	}
	return nil
}

// whoAmI is the default author of an action.
func whoAmI() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return cmp.Or(os.Getenv("USER"), "unknown")
}
