package e2e

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

// requiredValues are the least that the chart takes.
var requiredValues = []string{"--set", "image.repository=toolvigil,image.tag=test,existingSecret=ours"}

// A manifest holds what the tests read of any Kubernetes object.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Replicas    int
		ServiceName string `yaml:"serviceName"`
		Selector    map[string]any
		Ports       []struct {
			TargetPort string `yaml:"targetPort"`
		}
		Template struct {
			Metadata struct{ Labels map[string]any }
			Spec     podSpec
		}
		Groups []struct{ Rules []healthRule }
	}
}

type podSpec struct {
	Containers []container
	Volumes    []struct {
		Name      string
		ConfigMap struct{ Name string } `yaml:"configMap"`
		Projected struct {
			Sources []struct {
				Secret struct {
					Name  string
					Items []struct{ Key, Path string }
				}
			}
		}
	}
}

type container struct {
	Args  []string
	Env   []struct{ Name, Value string }
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Mounts []struct {
		Name     string
		Path     string `yaml:"mountPath"`
		ReadOnly bool   `yaml:"readOnly"`
	} `yaml:"volumeMounts"`
	Resources struct{ Requests, Limits map[string]string }
	Startup   kubeProbe `yaml:"startupProbe"`
	Liveness  kubeProbe `yaml:"livenessProbe"`
	Readiness kubeProbe `yaml:"readinessProbe"`
}

type kubeProbe struct {
	HTTP struct{ Path, Port string } `yaml:"httpGet"`
	TCP  struct{ Port string }       `yaml:"tcpSocket"`
}

// ports gives the container's port numbers by name.
func (c container) ports() map[string]int {
	ports := map[string]int{}
	for _, port := range c.Ports {
		ports[port.Name] = port.Number
	}
	return ports
}

// A chartRelease is the rendered chart, by KIND/NAME, with what its cluster would supply.
type chartRelease struct {
	objects   map[string]manifest
	secrets   map[string]map[string]string
	addresses map[string]string
}

func renderChart(t *testing.T, values ...string) *chartRelease {
	args := slices.Concat([]string{deployed("helm/toolvigil"), "--namespace", "agents"}, requiredValues, values)
	outputOf(t, installed(t, "helm", append([]string{"lint", "--strict"}, args...)...))
	r := &chartRelease{objects: map[string]manifest{}, addresses: map[string]string{}, secrets: map[string]map[string]string{"ours": {
		"ingest-token": "ingest", "read-token": "read", "act-token": "act", "fingerprint-key": strings.Repeat("0123", 16),
	}}}
	for _, document := range strings.Split(outputOf(t, installed(t, "helm", append([]string{"template", "toolvigil"}, args...)...)),
		"\n---\n") {
		var m manifest
		require.NoError(t, yaml.Unmarshal([]byte(document), &m))
		r.objects[m.Kind+"/"+m.Metadata.Name] = m
	}
	return r
}

// assertServes checks that a Service selects a StatefulSet's pods, at ports that they have.
func (r *chartRelease) assertServes(t *testing.T, service, set string) {
	from, to := r.objects["Service/"+service].Spec, r.objects["StatefulSet/"+set].Spec.Template
	require.NotEmpty(t, from.Ports)
	assert.Subset(t, to.Metadata.Labels, from.Selector)
	for _, port := range from.Ports {
		assert.Contains(t, to.Spec.Containers[0].ports(), port.TargetPort)
	}
}

