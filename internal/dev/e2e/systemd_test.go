package e2e

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

// assignments returns the NAME=value lines of a text, those commented out included.
func assignments(text string) map[string]string {
	values := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^#?(\w+)=(.*)$`).FindAllStringSubmatch(text, -1) {
		values[match[1]] = match[2]
	}
	return values
}

func TestSystemdFindsTheUnitSoundAndConfined(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "systemd-analyze")
	unit := harness.File(t, "toolvigil.service",
		replaced(t, textOf(t, deployed("systemd/toolvigil.service")), "/opt/toolvigil/toolvigil", harness.Binary(t)))
	// An unknown key is only a warning, so any word about the unit is a failure.
	said, err := installed(t, "systemd-analyze", "verify", unit).CombinedOutput()
	require.NoError(t, err, "%s", said)
	assert.NotContains(t, string(said), "toolvigil.service")
	// Exposure runs from 0 to 100.
	outputOf(t, installed(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", unit))
}

func TestTheUnitsCommandPagesWithTheExampleSettings(t *testing.T) {
	t.Parallel()
	unit, example := assignments(textOf(t, deployed("systemd/toolvigil.service"))), assignments(textOf(t, deployed("systemd/toolvigil.env")))
	var env []string
	for name, value := range example {
		if value == "" {
			env = append(env, name+"=value-of-"+name)
		}
	}
	b, am := newBox(t), testenv.StartAlertmanager(t)
	b.writable, b.addresses["127.0.0.1:9093"] = []string{"/var/lib/" + unit["StateDirectory"], "/tmp"}, hostOf(am.URL)
	b.start(strings.Fields(replaced(t, unit["ExecStart"], "$FLAGS", example["FLAGS"]))[1:], env)
	awaitStatus(b.Server, "/readyz", http.StatusOK)
	b.sendWith("value-of-TOOLVIGIL_INGEST_TOKEN", canaryCall("support", "decoy"))
	b.awaitCanary("value-of-TOOLVIGIL_READ_TOKEN")
	awaitPage(t, am)
	b.stop()
}
