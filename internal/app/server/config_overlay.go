package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/confmap"

	"github.com/toolvigil/toolvigil/internal/base/listen"
	"github.com/toolvigil/toolvigil/internal/content/fingerprint"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/store/connect"
)

// ingestAuth is the extension that checks the ingest token.
const ingestAuth = "bearertokenauth/toolvigil_ingest"

// An overlay puts the options into a collector's configuration. It runs after
// ${...} has been expanded, so a password may hold any character.
type overlay struct {
	opts      Options
	conf      *confmap.Conf
	err       error
	addresses Addresses
}

func (o *overlay) Convert(_ context.Context, conf *confmap.Conf) error {
	o.conf, o.err = conf, nil
	o.applyRole()
	if o.policy(); o.err != nil {
		return o.err
	}
	o.fingerprints(o.storage())
	o.receivers()
	o.detection()
	return o.err
}

// components returns the keys of the components of one type, such as "receivers::otlp/edge".
func (o *overlay) components(section, componentType string) []string {
	all, _ := o.conf.Get(section).(map[string]any)
	var keys []string
	for _, id := range slices.Sorted(maps.Keys(all)) {
		if t, _, _ := strings.Cut(id, "/"); t == componentType {
			keys = append(keys, section+"::"+id)
		}
	}
	return keys
}

func (o *overlay) text(key string) string {
	value, _ := o.conf.Get(key).(string)
	return value
}

// set stores a value under a key. It ignores a zero value, which stands for an option that was not given.
func (o *overlay) set(key string, value any) {
	if value != "" && value != false && value != 0 {
		o.fail(o.conf.Merge(confmap.NewFromStringMap(map[string]any{key: value})))
	}
}

// setBool is like set, but stores false too. It ignores nil.
func (o *overlay) setBool(key string, value *bool) {
	if value != nil {
		o.fail(o.conf.Merge(confmap.NewFromStringMap(map[string]any{key: *value})))
	}
}

func (o *overlay) add(key string, items ...any) {
	if list, _ := o.conf.Get(key).([]any); len(items) > 0 {
		o.set(key, slices.Concat(list, items))
	}
}

func (o *overlay) fail(err error) { o.err = cmp.Or(o.err, err) }

// policy gives the components the policy that the flag names. If neither the flag nor the configuration names one,
// they get the one in the current folder, as every other command does.
func (o *overlay) policy() {
	users := o.components("extensions", "toolvigil_detection")
	for _, p := range []string{"toolvigil_normalise", "toolvigil_inspect", "toolvigil_catalogue"} {
		users = append(users, o.components("processors", p)...)
	}
	path := o.opts.Policy
	if path == "" && len(users) > 0 && !slices.ContainsFunc(users, func(c string) bool { return o.text(c+"::policy") != "" }) {
		path = policy.Nearby()
	}
	_, err := policy.Load(path)
	o.fail(err)
	for _, c := range users {
		o.set(c+"::policy", path)
	}
}

// storage configures the store and the queue, and returns the data folder.
func (o *overlay) storage() string {
	dir := cmp.Or(o.opts.DataDir, o.text("extensions::toolvigil_store::data_dir"), connect.DefaultDir())
	for _, c := range o.components("extensions", "toolvigil_store") {
		o.addresses.DataDir = cmp.Or(o.opts.DataDir, o.text(c+"::data_dir"), dir)
		o.set(c+"::data_dir", o.addresses.DataDir)
		o.set(c+"::clickhouse", o.opts.ClickHouse)
		o.server(c)
		o.setBool(c+"::engine::fsync", o.opts.Fsync)
		o.set(c+"::engine::reader_port", int(o.opts.ReaderPort))
		o.set(c+"::engine::reader_password", o.opts.ReaderPassword)
	}
	for _, c := range o.components("extensions", "toolvigil_queue") {
		o.set(c+"::directory", cmp.Or(o.text(c+"::directory"), filepath.Join(dir, connect.QueueDir)))
		o.setBool(c+"::fsync", o.opts.Fsync)
	}
	return dir
}

// server sets how a store extension reaches a ClickHouse server.
func (o *overlay) server(c string) {
	apart := o.opts.Role == RoleCollector || o.opts.Role == RoleDetector
	o.set(c+"::password", o.opts.ClickHousePassword)
	o.set(c+"::cluster::name", o.opts.ClickHouseCluster)
	o.set(c+"::cluster::replicated", o.opts.ClickHouseReplicated)
	o.set(c+"::tls::ca_file", o.opts.ClickHouseCA)
	o.set(c+"::tls::cert_file", o.opts.ClickHouseCert)
	o.set(c+"::tls::key_file", o.opts.ClickHouseKey)
	if !o.conf.IsSet(c + "::wait_for_clickhouse") {
		o.set(c+"::wait_for_clickhouse", apart)
	}
	switch {
	case o.opts.ClickHouseReplicated && o.text(c+"::cluster::name") == "":
		o.fail(errors.New("--clickhouse-replicated needs the cluster's name: set --clickhouse-cluster"))
	case o.text(c+"::clickhouse") != "":
	case apart:
		o.fail(fmt.Errorf("--role %s needs a ClickHouse server that the other roles share: "+
			"set --clickhouse or TOOLVIGIL_CLICKHOUSE", o.opts.Role))
	case o.opts.ClickHousePassword+o.opts.ClickHouseCluster+o.opts.ClickHouseCA+o.opts.ClickHouseCert+o.opts.ClickHouseKey != "":
		o.fail(errors.New("a password, certificate or cluster is given for ClickHouse, but no server: set --clickhouse or TOOLVIGIL_CLICKHOUSE"))
	}
}

