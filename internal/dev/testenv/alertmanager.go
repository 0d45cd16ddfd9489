package testenv

import (
	"encoding/json"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// quietRouting accepts every alert and tells nobody.
const quietRouting = "route: {receiver: nobody}\nreceivers: [{name: nobody}]\n"

// Alertmanager is a real Alertmanager on a loopback port.
type Alertmanager struct {
	// URL is its base address, which stays the same across Stop and Start.
	URL string

	t      testing.TB
	args   []string
	log    string
	client *http.Client
	cmd    *exec.Cmd
	exited chan struct{}
}

// ManagedAlert is an alert as Alertmanager lists it.
type ManagedAlert struct {
	Labels       map[string]string             `json:"labels"`
	Annotations  map[string]string             `json:"annotations"`
	StartsAt     time.Time                     `json:"startsAt"`
	EndsAt       time.Time                     `json:"endsAt"`
	GeneratorURL string                        `json:"generatorURL"`
	Status       struct{ SilencedBy []string } `json:"status"`
}

// Silence is a silence as Alertmanager lists it.
type Silence struct {
	ID        string
	Matchers  []struct{ Name, Value string }
	EndsAt    time.Time
	CreatedBy string
	Status    struct{ State string }
}

// StartAlertmanager starts an Alertmanager that notifies nobody. It stops with the test.
func StartAlertmanager(t testing.TB) *Alertmanager {
	t.Helper()
	return StartAlertmanagerWith(t, quietRouting)
}

// StartAlertmanagerWith starts an Alertmanager with the given YAML as its configuration.
func StartAlertmanagerWith(t testing.TB, config string) *Alertmanager {
	t.Helper()
	return startAlertmanager(t, config, "--cluster.listen-address=")
}

// StartAlertmanagerCluster starts two Alertmanagers that notify nobody and share their silences.
func StartAlertmanagerCluster(t testing.TB) (first, second *Alertmanager) {
	t.Helper()
	gossip := freeAddress(t)
	first = startAlertmanager(t, quietRouting, "--cluster.listen-address="+gossip)
	return first, startAlertmanager(t, quietRouting, "--cluster.listen-address="+freeAddress(t), "--cluster.peer="+gossip)
}

// RecommendedRouting returns deploy/alertmanager.yml with the given addresses for PagerDuty and Slack, and pauses of a second.
func RecommendedRouting(t testing.TB, pagerDuty, slack string) string {
	t.Helper()
	const hosted = "https://events.pagerduty.com/v2/enqueue"
	secrets := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(secrets, "pagerduty-routing-key"), []byte("key"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(secrets, "slack-webhook-url"), []byte(slack), 0o600))
	recommended, err := os.ReadFile(filepath.Join(Root(), "deploy", "alertmanager.yml"))
	require.NoError(t, err)
	require.Contains(t, string(recommended), hosted)
	return strings.NewReplacer(
		hosted, pagerDuty, "/etc/alertmanager/secrets", secrets, "group_wait: 30s", "group_wait: 1s", "group_interval: 5m", "group_interval: 1s",
	).Replace(string(recommended))
}

func freeAddress(t testing.TB) string {
	t.Helper()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer free.Close()
	return free.Addr().String()
}

func startAlertmanager(t testing.TB, config string, flags ...string) *Alertmanager {
	t.Helper()
	program := Program(t, "prometheus-alertmanager", "alertmanager")
	dir := t.TempDir()
	file := filepath.Join(dir, "alertmanager.yml")
	require.NoError(t, os.WriteFile(file, []byte(config), 0o600))

	address := freeAddress(t)
	am := &Alertmanager{
		URL: "http://" + address, t: t, log: filepath.Join(dir, "log"),
		args: append([]string{program, "--config.file=" + file, "--storage.path=" + dir, "--web.listen-address=" + address}, flags...),
		// An idle connection would look like a leaked goroutine.
		client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 10 * time.Second},
	}
	t.Cleanup(am.Stop)
	am.Start()
	return am
}

// Start restarts Alertmanager after Stop, with no alerts or silences, and waits until it is ready.
func (am *Alertmanager) Start() {
	am.t.Helper()
	log, err := os.Create(am.log)
	require.NoError(am.t, err)
	defer log.Close()
	cmd, exited := exec.Command(am.args[0], am.args[1:]...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(am.t, cmd.Start())
	am.cmd, am.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // It is killed, or else its log says what went wrong.
	}()

	deadline := time.After(30 * time.Second)
	for !am.ready() {
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		output, _ := os.ReadFile(am.log)
		am.t.Fatalf("Alertmanager did not start:\n%s", output)
	}
}

func (am *Alertmanager) ready() bool {
	resp, err := am.client.Get(am.URL + "/-/ready")
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

// Stop kills the Alertmanager process. It is safe to call twice.
func (am *Alertmanager) Stop() {
	if am.cmd != nil {
		_ = am.cmd.Process.Kill() // It may have exited already.
		<-am.exited
		am.cmd = nil
	}
}

// Alerts lists the alerts that have not resolved, inhibited ones included. It
// may be called from any goroutine, such as that of require.Eventually.
func (am *Alertmanager) Alerts() []ManagedAlert {
	am.t.Helper()
	return listed[ManagedAlert](am, "alerts")
}

// Silences lists the silences that have not expired. It too may be called from any goroutine.
func (am *Alertmanager) Silences() []Silence {
	am.t.Helper()
	return slices.DeleteFunc(listed[Silence](am, "silences"), func(s Silence) bool { return s.Status.State == "expired" })
}

func listed[T any](am *Alertmanager, what string) (all []T) {
	am.t.Helper()
	resp, err := am.client.Get(am.URL + "/api/v2/" + what)
	if err == nil {
		defer resp.Body.Close()
		err = json.NewDecoder(resp.Body).Decode(&all)
	}
	if err != nil {
		am.t.Errorf("listing Alertmanager's %s: %v", what, err)
	}
	return all
}