// run does a kubelet's work for each pod of a StatefulSet, until its three probes pass.
func (r *chartRelease) run(t *testing.T, name string) (pods []*box) {
	set := r.objects["StatefulSet/"+name].Spec
	require.Len(t, set.Template.Spec.Containers, 1)
	c := set.Template.Spec.Containers[0]
	assert.NotEmpty(t, c.Resources.Requests["cpu"])
	assert.NotEmpty(t, c.Resources.Limits["memory"])
	r.assertServes(t, set.ServiceName, name)
	for i := range set.Replicas {
		b, pod := newBox(t), fmt.Sprint(name, "-", i)
		for named, ours := range r.addresses {
			b.addresses[named] = ours
		}
		b.addresses[pod+"."+set.ServiceName+".agents.svc:4380"] = b.Listen
		for _, mount := range c.Mounts {
			if !mount.ReadOnly {
				b.writable = append(b.writable, mount.Path)
			}
			for file, content := range r.volume(t, set.Template.Spec, mount.Name) {
				b.mount(path.Join(mount.Path, file), content)
			}
		}
		var args, env []string
		for _, arg := range c.Args {
			args = append(args, strings.ReplaceAll(arg, "$(POD_NAME)", pod))
		}
		for _, variable := range c.Env {
			env = append(env, variable.Name+"="+variable.Value)
		}
		b.start(args, env)
		for _, probe := range []kubeProbe{c.Startup, c.Liveness, c.Readiness} {
			addr := b.address(fmt.Sprint("0.0.0.0:", c.ports()[probe.HTTP.Port+probe.TCP.Port]))
			b.Await(fmt.Sprint("the probe ", probe), func() bool { return probe.passes(addr) })
		}
		pods = append(pods, b)
	}
	return pods
}

func (p kubeProbe) passes(addr string) bool {
	if p.TCP.Port != "" {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	}
	status, _, _ := harness.Do(http.MethodGet, "http://"+addr+p.HTTP.Path, nil, nil)
	return status == http.StatusOK
}

func (r *chartRelease) volume(t *testing.T, pod podSpec, name string) map[string]string {
	files := map[string]string{}
	for _, volume := range pod.Volumes {
		if volume.Name != name {
			continue
		}
		if volume.ConfigMap.Name != "" {
			return r.objects["ConfigMap/"+volume.ConfigMap.Name].Data
		}
		for _, source := range volume.Projected.Sources {
			for _, item := range source.Secret.Items {
				require.Contains(t, r.secrets[source.Secret.Name], item.Key)
				files[item.Path] = r.secrets[source.Secret.Name][item.Key]
			}
		}
	}
	return files
}

func TestTheChartsOnePodDetects(t *testing.T) {
	t.Parallel()
	r := renderChart(t)
	r.assertServes(t, "toolvigil-otlp", "toolvigil-all")
	r.assertServes(t, "toolvigil", "toolvigil-all")
	pods := r.run(t, "toolvigil-all")
	require.Len(t, pods, 1)
	pods[0].sendWith("ingest", canaryCall("support", "decoy"))
	pods[0].awaitCanary("read")
	pods[0].stop()
}