// fingerprints gives the components one key: the supplied one, the one that the
// configuration gives the inspect processor, or else one kept in the data folder.
func (o *overlay) fingerprints(dir string) {
	inspectors := o.components("processors", "toolvigil_inspect")
	key, file := o.opts.FingerprintKey, ""
	for _, c := range inspectors {
		key, file = cmp.Or(key, o.text(c+"::key")), cmp.Or(file, o.text(c+"::key_file"))
	}
	for _, c := range o.components("extensions", "toolvigil_detection") {
		o.addresses.OwnKey = key+file+o.text(c+"::key")+o.text(c+"::key_file") == ""
	}
	if key != "" {
		file = ""
	} else if file == "" && len(inspectors) > 0 {
		if o.fail(connect.Create(dir)); o.err != nil {
			return
		}
		file = filepath.Join(dir, connect.KeyFile)
		_, err := fingerprint.Create(file)
		o.fail(err)
	}
	for _, c := range slices.Concat(inspectors, o.components("extensions", "toolvigil_detection")) {
		if o.text(c+"::key")+o.text(c+"::key_file") == "" {
			o.set(c+"::key", key)
			o.set(c+"::key_file", file)
		}
	}
}

// receivers sets the addresses of the first OTLP receiver, and checks that each receiver is on loopback or asks for credentials.
func (o *overlay) receivers() {
	if o.opts.IngestToken != "" {
		o.set("extensions::"+ingestAuth+"::token", o.opts.IngestToken)
		o.add("service::extensions", ingestAuth)
	}
	for i, c := range o.components("receivers", "otlp") {
		for _, p := range []struct {
			protocol, flag string
			address        *string
		}{{"grpc", o.opts.OTLPGRPC, &o.addresses.OTLPGRPC}, {"http", o.opts.OTLPHTTP, &o.addresses.OTLPHTTP}} {
			key := c + "::protocols::" + p.protocol
			if i == 0 {
				o.set(key+"::endpoint", p.flag)
				*p.address = o.text(key + "::endpoint")
				o.setConsoleURL(key, p.protocol)
			}
			switch endpoint := o.text(key + "::endpoint"); {
			case !o.conf.IsSet(key), o.conf.IsSet(key + "::auth"):
			case o.opts.IngestToken != "":
				o.set(key+"::auth::authenticator", ingestAuth)
			case !o.conf.IsSet(key + "::tls::client_ca_file"):
				o.requireLoopback(endpoint, "TOOLVIGIL_INGEST_TOKEN")
			}
		}
	}
}

// setConsoleURL gives the welcome page the URL of the receiver's protocol at key, unless the configuration names one.
func (o *overlay) setConsoleURL(key, protocol string) {
	endpoint, scheme := o.text(key+"::endpoint"), "http://"
	if o.conf.IsSet(key + "::tls") {
		scheme = "https://"
	}
	for _, c := range o.components("extensions", "toolvigil_detection") {
		if setting := c + "::otlp_" + protocol + "_url"; endpoint != "" && o.text(setting) == "" {
			o.set(setting, scheme+endpoint)
		}
	}
}

// requireLoopback fails for an endpoint beyond loopback, unless the operator opted out. variable names the token that would permit it.
func (o *overlay) requireLoopback(endpoint, variable string) {
	if endpoint != "" && !listen.Loopback(endpoint) && !o.opts.AllowUnauthenticated {
		o.fail(fmt.Errorf("%s is not a loopback address: set %s, or pass --allow-unauthenticated to let in anybody who can reach it",
			endpoint, variable))
	}
}

func (o *overlay) detection() {
	entries := func(key string, values []string, secret string) (list []any) {
		for _, value := range values {
			entry := map[string]any{key: value}
			if secret != "" {
				entry["secret"] = secret
			}
			list = append(list, entry)
		}
		return list
	}
	for _, c := range o.components("extensions", "toolvigil_detection") {
		for key, value := range map[string]any{
			"listen": o.opts.Listen, "external_url": o.opts.ExternalURL, "trace_url": o.opts.TraceURL,
			"read_token": o.opts.ReadToken, "act_token": o.opts.ActToken, "ingest_token": o.opts.IngestToken,
			"allow_unauthenticated": o.opts.AllowUnauthenticated, "advertise_url": o.opts.AdvertiseURL,
			"probes_only": o.opts.Role == RoleCollector,
		} {
			o.set(c+"::"+key, value)
		}
		o.add(c+"::notify::alertmanager", entries("url", o.opts.Alertmanagers, "")...)
		o.add(c+"::notify::slack", entries("url", o.opts.Slack, "")...)
		o.add(c+"::notify::pagerduty", entries("routing_key", o.opts.PagerDuty, "")...)
		o.add(c+"::notify::webhook", entries("url", o.opts.Webhooks, o.opts.WebhookSecret)...)
		o.set(c+"::notify::heartbeat::url", o.opts.Heartbeat)

		o.addresses.Detects = o.conf.Get(c+"::probes_only") != true
		o.addresses.Policy = o.text(c + "::policy")
		o.addresses.Notifies = o.conf.IsSet(c + "::notify")
		o.addresses.API = cmp.Or(o.text(c+"::listen"), apiclient.DefaultAddr)
		if o.text(c+"::read_token")+o.text(c+"::act_token") == "" && o.conf.Get(c+"::allow_unauthenticated") != true {
			o.requireLoopback(o.addresses.API, "TOOLVIGIL_READ_TOKEN")
		}
	}
}