func TestTheChartsSplitPodsPageOverTLS(t *testing.T) {
	t.Parallel()
	r := renderChart(t, "--values", harness.File(t, "values.yaml", `
mode: split
clickhouse: {dsn: "clickhouse://toolvigil@clickhouse:9440/toolvigil", caSecret: authority, clientSecret: client}
notify: {alertmanagers: ["http://alertmanager:9093"], webhooks: ["http://hook/incidents"], slack: true}
policy: "canaries: [decoy]"
monitoring: {podMonitor: true}
`), "--set-file", "monitoring.rules="+deployed("prometheus/rules.yml"),
		"--set-file", "config="+harness.File(t, "collector.yaml", harness.Run(t, "serve", "--print-config").Stdout))
	r.assertServes(t, "toolvigil-otlp", "toolvigil-collector")
	r.assertServes(t, "toolvigil", "toolvigil-detector")
	require.Len(t, r.objects["PrometheusRule/toolvigil"].Spec.Groups, 1)
	assert.Equal(t, healthRules(t), r.objects["PrometheusRule/toolvigil"].Spec.Groups[0].Rules)

	db, am, hook, slack := newDatabase(t), testenv.StartAlertmanager(t), harness.NewReceiver(t), harness.NewReceiver(t)
	server, client := newCertificate(t, "server"), newCertificate(t, "client")
	relay := testenv.NewRelay(t, db.DialContext, &tls.Config{
		Certificates: []tls.Certificate{server.Certificate}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: client.pool,
	})
	r.addresses = map[string]string{"clickhouse:9440": relay.Addr, "alertmanager:9093": hostOf(am.URL), "hook": hostOf(hook.URL)}
	r.secrets["authority"] = map[string]string{"ca.crt": textOf(t, server.cert)}
	r.secrets["client"] = map[string]string{"tls.crt": textOf(t, client.cert), "tls.key": textOf(t, client.key)}
	ours := r.secrets["ours"]
	ours["clickhouse-password"], ours["slack-url"], ours["webhook-secret"] = db.Auth.Password, slack.URL, "signing-secret"

	collectors, detectors := r.run(t, "toolvigil-collector"), r.run(t, "toolvigil-detector")
	require.Len(t, collectors, 2)
	require.Len(t, detectors, 2)
	// Only the chart's policy makes this tool a canary.
	spans := newBatch("support")
	spans.addCall("decoy")
	for _, collector := range collectors {
		collector.sendWith("ingest", spans)
	}
	for _, detector := range detectors {
		detector.awaitCanary("read")
	}
	awaitPage(t, am)
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.Len(c, pagesIn(eventsAt(c, hook)), 1)
		assert.NotEmpty(c, slack.Requests())
		// The health rules count on one active detector, and on a standby that does not look unwell.
		var scraped string
		for _, pod := range slices.Concat(collectors, detectors) {
			_, metrics, err := harness.Do(http.MethodGet, pod.URL()+"/metrics", bearing("read"), nil)
			require.NoError(c, err)
			scraped += string(metrics)
		}
		assert.Equal(c, 1, strings.Count(scraped, "\ntoolvigil_detector_active 1\n"))
		assert.Equal(c, 3, strings.Count(scraped, "\ntoolvigil_detector_active 0\n"))
		assert.NotRegexp(c, `toolvigil_up\{.*\} 0`, scraped)
	})
	for _, pod := range slices.Concat(collectors, detectors) {
		pod.stop()
	}
}

func TestTheChartsOtherFlagsExist(t *testing.T) {
	t.Parallel()
	r := renderChart(t, "--set", "clickhouse.dsn=clickhouse://clickhouse,clickhouse.cluster=main,"+
		"clickhouse.replicated=true,fsync=false,notify.pagerduty=true",
		"--set", "notify.heartbeat=http://switch,externalURL=http://console")
	c := r.objects["StatefulSet/toolvigil-all"].Spec.Template.Spec.Containers[0]
	assert.Subset(t, c.Args, []string{"--clickhouse-cluster=main", "--clickhouse-replicated", "--fsync=false",
		"--heartbeat=http://switch", "--external-url=http://console"})
	// With --help it parses the flags, and starts nothing.
	help := harness.Run(t, append(c.Args, "--help")...)
	require.Zero(t, help.Code)
	for _, variable := range c.Env[1:] {
		assert.Contains(t, help.Stdout, strings.TrimSuffix(variable.Name, "_FILE")+" ")
	}
}

func TestTheChartExplainsBadValues(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]string{
		"image.tag=":                 "set image.repository and image.tag",
		"existingSecret=":            "set existingSecret",
		"mode=split":                 "set clickhouse.dsn",
		"clickhouse.cluster=main":    "set clickhouse.dsn",
		"clickhouse.replicated=true": "set clickhouse.cluster",
		"colector.replicas=3":        "colector",
		"clickhouse.dsn=clickhouse://toolvigil:secret@clickhouse": "move its password",
	} {
		said, err := installed(t, "helm",
			slices.Concat([]string{"template", deployed("helm/toolvigil")}, requiredValues, []string{"--set", value})...).CombinedOutput()
		assert.Error(t, err, value)
		assert.Contains(t, string(said), want)
	}
}
